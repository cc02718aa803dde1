package gf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cluster"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// commandGrace leaves time to tidy up in the 30 s between Slurm's SIGTERM and its SIGKILL.
const commandGrace = 20 * time.Second

// clusterDir returns the cluster that up or down is about, and whether it is the user's default.
func clusterDir(c *urfave.Context) (dir cluster.Dir, isDefault bool, err error) {
	given, profile := c.String("dir"), os.Getenv(session.ProfileVariable)
	if c.IsSet("dir") && given == "" {
		return "", false, cli.Usagef("--dir is empty")
	}
	if _, local := cluster.OfProfile(profile); given == "" && profile != "" && !local && c.Command.Name == "down" {
		return "", false, fmt.Errorf("%s names no cluster on this machine; name one with --dir", session.ProfileVariable)
	}
	return cluster.Choose(given)
}

func upOptions(c *urfave.Context) (cluster.Options, error) {
	nodes, nodesErr := parsed(c, "nodes", positive)
	slots, slotsErr := parsed(c, "slots", positive)
	memory, memoryErr := parsed(c, "mem", cli.ParseSize)
	metas, metasErr := parsed(c, "metas", positive)
	sites, sitesErr := parsed(c, "sites", cluster.ParseSites)
	site, siteErr := parsed(c, "site", siteName)
	options := cluster.Options{Nodes: nodes, Metas: metas, Slots: slots, Memory: memory, Sites: sites, Site: site, Tethered: c.NArg() > 0}
	options.Temporary = options.Tethered && !c.IsSet("dir")
	if err := hostOptions(c, &options); err != nil {
		return options, err
	}
	if options.Hosts == nil && options.Allocation == nil {
		if options.Nodes = cmp.Or(nodes, len(sites)); sites != nil && options.Nodes != len(sites) {
			return options, cli.Usagef("--sites has %s, and --nodes asks for %d", names.Count(len(sites), "node"), nodes)
		}
	}
	for _, pair := range c.StringSlice("set") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return options, cli.Usagef("--set %s: want KEY=VALUE", names.Quote(pair))
		}
		options.Settings = append(options.Settings, client.Setting{Key: key, Value: value})
	}
	return options, cmp.Or(nodesErr, slotsErr, memoryErr, metasErr, sitesErr, siteErr)
}

func up(c *urfave.Context) error {
	options, err := upOptions(c)
	if err != nil {
		return err
	}
	dir, isDefault, err := clusterDir(c)
	if options.Temporary {
		var temporary string
		if temporary, err = os.MkdirTemp("", "gridfield"); err == nil {
			defer os.RemoveAll(temporary)
			temporary, err = filepath.Abs(temporary)
		}
		dir = cluster.Dir(temporary)
	}
	if err != nil {
		return err
	}
	signals := cli.Signals()
	running, err := startCluster(dir, options, signals)
	if err != nil {
		return err
	}
	warn(running)
	if !options.Tethered {
		return announce(running, isDefault)
	}
	var over <-chan struct{}
	if options.Allocation != nil {
		over = running.Deserted()
	}
	defer warn(running)
	err = runCommand(dir, c.Args().Slice(), signals, over)
	return cmp.Or(running.Stop(), err)
}

func warn(running *cluster.Cluster) {
	for _, warning := range running.Warnings {
		cli.Complain(name, warning)
	}
	running.Warnings = nil
}

// startCluster gives up if a signal comes.
func startCluster(dir cluster.Dir, options cluster.Options, signals <-chan os.Signal) (running *cluster.Cluster, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		running, err = cluster.Up(ctx, dir, options)
	}()
	select {
	case <-done:
		return running, err
	case signal := <-signals:
		cancel()
		if <-done; running != nil {
			err = running.Stop()
		}
		return nil, cli.Interrupt(signal.(syscall.Signal))
	}
}

func announce(running *cluster.Cluster, isDefault bool) error {
	fmt.Fprintf(os.Stderr, "%s up in %s (%s started)\n",
		names.Count(running.Nodes, "node"), names.Quote(running.Dir), names.Count(running.Started(), "daemon"))
	profile := os.Getenv(session.ProfileVariable)
	if isDefault {
		movedTo, err := running.Dir.MakeDefault()
		if movedTo != "" {
			fmt.Fprintln(os.Stderr, "The default profile that was there is now", names.Quote(movedTo))
		}
		if err != nil || profile == "" {
			return err
		}
	}
	if profile != running.Dir.Profile() {
		fmt.Fprintln(os.Stderr, "To use it, run: .", cluster.ShellWord(running.Dir.Env()))
	}
	return nil
}

// runCommand runs a command against the cluster, with gf and gfrun on its PATH, and returns its exit code.
// It ends the command when the cluster is over.
func runCommand(dir cluster.Dir, args []string, signals <-chan os.Signal, over <-chan struct{}) error {
	if self, err := os.Executable(); err == nil {
		if found, _ := exec.LookPath(name); found != self {
			_ = os.Setenv("PATH", filepath.Dir(self)+":"+os.Getenv("PATH"))
		}
	}
	command := exec.Command(args[0], args[1:]...)
	command.Env = append(os.Environ(), session.ProfileVariable+"="+dir.Profile())
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		cli.Complain(name, fmt.Errorf("%s: command not found", names.Quote(args[0])))
		return cli.ExitCode(wire.ExitNotFound)
	} else if err != nil {
		cli.Complain(name, err)
		return cli.ExitCode(wire.ExitNotExecutable)
	}
	go func() {
		for signal := range signals {
			// The terminal has sent its Ctrl-C to the command too.
			if signal != syscall.SIGINT || !cli.InForeground(os.Stdin) && !cli.InForeground(os.Stderr) {
				_ = command.Process.Signal(signal)
			}
		}
	}()
	go func() {
		<-over
		_ = command.Process.Signal(syscall.SIGTERM)
		time.Sleep(commandGrace)
		_ = command.Process.Kill()
	}()
	if err := command.Wait(); command.ProcessState == nil {
		return err
	}
	if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return cli.Interrupt(status.Signal())
	}
	return cli.ExitCode(command.ProcessState.ExitCode())
}

func down(c *urfave.Context) error {
	if c.NArg() > 0 {
		return cli.Usagef("down takes no operand; name the cluster with --dir")
	}
	dir, _, err := clusterDir(c)
	if err != nil {
		return err
	}
	stopped, err := cluster.Down(c.Context, dir)
	if err == nil {
		fmt.Fprintf(os.Stderr, "%s stopped; the data stays in %s\n", names.Count(stopped, "daemon"), names.Quote(dir))
	}
	return err
}
