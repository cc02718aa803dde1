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
	"time"

	"golang.org/x/sys/unix"

	"gridfield/internal/backup"
	"gridfield/internal/cli"
	"gridfield/internal/cluster"
	"gridfield/internal/daemon"
	"gridfield/internal/names"
	"gridfield/internal/version"
)

const usage = `Usage: gfd serve --dir DIR [--tethered]
       gfd sweep --dir DIR
       gfd restore FILE [--dir DIR]
       gfd version [--json]

gfd is Gridfield's daemon. "gf up" prepares each daemon's directory, and starts it.

  serve       run the metadata server or node that DIR holds, until SIGTERM
  --tethered  also stop at the end of stdin
  sweep       end the tasks that a node which died has left running
  restore     go back to the metadata that "gf backup" saved in FILE; DIR is a cluster's
              directory or one metadata server's, by default the one that "gf up" would use
`

// Main runs the command, and returns its exit code.
func Main(args []string) int {
	if len(args) > 0 && args[0] == "version" {
		args = append([]string{"--version"}, args[1:]...)
	}
	if version.Answer(os.Stdout, "gfd", args) {
		return 0
	}
	flags := flag.NewFlagSet("gfd", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	dir, tethered := flags.String("dir", "", ""), flags.Bool("tethered", false, "")
	if len(args) == 1 && (args[0] == "-h" || args[0] == "--help" || args[0] == "help") {
		fmt.Print(usage)
		return 0
	}
	var err error
	switch words := parse(flags, args); {
	case len(words) == 1 && words[0] == "serve" && *dir != "":
		err = serve(*dir, *tethered)
	case len(words) == 1 && words[0] == "sweep" && *dir != "":
		err = daemon.Sweep(*dir)
	case len(words) == 2 && words[0] == "restore" && !*tethered && (*dir != "" || flags.NFlag() == 0):
		err = restore(words[1], *dir)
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

// parse takes flags before or after the operands. It returns those, or nil for a bad flag.
func parse(flags *flag.FlagSet, args []string) (words []string) {
	for ; flags.Parse(args) == nil; args = flags.Args()[1:] {
		if flags.NArg() == 0 {
			return words
		}
		words = append(words, flags.Arg(0))
	}
	return nil
}

func restore(name, given string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	header, records, err := backup.Read(file)
	if err != nil {
		return fmt.Errorf("%s: %w", names.Quote(name), err)
	}
	dir, _, err := cluster.Choose(given)
	if err != nil {
		return err
	}
	movedTo, err := cluster.Restore(context.Background(), dir, header, daemon.Founder(records))
	for _, old := range movedTo {
		fmt.Fprintln(os.Stderr, "The metadata that was there is now in", names.Quote(old))
	}
	if err == nil {
		fmt.Fprintf(os.Stderr, "%s has the metadata of %s; start it with: gf up\n", names.Quote(dir), time.Unix(0, header.TimeNanos).Format(time.DateTime))
	}
	return err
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
