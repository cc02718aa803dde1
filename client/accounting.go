package client

import (
	"context"
	"iter"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
)

// Grouping is something that accounts are summed by. Days and months are those of UTC.
type Grouping int

// The groupings.
const (
	ByUser  = Grouping(wire.AccountingRequest_USER)
	ByQueue = Grouping(wire.AccountingRequest_QUEUE)
	ByJob   = Grouping(wire.AccountingRequest_JOB)
	ByDay   = Grouping(wire.AccountingRequest_DAY)
	ByMonth = Grouping(wire.AccountingRequest_MONTH)
)

// AccountingQuery picks jobs by when they ended. A zero picks all; a user who is no admin only ever gets their own.
type AccountingQuery struct {
	By           []Grouping
	Since, Until time.Time
	User, Queue  string
	Job          JobID
}

// Account is the use of one job, or the sum of several. It names only what it is grouped by, or all of a job.
type Account struct {
	User       string    `json:"user,omitempty"`
	Queue      string    `json:"queue,omitempty"`
	Job        JobID     `json:"job,omitempty"`
	Name       string    `json:"name,omitempty"`
	Period     time.Time `json:"period,omitzero"`
	Jobs       int64     `json:"jobs"`
	FailedJobs int64     `json:"failed_jobs"`
	Tasks      int64     `json:"tasks"`
	// WaitSeconds sums the times from submission to the start of the first task.
	WaitSeconds float64 `json:"wait_seconds"`
	Use
}

// Accounting yields what jobs that are over have used.
func (c *Client) Accounting(ctx context.Context, query AccountingQuery) iter.Seq2[Account, error] {
	request := &wire.AccountingRequest{
		By:         convert(query.By, func(by Grouping) wire.AccountingRequest_By { return wire.AccountingRequest_By(by) }),
		SinceNanos: nanosOf(query.Since), UntilNanos: nanosOf(query.Until), User: text(query.User), Queue: text(query.Queue), Job: uint64(query.Job),
	}
	return rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.AccountRows], error) {
		return c.meta.Accounting(ctx, request)
	}, func(batch *wire.AccountRows) []Account {
		return convert(batch.Accounts, func(a *wire.Account) Account {
			return Account{a.User, a.Queue, JobID(a.Job), a.Name, timeOf(a.PeriodNanos).UTC(), a.Jobs, a.FailedJobs, a.Tasks, float64(a.WaitMillis) / 1000, useOf(a.Use)}
		})
	})
}
