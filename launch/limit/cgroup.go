package limit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	cpuPeriodMicros = 100_000
	// minCgroupMemory is room to start a program in. The watcher holds a task to anything less.
	minCgroupMemory = 4 << 20
)

// cgroups makes tasks' cgroups, directly beneath the daemon's own.
type cgroups struct {
	usable []*hierarchy
	prefix string
	serial atomic.Uint64
	// noted says where they are, for a later Sweep, before the first is made.
	noted  func() error
	warned sync.Once
}

func newCgroups(dir string, usable []*hierarchy) *cgroups {
	return &cgroups{usable: usable, prefix: prefixOf(dir), noted: sync.OnceValue(func() error { return notePlaces(dir, usable) })}
}

// cgroup is a task's directory in each hierarchy that holds one of its limits. A nil one holds none.
type cgroup struct {
	parts       []part
	memory, cpu *part
	memoryLimit int64
}

type part struct {
	*hierarchy
	dir string
}

// create returns nil if the task needs no cgroup, or can have none.
func (c *cgroups) create(limits Limits) *cgroup {
	if limits.Memory <= 0 && limits.CPUs <= 0 || len(c.usable) == 0 {
		return nil
	}
	g := &cgroup{memoryLimit: max(limits.Memory, minCgroupMemory)}
	name, err := c.prefix+strconv.FormatUint(c.serial.Add(1), 10), c.noted()
	for _, h := range c.usable {
		if err == nil {
			err = g.add(part{h, filepath.Join(h.own, name)}, limits)
		}
	}
	if err != nil {
		err = errors.Join(err, g.remove())
		c.warned.Do(func() { slog.Warn("cannot make a task's cgroup, so it is watched instead", "error", err) })
		return nil
	}
	return g
}

func (g *cgroup) add(p part, limits Limits) (err error) {
	forMemory, forCPUs := p.memory && limits.Memory > 0, p.cpu && limits.CPUs > 0
	if !forMemory && !forCPUs {
		return nil
	}
	if err := os.Mkdir(p.dir, 0o755); err != nil {
		return err
	}
	g.parts = append(g.parts, p)
	if forMemory {
		g.memory, err = &p, p.limitMemory(g.memoryLimit)
	}
	if forCPUs {
		g.cpu, err = &p, cmp.Or(err, p.limitCPUs(limits.CPUs))
	}
	return err
}

// limitMemory allows no swap. A kernel that does not count swap lacks the file for that.
func (p part) limitMemory(limit int64) error {
	if p.v2 {
		return errors.Join(write(p.dir, "memory.max", limit), write(p.dir, "memory.oom.group", 1),
			unless(fs.ErrNotExist, write(p.dir, "memory.swap.max", 0)))
	}
	return errors.Join(write(p.dir, "memory.limit_in_bytes", limit), write(p.dir, "memory.swappiness", 0),
		unless(fs.ErrNotExist, write(p.dir, "memory.memsw.limit_in_bytes", limit)), p.spare(true))
}

// spare turns the OOM killer of version 1 off, for as long as a thread of the daemon's is in the cgroup, or on.
func (p part) spare(spared bool) error {
	if spared {
		return write(p.dir, "memory.oom_control", 1)
	}
	return write(p.dir, "memory.oom_control", 0)
}

func (p part) limitCPUs(cpus int) error {
	quota := int64(cpus) * cpuPeriodMicros
	if p.v2 {
		return write(p.dir, "cpu.max", fmt.Sprint(quota, cpuPeriodMicros))
	}
	// Version 1 refuses a quota above the daemon's own, which then holds the task.
	return errors.Join(write(p.dir, "cpu.cfs_period_us", cpuPeriodMicros), unless(syscall.EINVAL, write(p.dir, "cpu.cfs_quota_us", quota)))
}

func (g *cgroup) holdsMemory() bool { return g != nil && g.memory != nil }
func (g *cgroup) holdsCPUs() bool   { return g != nil && g.cpu != nil }

// memoryInUse leaves out the page cache, which the kernel's own peak has.
func (g *cgroup) memoryInUse() int64 {
	stat := readCounts(g.memory.dir + "/memory.stat")
	if g.memory.v2 {
		return stat["anon"] + stat["shmem"]
	}
	return stat["total_rss"] + stat["total_shmem"]
}

// ranOutOfMemory reports whether the kernel killed a process for this limit, and not for the machine's.
func (g *cgroup) ranOutOfMemory() bool {
	if !g.holdsMemory() {
		return false
	}
	dir := g.memory.dir
	if g.memory.v2 {
		events := readCounts(dir + "/memory.events")
		return events["oom"] > 0 && events["oom_kill"] > 0
	}
	return readCounts(dir + "/memory.oom_control")["oom_kill"] > 0 && readNumber(dir+"/memory.max_usage_in_bytes") >= g.memoryLimit-g.memoryLimit/8
}

func (g *cgroup) remove() (err error) {
	if g != nil {
		for _, p := range g.parts {
			err = errors.Join(err, removeCgroup(p.dir))
		}
	}
	return err
}
