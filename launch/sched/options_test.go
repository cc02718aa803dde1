package sched

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"gridfield/internal/wire"
)

// options are a command's name=value words. Each is removed as it is read, so that a misspelt one is noticed.
type options struct {
	t      failer
	values map[string]string
}

func newOptions(t failer, words []string) options {
	o := options{t, map[string]string{}}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		o.values[name] = value
	}
	return o
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (o options) text(name, otherwise string) string {
	value, given := o.values[name]
	if delete(o.values, name); !given {
		return otherwise
	}
	return value
}

func (o options) flag(name string) bool { return o.text(name, "absent") == "" }

func (o options) number(name string, otherwise int) int {
	return must(strconv.Atoi(o.text(name, strconv.Itoa(otherwise))))
}

func (o options) duration(name string) time.Duration {
	return must(time.ParseDuration(o.text(name, "0")))
}
func (o options) size(name string) int64 { return must(units.RAMInBytes(o.text(name, "0"))) }

func (o options) list(name string) []string {
	return strings.FieldsFunc(o.text(name, ""), func(r rune) bool { return r == ',' })
}

func (o options) finish() {
	if len(o.values) > 0 {
		o.t.Fatalf("unknown options %v", o.values)
	}
}

func (o options) work(now time.Time) *work {
	defer o.finish()
	w := &work{
		Job: &Job{
			User: o.text("user", "ann"), Queue: o.text("queue", ""), CPUs: o.number("cpus", 1), Memory: o.size("memory"),
			Limit: o.duration("limit"), Priority: o.number("priority", 0), MaxRunning: o.number("max-running", 0),
			Interactive: o.flag("interactive"), Resources: o.resources("needs"),
		},
		tasks: o.number("tasks", 1), copies: o.number("copies", 0), takes: o.duration("takes"), jitter: o.duration("jitter"),
	}
	if deadline := o.duration("deadline"); deadline > 0 {
		w.Deadline = now.Add(deadline)
	}
	if o.flag("gang") {
		w.together = &Gang{PerNode: o.number("ppn", 0)}
	}
	for _, id := range o.list("only") {
		w.only = append(w.only, NodeID(must(strconv.Atoi(id))))
	}
	return w
}

// resources reads a list such as matlab:2,idl:1.
func (o options) resources(name string) (resources []*wire.Resource) {
	for _, item := range o.list(name) {
		resource, count, _ := strings.Cut(item, ":")
		resources = append(resources, &wire.Resource{Name: resource, Count: uint32(must(strconv.Atoi(count)))})
	}
	return resources
}

func (o options) queue(name string) Queue {
	defer o.finish()
	q := Queue{&wire.Queue{
		Name: name, Priority: int32(o.number("priority", 0)), Paused: o.flag("paused"),
		Slots: uint32(o.number("slots", 0)), UserSlots: uint32(o.number("user-slots", 0)),
	}, must(time.LoadLocation(o.text("zone", "UTC")))}
	for _, window := range o.list("windows") {
		q.Windows = append(q.Windows, parseWindow(window))
	}
	return q
}

// parseWindow reads a window such as mon-fri/22:00-06:00.
func parseWindow(text string) *wire.Window {
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == '-' || r == '/' })
	day := func(name string) int { return slices.Index(strings.Fields("sun mon tue wed thu fri sat"), name) }
	minute := func(clock string) uint32 {
		t := must(time.Parse("15:04", clock))
		return uint32(t.Hour()*60 + t.Minute())
	}
	last := day(parts[1])
	w := &wire.Window{Days: 1 << last, FromMinute: minute(parts[2]), ToMinute: minute(parts[3])}
	for d := day(parts[0]); d != last; d = (d + 1) % 7 {
		w.Days |= 1 << d
	}
	return w
}
