package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// contender is one way to do a row's work.
type contender struct {
	name string
	// run does the work once, and returns how long that took. A wrong answer is an error.
	run func() (time.Duration, error)
	// reset, if set, prepares each run, in place of an untimed run.
	reset func() error
	times []time.Duration
}

// answer is what a command printed: its size, and its start.
type answer struct {
	size  int64
	start []byte
	// peak is the command's resident memory at its highest, in bytes.
	peak int64
}

const keptOfAnswer = 1 << 20

// timed runs a whole command, and reads its output from a pipe.
func (b *bench) timed(args ...string) (time.Duration, answer, error) {
	var a answer
	var stderr bytes.Buffer
	command, buf := b.command(args...), make([]byte, keptOfAnswer)
	command.Stderr = &stderr
	out, err := command.StdoutPipe()
	if err != nil {
		return 0, a, err
	}
	began := time.Now()
	if err := command.Start(); err != nil {
		return 0, a, err
	}
	for err == nil {
		var n int
		n, err = out.Read(buf)
		a.size, a.start = a.size+int64(n), append(a.start, buf[:min(n, keptOfAnswer-len(a.start))]...)
	}
	if errors.Is(err, io.EOF) {
		err = command.Wait()
	}
	took := time.Since(began)
	if err != nil {
		return 0, a, fmt.Errorf("%s: %w: %s", args[0], err, &stderr)
	}
	a.peak = command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	return took, a, nil
}

func (b *bench) contender(name string, check func(answer) error, args ...string) *contender {
	return &contender{name: name, run: func() (time.Duration, error) {
		took, a, err := b.timed(args...)
		if err == nil {
			err = check(a)
		}
		return took, err
	}}
}

// spawnFloor starts /bin/true that many times from one process, and waits for all.
func spawnFloor(count int) *contender {
	return &contender{name: "bare spawns", run: func() (time.Duration, error) {
		began := time.Now()
		pids := make([]int, count)
		for i := range pids {
			var err error
			if pids[i], err = syscall.ForkExec("/bin/true", []string{"true"}, &syscall.ProcAttr{Env: os.Environ()}); err != nil {
				return 0, err
			}
		}
		for _, pid := range pids {
			var status syscall.WaitStatus
			if _, err := syscall.Wait4(pid, &status, 0, nil); err != nil || status != 0 {
				return 0, errors.Join(errors.New("/bin/true failed"), err)
			}
		}
		return time.Since(began), nil
	}}
}

// race runs the contenders in turn. Each timed run follows an untimed one of the same
// contender, which warms its caches and outlasts the clean-up of the one before.
type race struct {
	ours, floor *contender
	peers       []*contender
	target      target
}

func (r race) time(runs int) error {
	all := slices.DeleteFunc(append([]*contender{r.ours, r.floor}, r.peers...), func(c *contender) bool { return c == nil })
	for range runs {
		for _, c := range all {
			var took time.Duration
			var err error
			if c.reset != nil {
				err = c.reset()
			} else {
				_, err = c.run()
			}
			if err == nil {
				took, err = c.run()
			}
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			c.times = append(c.times, took)
		}
	}
	return nil
}

func (r race) run(runs int) (string, error) {
	if err := r.time(runs); err != nil {
		return "", err
	}
	slices.SortFunc(r.peers, func(a, b *contender) int { return int(a.median() - b.median()) })
	var peers []string
	for _, peer := range r.peers {
		peers = append(peers, peer.String())
	}
	return strings.Join([]string{r.ours.figures(), strings.Join(peers, "; "), r.floor.String(), r.target.text, r.target.judge(r)}, " | "), nil
}

func (c *contender) median() time.Duration {
	return slices.Sorted(slices.Values(c.times))[len(c.times)/2]
}

func (c *contender) figures() string {
	ms := func(d time.Duration) string {
		return fmt.Sprintf("%.*f", map[bool]int{true: 1}[c.median() < 100*time.Millisecond], d.Seconds()*1000)
	}
	return fmt.Sprintf("%s ms (%s–%s)", ms(c.median()), ms(slices.Min(c.times)), ms(slices.Max(c.times)))
}

func (c *contender) String() string {
	if c == nil {
		return ""
	}
	return c.name + " " + c.figures()
}

// target is what a row should reach.
type target struct {
	text  string
	judge func(race) string
}

func verdict(met bool, figure string) string {
	if met {
		return "met: " + figure
	}
	return "**missed**: " + figure
}

func fasterThanPeer(times float64) target {
	return target{fmt.Sprintf("%v× the best peer's speed", times), func(r race) string {
		if len(r.peers) == 0 {
			return "no peer"
		}
		ratio := float64(r.peers[0].median()) / float64(r.ours.median())
		return verdict(ratio >= times, fmt.Sprintf("%.2f×", ratio))
	}}
}

func nearFloor(times float64) target {
	return target{fmt.Sprintf("within %v× of the floor", times), func(r race) string {
		ratio := float64(r.ours.median()) / float64(r.floor.median())
		return verdict(ratio <= times, fmt.Sprintf("%.2f×", ratio))
	}}
}

func nearPeer(times float64) target {
	return target{fmt.Sprintf("within %v× of the best peer", times), func(r race) string {
		if len(r.peers) == 0 {
			return "no peer"
		}
		return nearFloor(times).judge(race{ours: r.ours, floor: r.peers[0]})
	}}
}

func under(limit time.Duration) target {
	return target{fmt.Sprint("under ", limit), func(r race) string {
		return verdict(r.ours.median() < limit, r.ours.median().Round(time.Millisecond).String())
	}}
}
