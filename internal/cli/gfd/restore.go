package gfd

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"gridfield/internal/backup"
	"gridfield/internal/cluster"
	"gridfield/internal/daemon"
	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
)

func restoreCommand(flags *flag.FlagSet) func(string) error {
	given, settings := dirFlag(flags), addressFlags(flags)
	return func(name string) error {
		return explain(context.Background(), restore(name, *given, *settings))
	}
}

func restore(name, given string, settings daemondir.Settings) error {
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
	next := "gf up"
	if cluster.IsPermanent(header) {
		var home daemondir.Dir
		home, err = chooseHome(given, session.Meta)
		dir, next = cluster.Dir(home), "gfd serve --dir "+cluster.ShellWord(string(home))
	}
	if err != nil {
		return err
	}
	movedTo, err := cluster.Restore(context.Background(), dir, header, settings, daemon.Founder(records))
	for _, old := range movedTo {
		fmt.Fprintln(os.Stderr, "The metadata that was there is now in", names.Quote(old))
	}
	if err == nil {
		fmt.Fprintf(os.Stderr, "%s has the metadata of %s; start it with: %s\n", names.Quote(dir), time.Unix(0, header.TimeNanos).Format(time.DateTime), next)
	}
	return err
}
