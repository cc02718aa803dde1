package gf

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
)

func acctCommand() *urfave.Command {
	return &urfave.Command{
		Name: "acct", Usage: "sum up what the jobs that are over have used",
		Description: "A TIME is a duration ago such as 7d, 18:30, 2030-01-31 or '2030-01-31 18:30'. Days and months are summed in UTC.",
		Flags: flags(textFlag("by", "sum by the `LIST` of user, queue, job, day and month (default: user)"),
			textFlag("since", "count jobs that ended from `TIME` on"), textFlag("until", "count jobs that ended before `TIME`"),
			textFlag("user", "count only the jobs of `USER`"), textFlag("queue", "count only the jobs in `QUEUE`"),
			textFlag("job", "count only the job `ID`"), jsonFlag(), switchFlag("csv", "print CSV")),
		Action: action(0, 0, acct),
	}
}

func acct(c *call) error {
	if c.Bool("json") && c.Bool("csv") {
		return cli.Usagef("give only one of --json and --csv")
	}
	query, err := c.accountingQuery()
	if err != nil {
		return err
	}
	accounts, columns := c.Cluster.Accounting(c.Ctx, query), accountColumns(query.By)
	if c.Bool("csv") {
		return printCSV(accounts, columns)
	}
	list := newListing(c, across(columns, func(col column) string { return col.title }), func(a client.Account) []string {
		return across(columns, func(col column) string { return col.shown(a) })
	})
	return list.close(list.addEach(accounts))
}

func (c *call) accountingQuery() (client.AccountingQuery, error) {
	now := time.Now()
	pastTime := func(text string) (time.Time, error) { return cli.ParseTime(text, now, cli.Past) }
	by, byErr := parsed(c.Context, "by", parseGroupings)
	since, sinceErr := parsed(c.Context, "since", pastTime)
	until, untilErr := parsed(c.Context, "until", pastTime)
	ids, jobErr := parsed(c.Context, "job", cli.ParseJobIDs)
	query := client.AccountingQuery{By: by, Since: since, Until: until, User: c.String("user"), Queue: c.String("queue")}
	if by == nil {
		query.By = []client.Grouping{client.ByUser}
	}
	switch err := cmp.Or(byErr, sinceErr, untilErr, jobErr); {
	case err != nil:
		return query, err
	case !until.IsZero() && !since.Before(until):
		return query, cli.Usagef("--since is not before --until")
	case len(ids) > 1:
		return query, cli.Usagef("--job takes one job")
	case ids != nil:
		err = c.resolveLast(ids)
		query.Job = ids[0]
		return query, err
	}
	return query, nil
}

func parseGroupings(text string) (by []client.Grouping, err error) {
	known := map[string]client.Grouping{"user": client.ByUser, "queue": client.ByQueue, "job": client.ByJob, "day": client.ByDay, "month": client.ByMonth}
	for word := range strings.SplitSeq(text, ",") {
		grouping, ok := known[strings.TrimSpace(word)]
		if !ok {
			return nil, errors.New("want a list of user, queue, job, day and month")
		}
		by = append(by, grouping)
	}
	if slices.Contains(by, client.ByDay) && slices.Contains(by, client.ByMonth) {
		return nil, errors.New("want only one of day and month")
	}
	return by, nil
}

// column has a title and a rounded value for the table, and a field name and an exact value for CSV.
type column struct {
	title, field string
	shown, exact func(client.Account) string
}

func across(columns []column, cell func(column) string) (row []string) {
	for _, col := range columns {
		row = append(row, cell(col))
	}
	return row
}

func textColumn(field string, get func(client.Account) string) column {
	return column{
		strings.ToUpper(field), field,
		func(a client.Account) string { return cmp.Or(formatName(get(a)), "-") },
		func(a client.Account) string { return inertText(get(a)) },
	}
}

func numberColumn[N int64 | float64](title, field string, format func(N) string, get func(client.Account) N) column {
	return column{
		title, field,
		func(a client.Account) string { return format(get(a)) },
		func(a client.Account) string { return strconv.FormatFloat(float64(get(a)), 'f', -1, 64) },
	}
}

func accountColumns(by []client.Grouping) (columns []column) {
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	byJob := slices.Contains(by, client.ByJob)
	for grouping, layout := range map[client.Grouping]string{client.ByDay: time.DateOnly, client.ByMonth: "2006-01"} {
		if slices.Contains(by, grouping) {
			columns = append(columns, textColumn("period", func(a client.Account) string { return a.Period.Format(layout) }))
		}
	}
	if byJob {
		columns = append(columns, textColumn("job", func(a client.Account) string { return fmt.Sprint(a.Job) }),
			textColumn("name", func(a client.Account) string { return a.Name }))
	}
	if byJob || slices.Contains(by, client.ByUser) {
		columns = append(columns, textColumn("user", func(a client.Account) string { return a.User }))
	}
	if byJob || slices.Contains(by, client.ByQueue) {
		columns = append(columns, textColumn("queue", func(a client.Account) string { return a.Queue }))
	}
	return append(columns,
		numberColumn("JOBS", "jobs", count, func(a client.Account) int64 { return a.Jobs }),
		numberColumn("FAILED", "failed_jobs", count, func(a client.Account) int64 { return a.FailedJobs }),
		numberColumn("TASKS", "tasks", count, func(a client.Account) int64 { return a.Tasks }),
		numberColumn("WAIT", "wait_seconds", formatSeconds, func(a client.Account) float64 { return a.WaitSeconds }),
		numberColumn("CPU", "cpu_seconds", formatSeconds, func(a client.Account) float64 { return a.CPUSeconds }),
		numberColumn("SLOT-TIME", "slot_seconds", formatSeconds, func(a client.Account) float64 { return a.SlotSeconds }),
		numberColumn("MEMORY", "peak_memory", formatMemory, func(a client.Account) int64 { return a.PeakMemory }),
		numberColumn("LOCAL", "local_bytes", cli.FormatSize, func(a client.Account) int64 { return a.LocalBytes }),
		numberColumn("REMOTE", "remote_bytes", cli.FormatSize, func(a client.Account) int64 { return a.RemoteBytes }),
	)
}

func printCSV(accounts iter.Seq2[client.Account, error], columns []column) error {
	out := csv.NewWriter(os.Stdout)
	_ = out.Write(across(columns, func(col column) string { return col.field }))
	for account, err := range accounts {
		if err == nil {
			err = out.Write(across(columns, func(col column) string { return col.exact(account) }))
		}
		if err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// formulaStart matches where a spreadsheet would see a formula begin. Some also part cells at semicolons and tabs.
var formulaStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|[;\t\r\n])([ "]*[-=+@])`) })

// inertText puts an apostrophe before what a spreadsheet would run.
func inertText(text string) string { return formulaStart().ReplaceAllString(text, "$1'$2") }
