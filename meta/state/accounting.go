package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"gridfield/internal/wire"
)

const (
	day          = 24 * time.Hour
	maxGroupings = 16
)

func accountOf(job *wire.Job) *wire.Account {
	account := &wire.Account{
		User: job.User, Queue: job.Terms.GetQueue(), Job: job.Id, Name: job.Terms.GetName(), PeriodNanos: job.EndedNanos,
		Jobs: 1, Tasks: int64(job.TasksFinished - job.TasksFresh), Use: job.Use,
		WaitMillis: max(0, time.Duration(cmp.Or(job.StartedNanos, job.EndedNanos)-job.SubmittedNanos).Milliseconds()),
	}
	if job.State == wire.Job_FAILED {
		account.FailedJobs = 1
	}
	return account
}

func (c *change) addToTotals(job *wire.Job) {
	account := accountOf(job)
	total := &wire.Account{User: account.User, Queue: account.Queue, PeriodNanos: job.EndedNanos - job.EndedNanos%int64(day)}
	at := key(tableTotals, u64(uint64(total.PeriodNanos)), []byte(total.User+"\x00"+total.Queue))
	total = cmp.Or(find[wire.Account](c.Tx, at), total)
	total.Add(account)
	c.put(at, total)
}

// accounts yields the daily totals of forgotten jobs, and then each remembered job that is over.
func (tx *Tx) accounts(request *wire.AccountingRequest) iter.Seq[*wire.Account] {
	return func(yield func(*wire.Account) bool) {
		if request.Job != 0 {
			if job := tx.Job(request.Job); job.Over() {
				yield(accountOf(job))
			}
			return
		}
		for total := range records[wire.Account](tx, key(tableTotals)) {
			if !yield(total) {
				return
			}
		}
		for job := range records[wire.Job](tx, key(tableJobs)) {
			if job.Over() && !yield(accountOf(job)) {
				return
			}
		}
	}
}

type accountKey struct {
	period      int64
	user, queue string
}

func groupOf(a *wire.Account, by []wire.AccountingRequest_By) (k accountKey) {
	if slices.Contains(by, wire.AccountingRequest_USER) {
		k.user = a.User
	}
	if slices.Contains(by, wire.AccountingRequest_QUEUE) {
		k.queue = a.Queue
	}
	if year, month, date := time.Unix(0, a.PeriodNanos).UTC().Date(); slices.Contains(by, wire.AccountingRequest_DAY) {
		k.period = time.Date(year, month, date, 0, 0, 0, 0, time.UTC).UnixNano()
	} else if slices.Contains(by, wire.AccountingRequest_MONTH) {
		k.period = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	}
	return k
}

// Accounting visits the use of jobs that are over. A user who is no admin sees only their own.
func (a *Access) Accounting(request *wire.AccountingRequest, visit func(*wire.Account) error) error {
	if len(request.By) > maxGroupings {
		return wire.Faultf(wire.Fault_LIMIT, "accounts can be grouped by at most %d things", maxGroupings)
	}
	user := request.User
	if !a.user.Admin && user != "" && user != a.user.Name {
		return a.needAdmin("see another user's accounts")
	} else if !a.user.Admin {
		user = a.user.Name
	}
	sums := map[accountKey]*wire.Account{}
	for account := range a.accounts(request) {
		k := groupOf(account, request.By)
		switch {
		case user != "" && account.User != user, request.Queue != "" && account.Queue != request.Queue:
		case account.PeriodNanos < request.SinceNanos, request.UntilNanos != 0 && account.PeriodNanos >= request.UntilNanos:
		case slices.Contains(request.By, wire.AccountingRequest_JOB):
			if err := visit(account); err != nil {
				return err
			}
		default:
			sums[k] = cmp.Or(sums[k], &wire.Account{User: k.user, Queue: k.queue, PeriodNanos: k.period})
			sums[k].Add(account)
		}
	}
	for _, k := range slices.SortedFunc(maps.Keys(sums), func(x, y accountKey) int {
		return cmp.Or(cmp.Compare(x.period, y.period), cmp.Compare(x.user, y.user), cmp.Compare(x.queue, y.queue))
	}) {
		if err := visit(sums[k]); err != nil {
			return err
		}
	}
	return nil
}
