package torture

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

// promise is what a check holds the cluster to.
type promise string

const (
	durable         promise = "acknowledged means durable"
	rightBytes      promise = "never a wrong byte"
	allOrNothing    promise = "all or nothing"
	once            promise = "once"
	noOrphans       promise = "no orphans"
	noHandshakes    promise = "authenticate once"
	closedByDefault promise = "closed by default"
	noHangs         promise = "no hangs"
	namedCauses     promise = "errors name a cause"
	linearizable    promise = "linearizable"
	converges       promise = "converges"
	noCrashes       promise = "no daemon crashes"
	available       promise = "a fair share succeeds"
	rigWorks        promise = "the rig works"
)

// violation is a broken promise.
type violation struct {
	promise promise
	detail  string
}

func (v *violation) Error() string { return fmt.Sprintf("BROKEN [%s] %s", v.promise, v.detail) }

func broken(p promise, format string, args ...any) error {
	return &violation{p, fmt.Sprintf(format, args...)}
}

// maxViolations bounds those that are printed. The later ones mostly follow from the first.
const maxViolations = 10

type tally struct {
	acknowledged, failed int
	longest              time.Duration
}

// report gathers what happened. It is safe for concurrent use.
type report struct {
	// events gets a line for each fault and failure, timed as the daemons' logs are.
	events io.Writer
	// onViolation is called for each.
	onViolation func()

	mu         sync.Mutex
	faults     map[faultKind]int
	allFaults  int
	operations map[string]tally
	violations []error
}

func (r *report) note(format string, args ...any) {
	fmt.Fprintln(r.events, time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (r *report) add(v error) {
	r.note("%v", v)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.violations = append(r.violations, v)
	r.onViolation()
}

func (r *report) violate(p promise, format string, args ...any) { r.add(broken(p, format, args...)) }

// check takes an error as breaking the promise.
func (r *report) check(p promise, err error) {
	if err != nil {
		r.violate(p, "%v", err)
	}
}

func (r *report) found() []error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.violations[:min(len(r.violations), maxViolations)])
}

// countFault returns how many there have been.
func (r *report) countFault(f fault, victims any) int {
	r.note("fault: %v: %v", f, victims)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[f.kind]++
	r.allFaults++
	return r.allFaults
}

func (r *report) countOperation(name string, took time.Duration, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.operations[name]
	if t.longest = max(t.longest, took); err == nil {
		t.acknowledged++
	} else {
		t.failed++
		r.note("failed: %s after %v: %v", name, took.Round(time.Millisecond), err)
	}
	r.operations[name] = t
}

// checkShares keeps a cluster from passing by refusing everything.
func (r *report) checkShares() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A kind that was tried only a few times may have been unlucky.
	const fairSample = 12
	for name, t := range r.operations {
		if tries := t.acknowledged + t.failed; tries >= fairSample && 4*t.acknowledged < tries {
			return fmt.Errorf("%s: %d of %d, which is under a quarter", name, t.acknowledged, tries)
		}
	}
	if all := r.total(); all.acknowledged <= all.failed {
		return fmt.Errorf("%d operations were acknowledged, and %d failed", all.acknowledged, all.failed)
	}
	return nil
}

func (r *report) total() (all tally) {
	for _, t := range r.operations {
		all = tally{all.acknowledged + t.acknowledged, all.failed + t.failed, max(all.longest, t.longest)}
	}
	return all
}

func (r *report) summary() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, kind := range slices.Sorted(maps.Keys(r.faults)) {
		fmt.Fprintf(table, "%s\t%d\n", kind, r.faults[kind])
	}
	fmt.Fprintf(table, "all faults\t%d\n\noperation\tacknowledged\tfailed\tlongest\n", r.allFaults)
	row := func(name string, t tally) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%v\n", name, t.acknowledged, t.failed, t.longest.Round(10*time.Millisecond))
	}
	for _, name := range slices.Sorted(maps.Keys(r.operations)) {
		row(name, r.operations[name])
	}
	row("all operations", r.total())
	_ = table.Flush()
	return text.String()
}
