package gfd

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"gridfield/internal/cli"
	"gridfield/internal/daemon"
	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
)

func serveCommand(flags *flag.FlagSet) func(string) error {
	given, tethered := dirFlag(flags), flags.Bool("tethered", false, "")
	return func(string) error {
		dir, err := existingHome(*given, session.Meta, session.Node)
		if err != nil {
			return err
		}
		return serve(string(dir), *tethered)
	}
}

func checkCommand(flags *flag.FlagSet) func(string) error {
	given := dirFlag(flags)
	return func(string) error {
		dir, err := existingHome(*given, session.Meta, session.Node)
		if err != nil {
			return err
		} else if err := daemon.Check(string(dir)); err != nil {
			return err
		}
		_, err = fmt.Println(daemon.CheckPassed)
		return err
	}
}

func sweepCommand(flags *flag.FlagSet) func(string) error {
	given := dirFlag(flags)
	return func(string) error {
		dir, err := chooseHome(*given, session.Node)
		if err != nil {
			return err
		}
		return daemon.Sweep(string(dir))
	}
}

// existingHome returns the directory that was given, or else this machine's one daemon of those roles.
func existingHome(given string, roles ...session.Role) (found daemondir.Dir, err error) {
	var dir daemondir.Dir
	for _, role := range roles {
		if dir, err = chooseHome(given, role); err != nil {
			return "", err
		} else if _, err := dir.Config(); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if found != "" && found != dir {
			return "", cli.Usagef("this machine has two daemons; choose with --dir %s or --dir %s", names.Quote(found), names.Quote(dir))
		}
		found = dir
	}
	if found == "" {
		return "", fmt.Errorf("there is no daemon in %s; make one with: gfd init, or gfd join TOKEN", names.Quote(dir))
	}
	return found, nil
}

func serve(dir string, tethered bool) error {
	closeInherited()
	// A signal that is handled here is back to its default in a task. One that was ignored would stay so.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if tethered {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	return daemon.Serve(ctx, dir)
}

// closeInherited keeps the daemon and its tasks from holding open whatever the shell that started it had.
func closeInherited() {
	lock, port := daemon.Heirlooms()
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && fd != lock && fd != port && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
