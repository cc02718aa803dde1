package sched

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

var update = flag.Bool("update", false, "rewrite the output in the scenarios, if their expectations hold")

const outputMark = "  > "

// TestScenarios runs the scripts that testdata/sched/README.md describes.
func TestScenarios(t *testing.T) {
	paths := must(filepath.Glob("../../testdata/sched/*.txt"))
	if len(paths) == 0 {
		t.Fatal("found no scenarios")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := string(must(os.ReadFile(path)))
			got := play(t, want)
			if got == want || t.Failed() {
				return
			}
			if !*update {
				t.Fatalf("the output has changed; see how with -update and git diff:\n%s", got)
			}
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// scenario is a script being played.
type scenario struct {
	*simulator
	t      *testing.T
	origin time.Time
	output strings.Builder
	// busyPercent is for the last run.
	busyPercent float64
}

// play returns the script with fresh output.
func play(t *testing.T, script string) string {
	s := &scenario{t: t}
	s.reset("2027-01-04T00:00:00Z")
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, outputMark) {
			continue
		}
		s.output.WriteString(line)
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			s.do(words[0], words[1:])
		}
	}
	return s.output.String()
}

func (s *scenario) reset(at string) {
	s.origin = must(time.Parse(time.RFC3339, at))
	s.simulator = newSimulator(s.t, s.origin)
}

func (s *scenario) print(format string, args ...any) {
	fmt.Fprintf(&s.output, outputMark+format+"\n", args...)
}

func (s *scenario) job(id string) *work { return s.jobs[must(strconv.Atoi(id))-1] }

func (s *scenario) do(command string, args []string) {
	switch command {
	case "reset":
		s.reset(append(args, "2027-01-04T00:00:00Z")[0])
	case "nodes":
		o := newOptions(s.t, args[1:])
		slots, memory := o.number("slots", 1), o.size("memory")
		o.finish()
		for range must(strconv.Atoi(args[0])) {
			s.addNode(slots, memory)
		}
	case "node":
		s.setState(NodeID(must(strconv.Atoi(args[0]))), map[string]State{"out": Out, "away": Away, "ready": Ready}[args[1]])
	case "queue":
		s.policy = slices.DeleteFunc(s.policy, func(q Queue) bool { return q.Name == args[0] })
		s.policy = append(s.policy, newOptions(s.t, args[1:]).queue(args[0]))
		s.SetPolicy(s.policy, s.stock)
	case "resources":
		s.stock = newOptions(s.t, []string{"all=" + args[0]}).resources("all")
		s.SetPolicy(s.policy, s.stock)
	case "charge":
		s.Charge(args[0], must(time.ParseDuration(args[1])), s.now.Add(-must(time.ParseDuration(args[2]))))
	case "submit":
		w := newOptions(s.t, args).work(s.now)
		if err := s.submit(w); err != nil {
			s.print("refused: %v", err)
		} else {
			s.print("job %d", w.ID)
		}
	case "every":
		s.every(must(time.ParseDuration(args[0])), args[1:])
	case "run":
		length, before := must(time.ParseDuration(args[0])), s.busy
		s.runFor(length)
		total, _ := s.Slots()
		s.busyPercent = 100 * float64(s.busy-before) / float64(max(1, length)) / float64(total)
	case "show":
		s.show(args)
	case "why":
		s.print("%s", cmp.Or(s.Why(s.job(args[0]).Job, s.now), "nothing waits"))
	case "expect":
		s.expect(args)
	default:
		s.t.Fatalf("unknown command %s", command)
	}
}

// every submits a job again and again. A user of * is a new one each time.
func (s *scenario) every(period time.Duration, args []string) {
	w := newOptions(s.t, args).work(s.now)
	if w.User == "*" {
		w.User = fmt.Sprint("user", len(s.jobs))
	}
	if err := s.submit(w); err != nil {
		s.t.Fatal(err)
	}
	s.after(period, func() { s.every(period, args) })
}

func (s *scenario) show(ids []string) {
	since := func(t time.Time) string {
		if t.IsZero() {
			return "-"
		}
		return t.Sub(s.origin).Round(time.Second).String()
	}
	for _, id := range ids {
		w := s.job(id)
		line := fmt.Sprintf("job %d of %s: %d running, %d of %d done, started %s, ended %s",
			w.ID, w.User, w.active, w.done, w.tasks, since(w.first), since(w.last))
		if w.copies > 0 {
			line += fmt.Sprintf(", %.1f%% local", s.measure("local", id))
		}
		s.print("%s", line)
	}
}

// measure returns times in seconds from the origin, and infinity for what has not happened.
func (s *scenario) measure(what, of string) float64 {
	seconds := func(t time.Time) float64 {
		if t.IsZero() {
			return math.Inf(1)
		}
		return t.Sub(s.origin).Seconds()
	}
	switch what {
	case "started":
		return seconds(s.job(of).first)
	case "ended":
		return seconds(s.job(of).last)
	case "running":
		return float64(s.job(of).active)
	case "local":
		return 100 * float64(s.job(of).local) / float64(s.job(of).begun)
	case "user":
		return float64(s.inUse[account{what: what, name: of}])
	case "queue":
		return float64(s.QueueUsed(of))
	case "resource":
		return float64(s.ResourceUsed(of))
	case "busy":
		return s.busyPercent
	case "accepted":
		return float64(len(s.jobs))
	}
	s.t.Fatalf("unknown measure %s", what)
	return 0
}

func (s *scenario) expect(args []string) {
	relation, text := args[len(args)-2], args[len(args)-1]
	bound, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil {
		bound = must(time.ParseDuration(text)).Seconds()
	}
	got := s.measure(args[0], args[1])
	if !map[string]bool{"=": got == bound, "<=": got <= bound, ">=": got >= bound}[relation] {
		s.t.Errorf("at %v: expected %s, but it is %v", s.now.Sub(s.origin), strings.Join(args, " "), got)
	}
}
