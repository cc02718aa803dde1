package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"gridfield/internal/hostlist"
	"gridfield/internal/remote"
	"gridfield/internal/slurm"
)

// A busy controller can be slow to grant a step.
const srunPatience = 2 * time.Minute

// allocated plans a node on each of a job's nodes. The options may ask for less than was granted, but not for more.
func allocated(a *slurm.Allocation, order remote.Order, options Options) (all []*outpost) {
	id := newID()
	for i, grant := range a.Grants {
		order.Name, order.Site = hostlist.NodeName(grant.Node), options.siteAt(i)
		order.Slots = min(grant.CPUs, cmp.Or(options.Slots, grant.CPUs))
		order.Memory = min(cmp.Or(grant.Memory, options.Memory), cmp.Or(options.Memory, grant.Memory))
		all = append(all, &outpost{order: order, target: remote.Target{
			Name: grant.Node, Command: a.Step(grant.Node, "/bin/sh", "-c", remote.Bootstrap), Patience: srunPatience,
			Base: options.HostDir, Leaf: "gf-" + id + "-" + order.Name, Scratch: true,
		}})
	}
	return all
}

// Loan is what a Slurm job needs to lend its nodes to a cluster.
type Loan struct {
	Token   string `json:"token"`
	Site    string `json:"site"`
	HostDir string `json:"host_dir"`
	// Drain is how long before the job's end the nodes begin to leave. Zero is a tenth of its time, from 1 to 30 minutes.
	Drain time.Duration `json:"drain"`
}

// LentSuffix ends the names of the nodes that a job lends, since several jobs can share a host.
func LentSuffix(job string) string { return ".j" + job }

// Script returns the batch script. The token is in that alone: in no argument, variable or file that others can see.
func (l Loan) Script() (string, error) {
	gfd, err := findDaemon()
	if err != nil {
		return "", err
	}
	loan, err := json.Marshal(l)
	return fmt.Sprintf(`#!/bin/sh
gfd=%s
[ -x "$gfd" ] || gfd=$(command -v gfd) || { echo "gfd must be on the PATH of $(uname -n), or where it is on the machine that ran gf grow" >&2; exit 127; }
exec "$gfd" lend <<'END'
%s
END
`, ShellWord(gfd), loan), err
}

// Lend is the batch job of a loan. It returns when the nodes have left: before its time is up, or soon after ctx ends.
func Lend(ctx context.Context, input io.Reader, a *slurm.Allocation) error {
	gfd, err := findDaemon()
	if err != nil {
		return err
	}
	var loan Loan
	if err := json.NewDecoder(input).Decode(&loan); err != nil {
		return fmt.Errorf("stdin is not what \"gf grow\" writes: %w", err)
	}
	left, err := a.TimeLeft(ctx)
	if err != nil {
		return err
	}
	drain := cmp.Or(min(loan.Drain, left), min(max(left/10, time.Minute), 30*time.Minute, left/2))
	due := time.After(left - drain)
	o := outposts{all: allocated(a, remote.Order{Lifetime: remote.Lent, Drain: drain}, Options{HostDir: loan.HostDir}), builds: &remote.Builds{GFD: gfd}}
	for _, p := range o.all {
		short, _, _ := strings.Cut(p.order.Name, ".")
		p.order.Name, p.order.Site = short+LentSuffix(a.Job), loan.Site
	}
	if err = o.greet(ctx); err == nil {
		err = o.start(ctx, loan.Token)
	}
	if err == nil {
		err = o.keep(ctx)
	}
	if err != nil {
		return errors.Join(err, o.close())
	}
	slog.Info("the nodes have joined", "nodes", len(o.all), "site", loan.Site, "drain_in", left-drain)
	select {
	case <-due:
	case <-ctx.Done():
	case <-o.deserted():
	}
	slog.Info("the nodes are leaving")
	return o.close()
}
