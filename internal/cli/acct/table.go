package acct

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/lazy"
)

// column has a title and a rounded value for the table, and a field name and an exact value for CSV.
type column struct {
	title, field string
	shown, exact func(client.Account) string
}

func textColumn(field string, get func(client.Account) string) column {
	return column{
		strings.ToUpper(field), field,
		func(a client.Account) string { return cmp.Or(show.Name(get(a)), "-") },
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

// Table has the columns that suit a query.
type Table []column

// Header returns the titles.
func (t Table) Header() []string { return t.across(func(col column) string { return col.title }) }

// Cells returns a row, rounded for people.
func (t Table) Cells(a client.Account) []string {
	return t.across(func(col column) string { return col.shown(a) })
}

func (t Table) across(cell func(column) string) (row []string) {
	for _, col := range t {
		row = append(row, cell(col))
	}
	return row
}

// NewTable returns the table for accounts that are summed by some groupings.
func NewTable(by []client.Grouping) (columns Table) {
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
		numberColumn("WAIT", "wait_seconds", show.Seconds, func(a client.Account) float64 { return a.WaitSeconds }),
		numberColumn("CPU", "cpu_seconds", show.Seconds, func(a client.Account) float64 { return a.CPUSeconds }),
		numberColumn("SLOT-TIME", "slot_seconds", show.Seconds, func(a client.Account) float64 { return a.SlotSeconds }),
		numberColumn("MEMORY", "peak_memory", show.Memory, func(a client.Account) int64 { return a.PeakMemory }),
		numberColumn("LOCAL", "local_bytes", cli.FormatSize, func(a client.Account) int64 { return a.LocalBytes }),
		numberColumn("REMOTE", "remote_bytes", cli.FormatSize, func(a client.Account) int64 { return a.RemoteBytes }),
	)
}

// WriteCSV writes exact values, and no cell that a spreadsheet would take for a formula.
func (t Table) WriteCSV(w io.Writer, accounts iter.Seq2[client.Account, error]) error {
	out := csv.NewWriter(w)
	_ = out.Write(t.across(func(col column) string { return col.field }))
	for account, err := range accounts {
		if err == nil {
			err = out.Write(t.across(func(col column) string { return col.exact(account) }))
		}
		if err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// formulaStart matches where a spreadsheet would see a formula begin. Some also part cells at semicolons and tabs.
var formulaStart = lazy.Regexp(`(^|[;\t\r\n])([ "]*[-=+@])`)

// inertText puts an apostrophe before what a spreadsheet would run.
func inertText(text string) string { return formulaStart().ReplaceAllString(text, "$1'$2") }
