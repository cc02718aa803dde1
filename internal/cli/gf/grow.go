package gf

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/address"
	"gridfield/internal/cli"
	"gridfield/internal/cluster"
	"gridfield/internal/hostlist"
	"gridfield/internal/slurm"
)

const (
	// queueWait is how long a job's token lasts, which is the most that any may.
	queueWait = 30 * 24 * time.Hour
	// Slurm's controller is shared, so it is asked less and less often.
	firstQueueLook, lastQueueLook = 500 * time.Millisecond, 30 * time.Second
)

func growCommand() *urfave.Command {
	return &urfave.Command{
		Name: "grow", Category: "Cluster", Usage: "ask Slurm for nodes, which join the cluster for a time", ArgsUsage: "--slurm --time DURATION [-- SBATCH-OPTION...]",
		Description: "It prints the ID of the Slurm job. Before that job's time is up, its nodes drain and leave.\n" +
			"To have them leave sooner, run: scancel --batch --signal TERM ID",
		Flags: flags(
			switchFlag("slurm", "ask Slurm, with sbatch"), textFlag("nodes", "ask for `N` nodes (default: 1)"),
			textFlag("time", "ask for them for `DURATION`"), textFlag("site", "put them in `SITE` (default: slurm)"),
			textFlag("drain", "drain them for the last `DURATION` of their time (default: a tenth, from 1m to 30m)"), hostDirFlag(),
			switchFlag("wait", "return when they have joined")),
		Action: action(0, anyNumber, grow),
	}
}

func grow(c *call) error {
	nodes, nodesErr := parsed(c.Context, "nodes", positive)
	length, lengthErr := parsed(c.Context, "time", cli.ParseDuration)
	drain, drainErr := parsed(c.Context, "drain", cli.ParseDuration)
	site, siteErr := parsed(c.Context, "site", siteName)
	dir, dirErr := parsed(c.Context, "host-dir", hostDir)
	minutes := (length + time.Minute - 1) / time.Minute
	switch err := cmp.Or(nodesErr, lengthErr, drainErr, siteErr, dirErr); {
	case err != nil:
		return err
	case !c.Bool("slurm") || length == 0:
		return cli.Usagef("grow needs --slurm and --time")
	case nodes > hostlist.MaxHosts:
		return cli.Usagef("one job can lend at most %d nodes", hostlist.MaxHosts)
	case drain >= minutes*time.Minute:
		return cli.Usagef("--drain must be shorter than --time")
	case c.NArg() > 0 && !strings.HasPrefix(c.Args().First(), "-") || slices.ContainsFunc(c.Args().Slice(), func(arg string) bool { return strings.HasPrefix(arg, "--wrap") }):
		return cli.Usagef("grow takes options for sbatch, and no script or command")
	}
	if metas, err := c.Cluster.Metas(c.Ctx); err != nil {
		return err
	} else if address.IsLoopback(metas[0].Address) && len(address.Own()) > 0 {
		return fmt.Errorf("the cluster listens on loopback, where Slurm's nodes cannot reach it; run: gf down && gf up --listen %s", address.Own()[0])
	}
	token, err := c.Cluster.Token(c.Ctx, client.TokenOptions{TTL: queueWait})
	if err != nil {
		return err
	}
	script, err := cluster.Loan{Token: token, Site: cmp.Or(site, "slurm"), HostDir: dir, Drain: drain}.Script()
	if err != nil {
		return err
	}
	job, err := slurm.Submit(c.Ctx, script, append([]string{
		"--job-name=gridfield", "--output=gridfield-%j.out", "--no-requeue", "--nodes=" + strconv.Itoa(max(1, nodes)), "--time=" + strconv.Itoa(int(minutes)),
	}, c.Args().Slice()...)...)
	if err != nil {
		return err
	} else if _, err := fmt.Println(job); err != nil || !c.Bool("wait") {
		return err
	}
	err = awaitLoan(c, job)
	if c.Ctx.Err() != nil {
		fmt.Fprintln(os.Stderr, "The job goes on; to end it, run: scancel", job)
	}
	return err
}

func awaitLoan(c *call, job string) error {
	for pause, due := firstQueueLook, time.Now().Add(firstQueueLook); ; time.Sleep(100 * time.Millisecond) {
		nodes, err := c.Cluster.Nodes(c.Ctx)
		lent := slices.DeleteFunc(nodes, func(n client.Node) bool { return !strings.HasSuffix(n.Name, cluster.LentSuffix(job)) })
		// All are enrolled before any starts, however many Slurm has granted.
		if err != nil || len(lent) > 0 && !slices.ContainsFunc(lent, func(n client.Node) bool { return !n.Connected }) {
			return cmp.Or(context.Cause(c.Ctx), err)
		} else if time.Now().Before(due) {
			continue
		}
		if alive, err := slurm.Alive(c.Ctx, job); err == nil && !alive {
			return fmt.Errorf("job %s has ended without its nodes joining; its output, by default gridfield-%[1]s.out, says why", job)
		}
		pause = min(2*pause, lastQueueLook)
		due = time.Now().Add(pause)
	}
}
