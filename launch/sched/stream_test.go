package sched

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

// patience allows for the worst case, in which a user's older tasks start one an hour, each when it is overdue.
const patience = 300 * overdueAfter

func drawSimulator(t *rapid.T) *simulator {
	s := newSimulator(t, start)
	for range rapid.IntRange(1, 5).Draw(t, "nodes") {
		s.addNode(rapid.IntRange(1, 6).Draw(t, "slots"), rapid.Int64Range(0, 8).Draw(t, "memory"))
	}
	s.stock = []*wire.Resource{{Name: "a", Count: 4}, {Name: "b", Count: 2}}
	s.policy = []Queue{{Queue: &wire.Queue{
		Name: "limited", Slots: rapid.Uint32Range(0, 8).Draw(t, "queue slots"), UserSlots: rapid.Uint32Range(0, 6).Draw(t, "user slots"),
	}}}
	s.SetPolicy(s.policy, s.stock)
	return s
}

// drawWork returns a job that needs at most widest of anything.
func drawWork(t *rapid.T, widest int) *work {
	w := &work{
		Job: &Job{
			User:  rapid.SampledFrom([]string{"ann", "bob", "cy"}).Draw(t, "user"),
			Queue: rapid.SampledFrom([]string{"", "limited"}).Draw(t, "queue"),
			CPUs:  rapid.IntRange(1, widest).Draw(t, "cpus"), Memory: rapid.Int64Range(0, int64(widest)).Draw(t, "memory"),
		},
		tasks: rapid.IntRange(1, widest).Draw(t, "tasks"), copies: rapid.IntRange(0, 2).Draw(t, "copies"),
		takes: time.Minute, jitter: time.Duration(rapid.IntRange(0, 5).Draw(t, "jitter")) * time.Minute,
	}
	if rapid.Bool().Draw(t, "limited") {
		w.Limit = w.takes + w.jitter
	}
	for _, name := range []string{"a", "b"} {
		if rapid.Bool().Draw(t, "needs") {
			w.Resources = append(w.Resources, &wire.Resource{Name: name, Count: rapid.Uint32Range(1, uint32(widest)).Draw(t, "count")})
		}
	}
	return w
}

func drawWideWork(t *rapid.T) *work {
	w := drawWork(t, 4)
	w.Interactive, w.Priority = rapid.Bool().Draw(t, "interactive"), rapid.IntRange(0, 1).Draw(t, "priority")
	if w.MaxRunning = rapid.IntRange(0, 4).Draw(t, "max running"); rapid.Bool().Draw(t, "gang") {
		w.together = &Gang{PerNode: rapid.IntRange(0, 3).Draw(t, "ppn")}
	}
	return w
}

// keepSubmitting sees to it that copies of a job are always waiting.
func (s *simulator) keepSubmitting(model *work) {
	var last *work
	var again func()
	again = func() {
		if last == nil || last.begun > 0 {
			w, j := *model, *model.Job
			w.Job, w.tasks, last = &j, 40, &w
			if s.submit(last) != nil {
				return
			}
		}
		s.after(time.Minute, again)
	}
	again()
}

func TestEveryJobThatFitsEndsUnderAnEndlessStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSimulator(t)
		for range rapid.IntRange(1, 3).Draw(t, "streams") {
			s.keepSubmitting(drawWork(t, 1))
		}
		var jobs []*work
		for range rapid.IntRange(1, 12).Draw(t, "jobs") {
			s.setState(NodeID(rapid.IntRange(1, len(s.machines)).Draw(t, "node")), State(rapid.IntRange(0, 2).Draw(t, "state")))
			s.runFor(time.Duration(rapid.IntRange(0, 200).Draw(t, "pause")) * time.Second)
			if w := drawWideWork(t); s.submit(w) == nil {
				jobs = append(jobs, w)
			}
		}
		for _, n := range s.machines {
			s.setState(n.ID, Ready)
		}
		unfinished := func(w *work) bool { return w.done < w.tasks }
		for i := slices.IndexFunc(jobs, unfinished); i >= 0; i = slices.IndexFunc(jobs, unfinished) {
			if s.runFor(10 * time.Minute); s.now.Sub(start) > patience {
				t.Fatalf("job %d starves: %s", jobs[i].ID, s.Why(jobs[i].Job, s.now))
			}
		}
	})
}

func TestSameInputGivesSamePlans(t *testing.T) {
	history := func() (ends []string) {
		s := newSimulator(t, start)
		for range 50 {
			s.addNode(4, 0)
		}
		for i := range 40 {
			j := &Job{User: fmt.Sprint(i % 5), CPUs: 1 + i%3}
			if err := s.submit(&work{Job: j, tasks: 1 + i*i%30, copies: 2, takes: time.Minute, jitter: time.Minute}); err != nil {
				t.Fatal(err)
			}
		}
		s.runFor(time.Hour)
		for _, w := range s.jobs {
			ends = append(ends, fmt.Sprint(w.last, w.local))
		}
		return ends
	}
	if first, second := history(), history(); !slices.Equal(first, second) {
		t.Fatalf("first %v, then %v", first, second)
	}
}
