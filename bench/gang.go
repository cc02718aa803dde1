package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	gangNodes = 2
	gangSteps = 200_000
	// The kernel is given up on after kernelPatience times what the jobs take one after the other.
	kernelPatience = 4
)

// pair is two runs of a program whose ranks, one for each CPU, meet at a barrier every few microseconds.
type pair struct {
	*bench
	program string
	perNode int
	quantum time.Duration
	// skews has, for each turn, the time between the first rank's being continued and the last's.
	skews []time.Duration
}

func gangs(quantum time.Duration, allowed float64) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		if !installed(false, "mpicc.mpich") || runtime.NumCPU() < gangNodes {
			return "| | | | not run: it needs mpicc.mpich and 2 CPUs", nil
		}
		p := &pair{bench: b, program: filepath.Join(b.dir, "lockstep"), perNode: runtime.NumCPU() / gangNodes, quantum: quantum}
		if _, err := b.output("mpicc.mpich", "-O2", "-o", p.program, filepath.Join(b.scripts, "..", "testdata", "lockstep.c")); err != nil {
			return "", err
		}
		if err := b.startGridfield(gangNodes, "--slots", strconv.Itoa(p.perNode), "--set", "gang.quantum="+quantum.String()); err != nil {
			return "", err
		}
		warm := func() error { return nil }
		r := race{ours: &contender{name: "--gang", run: p.sliced, reset: warm}, floor: &contender{name: "one after the other", run: p.inTurn, reset: warm}}
		if err := r.time(min(b.runs, 7)); err != nil {
			return "", err
		}
		if len(p.skews) == 0 {
			return "", errors.New("the jobs took no turns")
		}
		kernel, err := p.leftToKernel(kernelPatience * r.floor.median())
		slices.Sort(p.skews)
		skew := func(percent int) time.Duration { return p.skews[len(p.skews)*percent/100].Round(time.Microsecond) }
		cost := 100 * (float64(r.ours.median())/float64(r.floor.median()) - 1)
		return fmt.Sprintf("%s; skew %v, and %v at the 99th percentile | left to the kernel: %s | %s | within %v%% of the floor | %s",
			r.ours.figures(), skew(50), skew(99), kernel, r.floor, allowed, verdict(cost <= allowed, fmt.Sprintf("%+.1f%%", cost))), err
	}
}

// job runs the program once, and returns what it printed.
func (p *pair) job(flags ...string) (string, error) {
	ranks := gangNodes * p.perNode
	out, err := p.output(slices.Concat([]string{"gfrun", "-N", strconv.Itoa(ranks), "--ppn", strconv.Itoa(p.perNode)}, flags,
		[]string{p.program, strconv.Itoa(gangSteps)})...)
	if want := fmt.Sprintf("steps %d\n", ranks*gangSteps); err == nil && !strings.Contains(out, want) {
		err = fmt.Errorf("it did not print %q", want)
	}
	return out, err
}

func (p *pair) inTurn() (time.Duration, error) {
	began := time.Now()
	_, first := p.job()
	_, second := p.job()
	return time.Since(began), errors.Join(first, second)
}

func (p *pair) together(flags ...string) (took time.Duration, outs [2]string, err error) {
	var errs [2]error
	var jobs sync.WaitGroup
	began := time.Now()
	for i := range outs {
		jobs.Go(func() { outs[i], errs[i] = p.job(flags...) })
	}
	jobs.Wait()
	return time.Since(began), outs, errors.Join(errs[:]...)
}

func (p *pair) sliced() (time.Duration, error) {
	took, outs, err := p.together("--gang")
	for _, out := range outs {
		p.noteSkews(out)
	}
	return took, err
}

// noteSkews relies on a job's turns being two quanta apart, and on the nodes being one machine with one clock.
func (p *pair) noteSkews(out string) {
	var times []time.Duration
	for line := range strings.Lines(out) {
		var rank int
		var at time.Duration
		if _, err := fmt.Sscan(line, &rank, &at); err == nil {
			times = append(times, at)
		}
	}
	slices.Sort(times)
	for ranks := gangNodes * p.perNode; len(times) >= ranks; {
		if skew := times[ranks-1] - times[0]; skew < p.quantum {
			p.skews, times = append(p.skews, skew), times[ranks:]
		} else {
			times = times[1:]
		}
	}
}

// leftToKernel runs the pair once, with slots for both at the same time.
func (p *pair) leftToKernel(patience time.Duration) (string, error) {
	if err := p.cleanUp(); err != nil {
		return "", err
	}
	if err := p.startGridfield(gangNodes, "--slots", strconv.Itoa(2*p.perNode)); err != nil {
		return "", err
	}
	patience = patience.Round(time.Second)
	took, _, err := p.together("--time", patience.String())
	if err != nil && took >= patience {
		return fmt.Sprint("not done after ", patience), nil
	}
	return fmt.Sprintf("%d ms", took.Milliseconds()), err
}
