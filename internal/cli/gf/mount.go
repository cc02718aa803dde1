package gf

import urfave "github.com/urfave/cli/v2"

// gfarmMount is Gfarm's name for gf mount.
const gfarmMount = "gfarm2fs"

func mountCommands() []*urfave.Command {
	return []*urfave.Command{
		{
			Name: "mount", Usage: "show the cluster's files in a local directory", ArgsUsage: "[PATH] DIR",
			Description: "It mounts PATH, or else /, on DIR, and returns once that can be used. A file's writes are published when it is closed.\n" +
				"The options are ro, allow_other, noexec, nonempty, subdir=PATH, fsname=NAME, uid=N, gid=N, debug,\n" +
				"attr_timeout=SECONDS and entry_timeout=SECONDS (default: 1).",
			Flags: flags(
				switchFlag("read-only", "refuse every change", "r"),
				switchFlag("allow-other", "let this machine's other accounts in, as far as modes allow; they act as you in the cluster"),
				&urfave.StringSliceFlag{Name: "o", Usage: "take `OPTION,...` as other mounts do"},
				switchFlag("foreground", "serve until it is unmounted or interrupted, and log to stderr", "f"),
				textFlag("log", "log to `FILE` (default: one under ~/.local/state/gridfield)"),
				&urfave.BoolFlag{Name: "spawned", Hidden: true},
			),
			Action: action(1, 2, mountCluster),
		},
		{
			Name: "umount", Aliases: []string{"unmount"}, Usage: "end a mount", ArgsUsage: "DIR",
			Flags: flags(switchFlag("lazy", "detach it now, even if it is in use, and end it when it no longer is", "l", "z")), Action: offline(1, 1, unmount),
		},
	}
}
