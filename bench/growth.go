package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"

	"gridfield/internal/daemondir"
)

const (
	samplesPerQuarter = 60
	// mostGrowth is in percent.
	mostGrowth = 10
	mebibyte   = 1 << 20
)

// watched is a process. Only a daemon has a directory and metrics.
type watched struct {
	name, metrics string
	pid           int
	dir           daemondir.Dir
}

func watchDaemons(cluster string, names ...string) (all []watched, _ error) {
	for _, name := range names {
		dir := daemondir.Dir(filepath.Join(cluster, name))
		url, err := os.ReadFile(dir.MetricsURL())
		if err != nil {
			return nil, err
		}
		all = append(all, watched{name, strings.TrimSpace(string(url)) + "/metrics", dir.PID(), dir})
	}
	return all, nil
}

// gauge is something that a process holds. It varies by noise with what happens to be under way.
type gauge struct {
	name  string
	noise float64
}

var (
	// Own memory leaves out mapped files, which the kernel can take back.
	residentGauge, ownGauge = gauge{"resident MiB", 2}, gauge{"own MiB", 2}
	descriptorGauge         = gauge{"descriptors", 4}
	goroutineGauge          = gauge{"goroutines", 4}
	diskGauge               = gauge{"disk MiB", 2}
	// The collector's goal is twice the live heap, so it tells a leak from a buffer whose pages are still being touched.
	heapGauge = gauge{"heap goal MiB", 4}
	gauges    = []gauge{residentGauge, ownGauge, heapGauge, descriptorGauge, goroutineGauge, diskGauge}
)

func (w watched) sample() (map[gauge]float64, error) {
	process, err := procfs.NewProc(w.pid)
	if err != nil {
		return nil, err
	}
	status, statusErr := process.NewStatus()
	descriptors, err := process.FileDescriptorsLen()
	values := map[gauge]float64{
		residentGauge: float64(status.VmRSS) / mebibyte, ownGauge: float64(status.RssAnon) / mebibyte, descriptorGauge: float64(descriptors),
	}
	if w.pid == os.Getpid() {
		values[goroutineGauge] = float64(runtime.NumGoroutine())
	}
	if err = errors.Join(statusErr, err); err != nil || w.dir == "" {
		return values, err
	}
	values[diskGauge] = float64(diskUse(string(w.dir))) / mebibyte
	metrics, err := fetch(w.metrics)
	if err != nil {
		return nil, err
	}
	goroutines, countErr := metric(metrics, "go_goroutines")
	goal, err := metric(metrics, "go_memstats_next_gc_bytes")
	values[goroutineGauge], values[heapGauge] = goroutines, goal/mebibyte
	return values, errors.Join(countErr, err)
}

func metric(all, name string) (float64, error) {
	_, rest, _ := strings.Cut(all, "\n"+name+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}

// diskUse counts blocks, since some files are sparse. It passes over what goes meanwhile.
func diskUse(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if stat := (syscall.Stat_t{}); syscall.Lstat(path, &stat) == nil {
			bytes += stat.Blocks * 512
		}
		return nil
	})
	return bytes
}

// cpuSeconds includes the commands and tasks that the processes have waited for.
func cpuSeconds(all []watched) (seconds float64, _ error) {
	const ticksPerSecond = 100
	for _, w := range all {
		process, err := procfs.NewProc(w.pid)
		if err != nil {
			return 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		seconds += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
	}
	return seconds, nil
}

// series is one gauge's samples, by quarter of the run.
type series [4][]float64

func (s *series) median(quarter int) float64 {
	return slices.Sorted(slices.Values(s[quarter]))[len(s[quarter])/2]
}

func (s *series) String() string {
	if s == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f %.0f %.0f %.0f", s.median(0), s.median(1), s.median(2), s.median(3))
}

// chart is all that was sampled of one process.
type chart struct {
	name   string
	series map[gauge]*series
}

type charts []chart

func record(ctx context.Context, processes []watched, length time.Duration) (all charts, _ error) {
	for _, w := range processes {
		all = append(all, chart{w.name, map[gauge]*series{}})
	}
	began := time.Now()
	for turn := range 4 * samplesPerQuarter {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Until(began.Add(length / (4 * samplesPerQuarter) * time.Duration(turn+1)))):
		}
		for i, w := range processes {
			values, err := w.sample()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", w.name, err)
			}
			all[i].add(turn/samplesPerQuarter, values)
		}
	}
	return all, nil
}

func (c chart) add(quarter int, values map[gauge]float64) {
	for g, value := range values {
		if c.series[g] == nil {
			c.series[g] = &series{}
		}
		c.series[g][quarter] = append(c.series[g][quarter], value)
	}
}

// growing names what has not levelled off. The first half is left out: caches fill, and receipts are kept for 10 minutes.
func (all charts) growing() (found []string) {
	for _, c := range all {
		for _, g := range gauges {
			if s := c.series[g]; s != nil && s.median(3)-s.median(2) > max(g.noise, s.median(2)*mostGrowth/100) {
				found = append(found, fmt.Sprintf("%s %s %.0f to %.0f", c.name, g.name, s.median(2), s.median(3)))
			}
		}
	}
	return found
}

func (all charts) print(out io.Writer) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "Medians by quarter")
	for _, g := range gauges {
		fmt.Fprint(table, "\t", g.name)
	}
	for _, c := range all {
		fmt.Fprint(table, "\n", c.name)
		for _, g := range gauges {
			fmt.Fprint(table, "\t", c.series[g])
		}
	}
	fmt.Fprintln(table)
	table.Flush()
}
