package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	repairPoll     = 5 * time.Millisecond
	repairPatience = 3 * time.Minute
)

// holders has the nodes with a good copy of each fragment.
type holders map[string][]string

// healer is a cluster that is about to lose a node.
type healer interface {
	holders() (holders, error)
	pidFile(node string) string
	// noticed reports whether it says that a node is down, and healed whether everything then has 2 copies.
	noticed() (bool, error)
	healed(dead string) (bool, error)
}

// dataset has the scripts that store some data, and that read it back and compare it.
type dataset func(filesystem) (put, verify string)

func repairLarge(b *bench) (string, error) {
	if err := b.needLog(); err != nil {
		return "", err
	}
	return b.compareRepair(func(fs filesystem) (string, string) {
		if fs == gridfield {
			fs.putFile += fmt.Sprint(" -n ", logParts)
		}
		return fs.putFile, fs.cat + " | cmp - web.log"
	})
}

func repairSmall(b *bench) (string, error) {
	if err := b.makeFiles("small", 5000, 4<<10); err != nil {
		return "", err
	}
	return b.compareRepair(func(fs filesystem) (string, string) {
		return fs.putTree, "rm -rf back && " + fs.getTree + " && " + sameTree
	})
}

func (b *bench) compareRepair(data dataset) (string, error) {
	drills := []*drill{{bench: b, fs: gridfield, data: data, start: b.startHealingGridfield}}
	if installed(true, "mfsmaster", "mfschunkserver", "mfsmount", "mfsfileinfo") {
		drills = append(drills, &drill{bench: b, fs: mounted("MooseFS with fsync", "moosefs", ""), data: data, start: b.startHealingMooseFS})
	}
	var all []*contender
	for _, d := range drills {
		all = append(all, &contender{name: d.fs.name, reset: d.reset, run: d.run})
	}
	line, err := race{ours: all[0], peers: all[1:], target: fasterThanPeer(1)}.run(b.runs)
	if err != nil {
		return "", err
	}
	for _, d := range drills {
		line += fmt.Sprintf("; %s: %s from the kill, %d–%d copies", d.fs.name, d.sinceKill.figures(), slices.Min(d.lost), slices.Max(d.lost))
		took, err := d.runWithReads()
		if err != nil {
			return "", fmt.Errorf("%s, with reads: %w", d.fs.name, err)
		}
		line += fmt.Sprintf(", %d ms with reads", took.Milliseconds())
	}
	return line, nil
}

// drill has one system lose a node, in a new cluster each time.
type drill struct {
	*bench
	fs    filesystem
	data  dataset
	start func() (healer, error)

	cluster healer
	before  holders
	victim  string
	// sinceKill and lost have each run's time from the kill, and the copies that it had to make.
	sinceKill contender
	lost      []int
}

func (d *drill) reset() (err error) {
	if err := d.cleanUp(); err != nil {
		return err
	}
	if d.cluster, err = d.start(); err != nil {
		return err
	}
	put, _ := d.data(d.fs)
	const warm = "; find gridfield/n*/fragments moosefs/node* -type f -exec cat {} + >/dev/null 2>&1; true"
	if err := cmp.Or(d.shell(put), d.shell("true"+settle+warm)); err != nil {
		return err
	}
	if d.before, err = d.cluster.holders(); err != nil {
		return err
	}
	if d.victim = d.before.typicalNode(); d.victim == "" {
		return errors.New("no node holds anything")
	}
	if err := d.before.checkPairs(""); err != nil {
		return fmt.Errorf("before the kill: %w", err)
	}
	return nil
}

func (d *drill) run() (time.Duration, error) {
	took, err := d.killAndWait()
	if err != nil {
		return 0, err
	}
	return took, d.check()
}

func (d *drill) killAndWait() (time.Duration, error) {
	text, err := os.ReadFile(filepath.Join(d.dir, d.cluster.pidFile(d.victim)))
	if err != nil {
		return 0, err
	}
	var pid int
	if _, err := fmt.Sscan(string(text), &pid); err != nil {
		return 0, err
	}
	killed := time.Now()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return 0, err
	}
	if err := await(d.cluster.noticed); err != nil {
		return 0, fmt.Errorf("waiting for the node to be down: %w", err)
	}
	noticed := time.Now()
	if err := await(func() (bool, error) { return d.cluster.healed(d.victim) }); err != nil {
		return 0, fmt.Errorf("waiting for the copies: %w", err)
	}
	d.sinceKill.times, d.lost = append(d.sinceKill.times, time.Since(killed)), append(d.lost, d.before.counts()[d.victim])
	return time.Since(noticed), nil
}

// runWithReads reads all the data over and over, from the kill until the repair is done.
func (d *drill) runWithReads() (took time.Duration, _ error) {
	if err := d.reset(); err != nil {
		return 0, err
	}
	var repair errgroup.Group
	over := make(chan struct{}, 1)
	repair.Go(func() (err error) {
		took, err = d.killAndWait()
		over <- struct{}{}
		return err
	})
	err := d.verify()
	for err == nil && len(over) == 0 {
		err = d.verify()
	}
	if err := errors.Join(err, repair.Wait()); err != nil {
		return 0, err
	}
	return took, d.check()
}

func (d *drill) verify() error {
	_, script := d.data(d.fs)
	return d.shell(script)
}

// check wants 2 live copies of everything, the right bytes, and every survivor to have sent or received a copy.
func (d *drill) check() error {
	after, err := d.cluster.holders()
	if err = cmp.Or(err, after.checkPairs(d.victim)); err != nil {
		return err
	} else if len(after) != len(d.before) {
		return fmt.Errorf("%d fragments have become %d", len(d.before), len(after))
	}
	idle := d.before.counts()
	delete(idle, d.victim)
	for fragment, nodes := range d.before {
		if slices.Contains(nodes, d.victim) {
			maps.DeleteFunc(idle, func(node string, _ int) bool { return slices.Contains(after[fragment], node) })
		}
	}
	if len(idle) > 0 {
		return fmt.Errorf("%s took no part", strings.Join(slices.Sorted(maps.Keys(idle)), " and "))
	}
	return d.verify()
}

func (h holders) checkPairs(dead string) error {
	for fragment, nodes := range h {
		if len(nodes) != 2 || slices.Contains(nodes, dead) {
			return fmt.Errorf("fragment %s is on %v", fragment, nodes)
		}
	}
	return nil
}

func (h holders) counts() map[string]int {
	counts := map[string]int{}
	for _, nodes := range h {
		for _, node := range nodes {
			counts[node]++
		}
	}
	return counts
}

// typicalNode returns the one that is nearest to holding half of the fragments, so that each system loses about as much.
func (h holders) typicalNode() (typical string) {
	least := len(h) + 1
	for node, count := range h.counts() {
		if off := max(2*count-len(h), len(h)-2*count); off < least {
			typical, least = node, off
		}
	}
	return typical
}

func await(done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < repairPatience; time.Sleep(repairPoll) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return os.ErrDeadlineExceeded
}
