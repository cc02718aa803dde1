package gfd

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"gridfield/internal/address"
	"gridfield/internal/cli"
	"gridfield/internal/cluster"
	"gridfield/internal/daemon"
	"gridfield/internal/daemondir"
	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/meta/state"
)

func chooseHome(given string, role session.Role) (daemondir.Dir, error) {
	if given == "" {
		return cluster.DefaultHome(role)
	}
	given, err := filepath.Abs(given)
	return daemondir.Dir(given), err
}

func addressFlags(flags *flag.FlagSet) *daemondir.Settings {
	var settings daemondir.Settings
	textFlag(flags, "listen", &settings.Listen)
	textFlag(flags, "advertise", &settings.Advertise)
	return &settings
}

// explain names a bad setting by its flag, and an interrupted command's error by its signal.
func explain(ctx context.Context, err error) error {
	if bad, ok := errors.AsType[*daemondir.BadSetting](err); ok {
		return cli.Usagef("--%s: %w", cmp.Or(map[string]string{"disks": "disk"}[bad.Key], bad.Key), bad.Cause)
	}
	return cmp.Or(context.Cause(ctx), err)
}

func announce(kind string, made cluster.Daemon, dir daemondir.Dir) {
	if made.Address.Host == "" {
		fmt.Fprintf(os.Stderr, "%s %s has rejoined, with the data in %s.\n", kind, made.Name, names.Quote(dir))
	} else {
		fmt.Fprintf(os.Stderr, "%s %s is ready in %s, at %s.\n", kind, made.Name, names.Quote(dir), made.Address.Host)
	}
	if made.Listen.Port != 0 {
		fmt.Fprintf(os.Stderr, "A firewall must let in TCP port %d, and TCP and UDP port %d.\n", made.Listen.Port, made.Listen.Gossip().Port)
	}
	fmt.Fprintln(os.Stderr, "Start it with: gfd serve --dir", cluster.ShellWord(string(dir)))
}

func initCommand(flags *flag.FlagSet) func(string) error {
	given, settings, profile := dirFlag(flags), addressFlags(flags), textFlag(flags, "profile", new(string))
	return func(string) error {
		dir, err := chooseHome(*given, session.Meta)
		if err != nil {
			return err
		}
		usual, err := session.DefaultProfilePath()
		if err != nil && *profile == "" {
			return err
		}
		path, err := filepath.Abs(cmp.Or(*profile, usual))
		if err != nil {
			return err
		}
		ctx := cli.Interruptible()
		made, err := cluster.Init(ctx, dir, *settings, path)
		if err != nil {
			return explain(ctx, err)
		}
		if !address.IsOwn(ctx, made.Address.String()) {
			fmt.Fprintf(os.Stderr, "Warning: %s is not an address of this machine, so something must forward it here.\n", made.Address.Host)
		}
		announce("Metadata server", made, dir)
		if path == cmp.Or(os.Getenv(session.ProfileVariable), usual) {
			fmt.Fprintln(os.Stderr, "The admin's profile is", names.Quote(path))
		} else {
			fmt.Fprintf(os.Stderr, "To use the admin's profile, run: export %s=%s\n", session.ProfileVariable, cluster.ShellWord(path))
		}
		fmt.Fprintln(os.Stderr, "Then, to add nodes, run: gf token")
		return nil
	}
}

func joinCommand(flags *flag.FlagSet) func(string) error {
	given, settings, name := dirFlag(flags), addressFlags(flags), textFlag(flags, "name", new(string))
	textFlag(flags, "site", &settings.Site)
	flags.Func("slots", "", func(text string) (err error) {
		settings.Slots, err = cli.ParseCount(text, 1)
		return err
	})
	flags.TextVar(&settings.Memory, "mem", settings.Memory, "")
	flags.Func("disk", "", func(text string) error {
		if text == "" {
			return errors.New("it is empty")
		}
		disk, err := filepath.Abs(text)
		settings.Disks = append(settings.Disks, disk)
		return err
	})
	return func(text string) error {
		// The leader starts to look for a new metadata server at once, and finds only the token there. That is no news.
		slog.SetDefault(slog.New(slog.DiscardHandler))
		token, err := readToken(text)
		if err != nil {
			return err
		}
		kind := "Node"
		if token.Role() == session.Meta {
			if kind = "Metadata server"; settings.Site != "" || settings.Slots != 0 || settings.Memory != 0 || settings.Disks != nil {
				return cli.Usagef("this token is for a metadata server, which takes no --site, --slots, --mem or --disk")
			}
		}
		dir, err := chooseHome(*given, token.Role())
		if err != nil {
			return err
		}
		ctx := cli.Interruptible()
		var made cluster.Daemon
		err = daemon.WithDisks(string(dir), settings.Disks, func() (err error) {
			made, err = cluster.Join(ctx, dir, cluster.Application{Token: token, Settings: *settings, Name: *name, Format: state.Format})
			return err
		})
		if err != nil {
			return explain(ctx, err)
		}
		announce(kind, made, dir)
		return nil
	}
}

func readToken(text string) (session.Token, error) {
	if text == "-" {
		if cli.InForeground(os.Stdin) {
			fmt.Fprintln(os.Stderr, "Paste the token, and then press Enter and Ctrl-D.")
		}
		read, err := io.ReadAll(io.LimitReader(os.Stdin, session.MaxTokenSize+1))
		if err != nil {
			return session.Token{}, err
		}
		text = string(read)
	}
	return session.ParseToken(text)
}

func profileCommand(flags *flag.FlagSet) func(string) error {
	given := dirFlag(flags)
	return func(file string) error {
		dir, err := existingHome(*given, session.Meta)
		if err != nil {
			return err
		}
		return cluster.WriteOwnerProfile(dir, file)
	}
}
