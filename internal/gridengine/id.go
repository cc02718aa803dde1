package gridengine

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"gridfield/client"
)

// Span is the task numbers from First to Last, Step apart.
type Span struct{ First, Last, Step int }

// ErrTaskZero refuses a span that starts at 0.
var ErrTaskZero = errors.New("0 is an invalid task id")

// ParseSpan reads FIRST[-LAST[:STEP]].
func ParseSpan(text string) (Span, error) {
	ends, step, stepped := strings.Cut(text, ":")
	from, to, isRange := strings.Cut(ends, "-")
	if !isRange {
		to = from
	}
	if !stepped {
		step = "1"
	}
	number := between(0, math.MaxInt32)
	first, firstErr := number(from)
	last, lastErr := number(to)
	by, byErr := number(step)
	if errors.Join(firstErr, lastErr, byErr) != nil || last < first || by == 0 {
		return Span{}, errors.New("want tasks such as 7, 1-100 or 1-100:5")
	}
	if first == 0 {
		return Span{}, ErrTaskZero
	}
	return Span{first, last, by}, nil
}

// OneTask returns the span of a single task.
func OneTask(number int) Span { return Span{number, number, 1} }

// SpanOf returns the numbers of an array's tasks, and zero for another job.
func SpanOf(job client.JobInfo) Span {
	if job.Array == nil {
		return Span{}
	}
	return Span{int(job.Array.First), int(job.Array.Last), job.ArrayStep}
}

// IsArray reports whether the span is not the zero one.
func (s Span) IsArray() bool { return s.Step > 0 }

// Has reports whether a number is in the span.
func (s Span) Has(number int) bool {
	return s.IsArray() && number >= s.First && number <= s.Last && (number-s.First)%s.Step == 0
}

func (s Span) String() string { return fmt.Sprintf("%d-%d:%d", s.First, s.Last, s.Step) }

// ID names a job, or with Tasks some of an array's tasks.
type ID struct {
	Job   client.JobID
	Tasks Span
}

// TaskID returns that of the task at an index, which is the job's own unless it is an array.
func TaskID(job client.JobInfo, index int) ID {
	id := ID{Job: job.ID}
	if all := SpanOf(job); all.IsArray() {
		id.Tasks = OneTask(all.First + index*all.Step)
	}
	return id
}

// ParseID reads 42, 42.3 or 42.1-9:2.
func ParseID(text string) (id ID, err error) {
	job, tasks, dotted := strings.Cut(text, ".")
	number, err := strconv.ParseUint(job, 10, 64)
	// The library takes 0 for the user's last job.
	if id.Job = client.JobID(number); err != nil || number == 0 {
		return ID{}, errors.New("want a job such as 42 or 42.3")
	}
	if dotted {
		id.Tasks, err = ParseSpan(tasks)
	}
	return id, err
}

func (id ID) String() string {
	switch {
	case !id.Tasks.IsArray():
		return fmt.Sprint(id.Job)
	case id.Tasks.First == id.Tasks.Last:
		return fmt.Sprintf("%d.%d", id.Job, id.Tasks.First)
	}
	return fmt.Sprintf("%d.%s", id.Job, id.Tasks)
}

// Indexes returns where the numbers of a span lie among a job's tasks. A job that is no array has only task 1.
func Indexes(job client.JobInfo, numbers Span) (indexes []client.Range) {
	all := SpanOf(job)
	if !all.IsArray() {
		all = OneTask(1)
	}
	for index, number := uint32(0), all.First; number <= min(all.Last, numbers.Last); index, number = index+1, number+all.Step {
		switch last := len(indexes) - 1; {
		case !numbers.Has(number):
		case last >= 0 && indexes[last].Last+1 == index:
			indexes[last].Last = index
		default:
			indexes = append(indexes, client.Range{First: index, Last: index})
		}
	}
	return indexes
}
