// Package acct reads a question about what jobs have used, and lays out the answer, for gf acct and the console.
package acct

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// Flags gives the value of one of gf acct's flags, if it is set.
type Flags func(name string) (value string, set bool)

func parsed[T any](flags Flags, name string, parse func(string) (T, error)) (value T, err error) {
	if text, set := flags(name); set {
		if value, err = parse(text); err != nil {
			err = cli.Usagef("--%s %s: %v", name, names.Quote(text), err)
		}
	}
	return value, err
}

// ParseQuery returns what the flags ask for.
func ParseQuery(ctx context.Context, c *client.Client, flags Flags) (client.AccountingQuery, error) {
	now := time.Now()
	pastTime := func(text string) (time.Time, error) { return cli.ParseTime(text, now, cli.Past) }
	by, byErr := parsed(flags, "by", parseGroupings)
	since, sinceErr := parsed(flags, "since", pastTime)
	until, untilErr := parsed(flags, "until", pastTime)
	ids, jobErr := parsed(flags, "job", cli.ParseJobIDs)
	query := client.AccountingQuery{By: by, Since: since, Until: until}
	query.User, _ = flags("user")
	query.Queue, _ = flags("queue")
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
		err = c.ResolveLast(ctx, ids)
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
