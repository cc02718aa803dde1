package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/tree"
)

const (
	scheduledTasks = 200_000
	schedulingCost = 50 * time.Microsecond
)

// scheduling takes process starts out, and nothing else: the real leader places, commits and sends each task, and
// commits its result. Only the nodes are stand-ins, which say at once that a task has succeeded.
func scheduling(b *bench) (string, error) {
	var figures []string
	var cost time.Duration
	for _, size := range []struct{ nodes, slots, tasks int }{{4, 4, scheduledTasks / 10}, {16, 64, scheduledTasks}} {
		ctx, stop := context.WithCancel(context.Background())
		err := b.startHollow(ctx, size.nodes, size.slots)
		var times []time.Duration
		for range min(b.runs, 5) {
			var took time.Duration
			if err == nil {
				took, _, err = b.timed("sh", "-c", `gf wait $(gf submit --array 1-$0 true) && gf jobs | tail -1 | grep -q " $0/$0 "`, strconv.Itoa(size.tasks))
			}
			times = append(times, took/time.Duration(size.tasks))
		}
		stop()
		if err := errors.Join(err, b.cleanUp()); err != nil {
			return "", err
		}
		slices.Sort(times)
		cost = times[len(times)/2]
		figures = append(figures, fmt.Sprintf("%d slots: %.0f a second, %.1f µs (%.1f–%.1f)", size.nodes*size.slots, 1/cost.Seconds(),
			cost.Seconds()*1e6, times[0].Seconds()*1e6, times[len(times)-1].Seconds()*1e6))
	}
	return fmt.Sprintf("%s | | | under %v a task | %s", strings.Join(figures, "; "), schedulingCost, verdict(cost < schedulingCost, "with 1,024 slots")), nil
}

// startHollow starts a cluster, and puts a stand-in in the place of each node until ctx ends.
func (b *bench) startHollow(ctx context.Context, nodes, slots int) error {
	if err := b.startGridfield(nodes); err != nil {
		return err
	}
	for number := range nodes {
		dir := daemondir.Dir(filepath.Join(b.dir, "gridfield", "n"+strconv.Itoa(number+1)))
		_, err := b.output("sh", "-c", `kill $0; while kill -0 $0 && ! grep -q ') Z' /proc/$0/stat; do sleep 0.01; done`, strconv.Itoa(dir.PID()))
		if err == nil {
			err = standIn(ctx, dir, slots)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func standIn(ctx context.Context, dir daemondir.Dir, slots int) error {
	config, err := dir.Config()
	if err != nil {
		return err
	}
	creds, err := config.Profile.Credentials()
	if err != nil {
		return err
	}
	meta := creds.DialMeta(config.Profile.Servers, "")
	defer meta.Close()
	welcome, err := meta.Join(ctx, &wire.Node{Address: config.Listen, Disk: "none", Slots: uint32(slots)})
	if err != nil {
		return err
	}
	leader, _ := meta.Leader()
	conn, err := creds.Dial(ctx, leader, session.AnyMeta, session.Tree)
	if err != nil {
		return err
	}
	branch, err := tree.NewBranch(conn, welcome.Ticket)
	if err == nil {
		err = branch.Report(&wire.Report{})
	}
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, branch.Close)
	// If its session breaks, the job's tasks are not all done, which the row checks.
	go func() {
		_ = branch.Run(func(orders *wire.Orders, _ []*wire.Launch) {
			report := &wire.Report{}
			for _, start := range orders.GetStarts() {
				report.Tasks = append(report.Tasks, &wire.TaskReport{Id: start.Id, Outcome: &wire.Outcome{}})
			}
			if report.Tasks != nil {
				_ = branch.Report(report)
			}
		})
	}()
	return nil
}
