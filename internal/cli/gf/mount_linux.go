package gf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/daemonlog"
	"gridfield/internal/mount"
	"gridfield/internal/names"
	"gridfield/internal/session"
)

// A server in the background writes to this descriptor mountReady, or else why it failed.
const (
	mountReport = 3
	mountReady  = "\x00"
)

func mountCluster(c *call) error {
	options := mount.DefaultOptions()
	for _, list := range c.StringSlice("o") {
		if err := options.Set(list); err != nil {
			return cli.Usagef("-o %w", err)
		}
	}
	options.ReadOnly, options.AllowOther = options.ReadOnly || c.Bool("read-only"), options.AllowOther || c.Bool("allow-other")
	if c.NArg() == 2 {
		options.Root = c.Args().First()
	}
	point, err := mount.Resolve(c.Args().Get(c.NArg() - 1))
	switch {
	case err != nil:
		return err
	case c.Bool("spawned"):
		syscall.CloseOnExec(mountReport)
		report := os.NewFile(mountReport, "report")
		err := c.serveMount(point, options, func() { fmt.Fprint(report, mountReady); report.Close() })
		if err != nil {
			fmt.Fprint(report, cli.Explain(err))
		}
		return err
	case c.Bool("foreground") && c.IsSet("log"):
		return cli.Usagef("--foreground logs to stderr, so it does not go with --log")
	case c.Bool("foreground"):
		return c.serveMount(point, options, func() {})
	default:
		return c.spawnMount(point, options)
	}
}

func (c *call) serveMount(point mount.Point, options mount.Options, ready func()) error {
	defer c.Cluster.Close()
	daemonlog.Start(c.String("log"), slog.LevelInfo, false)
	return mount.Serve(c.Ctx, c.Cluster, point, options, func() {
		slog.Info("mounted", "dir", point, "path", options.Root, "user", c.Cluster.User(), "pid", os.Getpid())
		ready()
	})
}

// spawnMount runs the command again in a session of its own, from the root directory, so that it keeps no other busy.
func (c *call) spawnMount(point mount.Point, options mount.Options) error {
	log, err := openMountLog(c.String("log"), point)
	if err != nil {
		return fmt.Errorf("%w; name another log with --log", err)
	}
	defer log.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server := exec.Command(self)
	server.Args = []string{name, "mount", "--spawned", "--log", log.Name()}
	for _, flag := range []string{"read-only", "allow-other"} {
		if c.Bool(flag) {
			server.Args = append(server.Args, "--"+flag)
		}
	}
	for _, list := range c.StringSlice("o") {
		server.Args = append(server.Args, "-o", list)
	}
	server.Args = append(server.Args, "--", options.Root, string(point))
	if profile := os.Getenv(session.ProfileVariable); profile != "" {
		if profile, err = filepath.Abs(profile); err != nil {
			return err
		}
		server.Env = append(os.Environ(), session.ProfileVariable+"="+profile)
	}
	server.Dir, server.Stdout, server.Stderr, server.SysProcAttr = "/", log, log, &syscall.SysProcAttr{Setsid: true}
	if err := c.awaitMount(server, log.Name()); err != nil {
		return err
	}
	others := ""
	if os.Geteuid() == 0 && !options.AllowOther {
		others = " for root alone (see --allow-other)"
	}
	fmt.Fprintf(os.Stderr, "mounted %s on %s%s; its log is %s\n", names.Quote(options.Root), names.Quote(point), others, names.Quote(log.Name()))
	return nil
}

func (c *call) awaitMount(server *exec.Cmd, log string) error {
	reports, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reports.Close()
	server.ExtraFiles = []*os.File{report}
	if err := cmp.Or(server.Start(), report.Close()); err != nil {
		return err
	}
	defer context.AfterFunc(c.Ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })()
	switch said, err := io.ReadAll(reports); {
	case err != nil || c.Ctx.Err() != nil:
		return cmp.Or(c.Ctx.Err(), err)
	case string(said) == mountReady:
		return nil
	case len(said) == 0:
		return fmt.Errorf("the mount's server ended: %w; see %s", server.Wait(), names.Quote(log))
	default:
		return errors.New(string(said))
	}
}

func openMountLog(file string, point mount.Point) (*os.File, error) {
	if file == "" {
		home, err := os.UserHomeDir()
		state := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(state) {
			state = filepath.Join(home, ".local", "state")
		} else {
			err = nil
		}
		dir := filepath.Join(state, "gridfield")
		if err != nil {
			return nil, err
		} else if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		// Machines may share a home.
		host, _ := os.Hostname()
		file = filepath.Join(dir, fmt.Sprintf("mount-%.40s-%08x.log", filepath.Base(string(point)), crc32.ChecksumIEEE([]byte(host+string(point)))))
	}
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	return os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func unmount(c *urfave.Context) error {
	point, err := mount.Resolve(c.Args().First())
	if err != nil {
		return err
	}
	return point.Unmount(c.Bool("lazy"))
}
