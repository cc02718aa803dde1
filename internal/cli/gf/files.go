package gf

import (
	"slices"

	urfave "github.com/urfave/cli/v2"
)

func fileCommands() []*urfave.Command {
	commands := slices.Concat(transferCommands(), listingCommands(), editingCommands(), mountCommands())
	for _, command := range commands {
		command.Category = "Files"
	}
	return commands
}

func transferCommands() []*urfave.Command {
	only := textFlag("I", "only the fragments in `LIST`, such as 0,3,5-8, as tasks see them")
	tree := flags(
		switchFlag("recursive", "copy directories, with the links in them", "r", "R"),
		switchFlag("update", "skip a file whose destination has the same bytes", "u"),
		switchFlag("preserve", "keep the files' times", "p"), switchFlag("json", "print what was done, as JSON"))
	return []*urfave.Command{
		{
			Name: "put", Usage: "store local files, trees, or stdin (-), in the cluster", ArgsUsage: "SRC... DST",
			Description: "DST is a directory if it is one already, or ends with a slash. Missing parents are made.\n" +
				"The extension says what a record is: .log .txt .jsonl .ndjson are lines, .csv .tsv csv, .fa .fasta .fna fasta,\n" +
				".fq .fastq fastq. Other files stay whole, unless a cut is asked for, which is then by lines.",
			Flags: append(flags(
				textFlag("n", "cut into at most `N` fragments of about equal size"),
				textFlag("fragment-size", "cut into fragments of `SIZE` (default: 64M)"),
				textFlag("like", "cut into the same records per fragment as `PATH`, on the same nodes"),
				textFlag("split", "cut by `MODE`: lines, csv, csv:SEP, fasta, fastq, fixed:BYTES, start:TEXT or none"),
				textFlag("header", "start every fragment with the first `N` records (default: 1 for csv, else 0)"),
				switchFlag("decompress", "store the content of gzip and zstd files"),
				textFlag("copies", "keep `N` replicas (default: the path's rule; see gf rep)"),
				textFlag("on", "keep them on `NODE,...`"),
			), tree...),
			Action: action(2, anyNumber, put),
		},
		{
			Name: "get", Usage: "copy cluster files and trees to this machine", ArgsUsage: "SRC... [DST]",
			Description: "DST is a file, a directory, or - for stdout. Without it, the one SRC goes to the current directory.",
			Flags:       append(flags(only), tree...), Action: action(1, anyNumber, get),
		},
		{
			Name: "cat", Usage: "print files", ArgsUsage: "PATH...",
			Flags:  flags(only, textFlag("offset", "start at byte `N`, counting from 0"), textFlag("length", "print at most `SIZE` bytes")),
			Action: action(1, anyNumber, cat),
		},
	}
}

func listingCommands() []*urfave.Command {
	human := switchFlag("human", "show sizes such as 1.5GiB", "h")
	return []*urfave.Command{
		{
			Name: "ls", Usage: "list directories and files", ArgsUsage: "[PATH...]",
			Flags: flags(
				switchFlag("l", "show mode, fragments, owner, group, size and time"), switchFlag("a", "show names that start with a dot", "A"),
				switchFlag("d", "show directories, not what they hold"), switchFlag("R", "show all beneath directories"), human,
				switchFlag("t", "newest first"), switchFlag("S", "largest first"), switchFlag("r", "in reverse order"),
				switchFlag("F", "mark directories with / and links with @"), switchFlag("1", "one name per line, as always"), jsonFlag()),
			Action: action(0, anyNumber, ls),
		},
		{
			Name: "stat", Usage: "describe files", ArgsUsage: "PATH...",
			Flags: flags(switchFlag("dereference", "follow a symbolic link", "L"), jsonFlag()), Action: action(1, anyNumber, stat),
		},
		{
			Name: "where", Usage: "list files' fragments, and the nodes that hold them", ArgsUsage: "PATH...",
			Flags: flags(jsonFlag()), Action: action(1, anyNumber, where),
		},
		{
			Name: "find", Usage: "list what is beneath paths and passes every test", ArgsUsage: "[PATH...]",
			Description: "Tests can be written as for Unix find: gf find /logs -name '*.log' -size +1G",
			Flags:       append(findFlags(), switchFlag("print0", "end each path with NUL, and quote none"), switchFlag("print", "as always"), jsonFlag()),
			Action:      action(0, anyNumber, find),
		},
		{
			Name: "du", Usage: "sum the sizes in trees, in KiB, counting one copy of each byte", ArgsUsage: "[PATH...]",
			Flags: flags(
				switchFlag("summarize", "show only each PATH's total", "s"), switchFlag("all", "show files too", "a"), human,
				switchFlag("bytes", "show bytes", "b"), switchFlag("k", "show KiB, as always"), switchFlag("total", "end with the total of all", "c"),
				&urfave.StringFlag{Name: "max-depth", Aliases: []string{"d"}, Usage: "show only `N` levels"}, jsonFlag()),
			Action: action(0, anyNumber, du),
		},
		{Name: "df", Usage: "show the nodes' space, in KiB", Flags: flags(human, jsonFlag()), Action: action(0, anyNumber, df)},
	}
}

func editingCommands() []*urfave.Command {
	recursive := switchFlag("recursive", "change all beneath directories too", "R")
	keep, force := switchFlag("no-clobber", "leave a destination that exists", "n"), switchFlag("force", "replace it, as always", "f")
	return []*urfave.Command{
		{
			Name: "mkdir", Usage: "make directories", ArgsUsage: "PATH...",
			Flags: flags(switchFlag("parents", "make missing parents, and accept a directory that exists", "p"),
				&urfave.StringFlag{Name: "mode", Aliases: []string{"m"}, Usage: "give them `MODE` (default: 755)"}),
			Action: action(1, anyNumber, mkdir),
		},
		{Name: "rmdir", Usage: "remove empty directories", ArgsUsage: "PATH...", Action: action(1, anyNumber, rmdir)},
		{
			Name: "rm", Usage: "remove files and trees", ArgsUsage: "PATH...",
			Flags: flags(switchFlag("recursive", "remove directories and all beneath them", "r", "R"),
				switchFlag("dir", "remove empty directories", "d"), switchFlag("force", "ignore what does not exist", "f")),
			Action: action(0, anyNumber, rm),
		},
		{Name: "mv", Usage: "rename or move", ArgsUsage: "SRC... DST", Flags: flags(keep, force), Action: action(2, anyNumber, mv)},
		{
			Name: "cp", Usage: "copy within the cluster, moving no bytes", ArgsUsage: "SRC... DST",
			Flags: flags(switchFlag("recursive", "copy directories, with the links in them", "r", "R"), keep, force,
				switchFlag("preserve", "keep the files' times and extended attributes", "p"), switchFlag("archive", "the same as -r -p", "a")),
			Action: action(2, anyNumber, cp),
		},
		{
			Name: "ln", Usage: "make links", ArgsUsage: "TARGET... NAME",
			Flags: flags(switchFlag("symbolic", "make symbolic links", "s"), switchFlag("force", "replace what has that name", "f"),
				switchFlag("no-dereference", "take a NAME that is a link to a directory for a plain name", "n")),
			Action: action(2, anyNumber, ln),
		},
		{
			Name: "chmod", Usage: "change modes", ArgsUsage: "MODE PATH...", Description: "MODE is octal, or such as u+x,go-w.",
			Flags: flags(recursive), Action: action(2, anyNumber, chmod),
		},
		{
			Name: "chown", Usage: "change owners and groups", ArgsUsage: "[USER][:GROUP] PATH...",
			Flags: flags(recursive, switchFlag("no-dereference", "change a symbolic link itself", "h")), Action: action(2, anyNumber, chown),
		},
		{
			Name: "xattr", Usage: "show or change extended attributes", ArgsUsage: "[list PATH | get PATH NAME | set PATH NAME VALUE | rm PATH NAME]",
			Description: "A VALUE of - is read from stdin. The forms of macOS work too: PATH, -l PATH, -p NAME PATH, -w NAME VALUE PATH, -d NAME PATH.",
			Flags:       flags(switchFlag("l", "list values too"), switchFlag("p", "print one"), switchFlag("w", "write one"), switchFlag("d", "delete one"), jsonFlag()),
			Action:      action(1, anyNumber, xattr),
		},
	}
}
