package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gridfield/client"
)

const (
	// The firewall knows who opened a connection by its group. The test's own clients have root's.
	operatorGroup = 7000
	// firstPort lies below the ports that gf up and the kernel choose.
	firstPort = 19000
	// Patience bounds a command, and a wait for something that should come about unaided.
	Patience = 90 * time.Second
)

// Options say what cluster is wanted.
type Options struct {
	Metas, Nodes int
	DiskSize     int64
	// FarNodes of the nodes, the last, are in site "far", behind a link of LinkRate such as "1gbit". The rest is in "near".
	FarNodes int
	LinkRate string
	// Settings are KEY=VALUE.
	Settings []string
}

// Cluster is a running cluster, whose daemons are children of this process.
type Cluster struct {
	Metas, Nodes []*Daemon
	Network      *Network
	// Logs is the directory of the daemons' logs, which is on none of their disks.
	Logs string
	// Work is a directory for the test's own files.
	Work string
	// Crashes has an error for each daemon that ended without being told to.
	Crashes chan error
	dir     string
}

// Start makes a cluster and waits until jobs can run. It works only within Sandboxed, whose end stops the cluster.
func Start(options Options) (*Cluster, error) {
	if os.Args[0] != insideName {
		return nil, errors.New("a cluster can be broken only in a sandbox")
	}
	c := &Cluster{
		dir: filepath.Join(scratch, "cluster"), Logs: filepath.Join(scratch, "logs"), Work: filepath.Join(scratch, "work"),
		Crashes: make(chan error, options.Metas+options.Nodes),
	}
	if err := errors.Join(os.Mkdir(c.Logs, 0o700), os.Mkdir(c.Work, 0o700), c.create(options)); err != nil {
		return nil, err
	}
	for i := range options.Metas {
		c.Metas = append(c.Metas, c.newDaemon("m"+strconv.Itoa(i+1)))
	}
	for i := range options.Nodes {
		node := c.newDaemon("n" + strconv.Itoa(i+1))
		c.Nodes = append(c.Nodes, node)
		if err := errors.Join(node.mountDisk(options.DiskSize), node.SetAddress("127.0.0.1")); err != nil {
			return nil, err
		}
	}
	if err := moveFar(c.Nodes[options.Nodes-options.FarNodes:], options.LinkRate); err != nil {
		return nil, err
	}
	// A connection that was opened before the marks were in place could not be cut.
	c.Network = &Network{daemons: c.Daemons(), cuts: map[Link]int{}}
	if err := c.Network.install(); err != nil {
		return nil, err
	}
	for _, d := range c.Daemons() {
		if err := errors.Join(d.fixPorts(), d.start()); err != nil {
			return nil, err
		}
	}
	return c, Await(c.Ready)
}

// create has gf up write the daemons' directories.
func (c *Cluster) create(options Options) error {
	up := []string{"up", "--dir", c.dir, "--slots", "4", "--nodes", strconv.Itoa(options.Nodes), "--metas", strconv.Itoa(options.Metas)}
	if options.FarNodes > 0 {
		up = append(up, "--sites", fmt.Sprintf("near=%d,far=%d", options.Nodes-options.FarNodes, options.FarNodes))
	}
	for _, setting := range options.Settings {
		up = append(up, "--set", setting)
	}
	_, err := c.GF(context.Background(), append(up, "--", "true")...)
	return err
}

// Daemons returns the metadata servers and then the nodes.
func (c *Cluster) Daemons() []*Daemon { return slices.Concat(c.Metas, c.Nodes) }

// Daemon returns the daemon of that name, or nil.
func (c *Cluster) Daemon(name string) *Daemon {
	for _, d := range c.Daemons() {
		if d.Name == name {
			return d
		}
	}
	return nil
}

// Profile returns the path of the admin's profile.
func (c *Cluster) Profile() string { return filepath.Join(c.dir, "profile.json") }

// CommandError is the failure of a gf command.
type CommandError struct {
	Args []string
	// Code is -1 if it was killed or never started.
	Code int
	Said string
}

func (e *CommandError) Error() string {
	return fmt.Sprintf("gf %s: exit code %d: %s", strings.Join(e.Args, " "), e.Code, e.Said)
}

// GF runs gf as an operator whom no cut affects, and returns its stdout.
func (c *Cluster) GF(ctx context.Context, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var stderr bytes.Buffer
	gf := exec.CommandContext(ctx, filepath.Join(scratch, "gf"), args...)
	gf.Dir, gf.Env, gf.Stderr = c.Work, append(os.Environ(), "GF_CONFIG="+c.Profile()), &stderr
	gf.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Gid: operatorGroup}}
	out, err := gf.Output()
	if err != nil {
		if gf.ProcessState.ExitCode() < 0 {
			stderr.WriteString(err.Error())
		}
		return out, &CommandError{Args: args, Code: gf.ProcessState.ExitCode(), Said: strings.TrimSpace(stderr.String())}
	}
	return out, nil
}

// Query returns what a gf command prints with --json.
func Query[T any](ctx context.Context, c *Cluster, args ...string) (value T, err error) {
	out, err := c.GF(ctx, append(args, "--json")...)
	if err == nil {
		err = json.Unmarshal(out, &value)
	}
	return value, err
}

// Ready fails unless every node is up and idle, and its present process has a session.
func (c *Cluster) Ready() error {
	nodes, err := Query[[]client.Node](context.Background(), c, "nodes")
	if err != nil {
		return err
	} else if len(nodes) != len(c.Nodes) {
		return fmt.Errorf("%d nodes are listed, not %d", len(nodes), len(c.Nodes))
	}
	for _, n := range nodes {
		if n.State != client.NodeUp || !n.Connected || n.SlotsUsed != 0 || n.PID != c.Daemon(n.Name).dir.PID() {
			return fmt.Errorf("node %s is not ready: %+v", n.Name, n)
		}
	}
	return nil
}

// Await tries check until it passes, and returns its last error if Patience runs out first.
func Await(check func() error) error { return AwaitFor(Patience, check) }

// AwaitFor is Await with a patience of the caller's.
func AwaitFor(patience time.Duration, check func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// KeepLogs copies the logs out of the sandbox, to a new directory whose name starts with prefix.
func (c *Cluster) KeepLogs(prefix string) (string, error) {
	kept, err := os.MkdirTemp("", prefix)
	if err != nil {
		return "", err
	}
	return kept, os.CopyFS(kept, os.DirFS(c.Logs))
}
