// Package gfd is the daemon's command line.
package gfd

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"gridfield/internal/cli"
	"gridfield/internal/daemon"
)

const usage = `Usage: gfd serve --dir DIR [--tethered]
       gfd sweep --dir DIR

gfd is Gridfield's daemon. "gf up" prepares each daemon's directory, and starts it.

  serve       run the metadata server or node that DIR holds, until SIGTERM
  --tethered  also stop at the end of stdin
  sweep       end the tasks that a node which died has left running
`

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	flags := flag.NewFlagSet("gfd", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	dir, tethered := flags.String("dir", "", ""), flags.Bool("tethered", false, "")
	if len(args) == 1 && (args[0] == "-h" || args[0] == "--help" || args[0] == "help") {
		fmt.Print(usage)
		return 0
	}
	var err error
	switch valid := len(args) > 0 && flags.Parse(args[1:]) == nil && flags.NArg() == 0 && *dir != ""; {
	case valid && args[0] == "serve":
		err = serve(*dir, *tethered)
	case valid && args[0] == "sweep":
		err = daemon.Sweep(*dir)
	default:
		fmt.Fprint(os.Stderr, usage)
		return 2
	}
	if err != nil {
		cli.Complain("gfd", err)
		return 1
	}
	return 0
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
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
