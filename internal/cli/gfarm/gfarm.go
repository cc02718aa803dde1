// Package gfarm is Gfarm's commands, as front ends on the client library.
package gfarm

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

const anyNumber = -1

// command describes one of Gfarm's commands.
type command struct {
	name string
	// flags is as getopt takes it: a colon follows a letter that has a value.
	flags, usage string
	// least and most bound the number of operands.
	least, most int
	run         func(*call) error
	// bare commands do not start an error with their name.
	bare bool
	// tidy commands have something to undo after a signal. The others just die of it.
	tidy bool
	// failure is the exit code of an error, if that is not 1.
	failure int
	// main, if set, is the whole of a command that does not follow Gfarm's manners.
	main func(args []string) int
}

func commands() []command {
	const (
		repFlags = "D:H:N:S:h:j:mnqvx"
		repUsage = "[-N COUNT] [-S DOMAIN] [-h HOSTFILE] [-D DOMAIN] [-H HOSTFILE] [-j N] PATH..."
	)
	return []command{
		{name: "gfls", flags: "1ACFRSTadhilrt", usage: "[-1ACFRSTadhilrt] [PATH...]", most: anyNumber, run: ls, bare: true},
		{name: "gfstat", flags: "cl", usage: "[-cl] PATH...", least: 1, most: anyNumber, run: stat, bare: true},
		{name: "gfmkdir", flags: "p", usage: "[-p] DIR...", least: 1, most: anyNumber, run: mkdir},
		{name: "gfrmdir", usage: "DIR...", least: 1, most: anyNumber, run: rmdir},
		{
			name: "gfrm", flags: "D:H:N:Rfh:nr", usage: "[-fnr] [-h HOST | -H HOSTFILE] [-D DOMAIN] [-N COUNT] PATH...",
			least: 1, most: anyNumber, run: rm, bare: true,
		},
		{name: "gfmv", flags: "f", usage: "[-f] SRC... DST", least: 2, most: anyNumber, run: mv},
		{name: "gfln", flags: "s", usage: "[-s] TARGET... NAME", least: 2, most: anyNumber, run: ln},
		{name: "gfchmod", flags: "Rh", usage: "[-Rh] MODE PATH...", least: 2, most: anyNumber, run: chmod},
		{name: "gfchown", flags: "Rh", usage: "[-Rh] [USER][:GROUP] PATH...", least: 2, most: anyNumber, run: chown},
		{name: "gfreg", flags: "fh:", usage: "[-f] [-h HOST] SRC DST", least: 2, most: 2, run: reg, bare: true},
		{
			name: "gfexport", flags: "I:a:gh:o:s:", usage: "[-h HOST] [-I INDEX | [-o OFFSET] [-s SIZE]] FILE...",
			least: 1, most: anyNumber, run: export,
		},
		{name: "gfpcopy", flags: "BX:fj:pq", usage: "[-Bfpq] [-j N] [-X REGEXP] SRC DIR", least: 2, most: 2, run: pcopy, tidy: true},
		{name: "gfwhere", flags: "I:Rlrs", usage: "[-lrs] [-I INDEX] PATH...", least: 1, most: anyNumber, run: where, bare: true},
		{name: "gfrep", flags: repFlags + "I:", usage: "[-mnqvx] [-I INDEX] " + repUsage, least: 1, most: anyNumber, run: rep, bare: true},
		{name: "gfprep", flags: repFlags + "B", usage: "[-Bmnqvx] " + repUsage, least: 1, most: anyNumber, run: prep, bare: true},
		{
			name: "gfncopy", flags: "S:crs:t:w", usage: "[-c] PATH, or {-s COUNT | -S SITE:COUNT,... | -r | -w [-t SECONDS]} PATH...",
			least: 1, most: anyNumber, run: ncopy,
		},
		{name: "gfdf", flags: "HSahnr", usage: "[-HSahnr]", run: df},
		{name: "gfhost", flags: "MUl", usage: "[-M | -l [-U]] [HOST...]", most: anyNumber, run: host},
		{name: "gfsched", flags: "I:LN:Uf:ln:w", usage: "[-lw] [-n COUNT | -N COUNT] [-f FILE], or [-I INDEX] FILE", most: 1, run: sched},
		{name: "gfcksum", flags: "ch:rt", usage: "[-crt] [-h HOST] PATH...", least: 1, most: anyNumber, run: cksum, bare: true},
		{name: "gfxattr", flags: "f:glrs", usage: "-s|-g [-f FILE] PATH NAME, -r PATH NAME, or -l PATH", least: 1, most: 2, run: xattr, bare: true},
		{name: "gfrcmd", main: rcmd},
		{name: "gfwhoami", run: whoami},
		{name: "gfimport_text", flags: "H:N:o:", usage: "[-N COUNT | -H HOSTFILE] -o DST [SRC]", most: 1, run: importText},
		{name: "gfimport_fixed", flags: "H:N:l:o:", usage: "[-l BYTES] [-N COUNT | -H HOSTFILE] -o DST [SRC]", most: 1, run: importFixed},
		{name: "gfps", flags: "al", usage: "[-al] [ID...]", most: anyNumber, run: ps},
		{
			name: "gfgrep", flags: "EFGHLPace:f:hilm:no:qsvwx", usage: "[-EFGHLPachilnqsvwx] [-m COUNT] [-o DST] {PATTERN | -e PATTERN | -f FILE} PATH...",
			least: 1, most: anyNumber, run: grep, tidy: true, failure: grepTrouble,
		},
		{name: "gfwc", flags: "clw", usage: "[-clw] PATH...", least: 1, most: anyNumber, run: wc, tidy: true},
	}
}

// Names returns the names of the commands.
func Names() []string {
	all := []string{mpirunName}
	for _, c := range commands() {
		all = append(all, c.name)
	}
	return all
}

// Main runs the command of that name, and returns its exit code.
func Main(name string, args []string) int {
	if name == mpirunName {
		return mpirun(args)
	}
	all := commands()
	i := slices.IndexFunc(all, func(c command) bool { return c.name == name })
	if i < 0 {
		cli.Complain(names.Quote(name), errors.New("not one of Gfarm's commands"))
		return 1
	} else if all[i].main != nil {
		return all[i].main(args)
	}
	c := &call{command: all[i], out: bufio.NewWriterSize(os.Stdout, 64<<10)}
	c.Errands = cli.Errands{Ctx: context.Background(), Report: c.report, Output: func() error {
		_, err := c.out.Write(nil)
		return err
	}}
	if c.tidy {
		c.Ctx = cli.Interruptible()
	}
	err := c.start(args)
	// After a signal, a job's printer may still be stuck in a write.
	if err = cmp.Or(c.Ctx.Err(), err); c.Ctx.Err() == nil {
		err = cmp.Or(c.out.Flush(), err)
	}
	if interrupt, ok := cli.Interruption(c.Ctx, err); ok {
		return interrupt.Exit()
	}
	if code, ok := errors.AsType[cli.ExitCode](err); ok {
		return int(code)
	}
	if _, ok := errors.AsType[cli.UsageError](err); ok {
		c.bare, err = false, fmt.Errorf("%w; see: %s --help", err, name)
	}
	if c.hush = nil; err != nil {
		c.report(err)
	}
	if c.failed {
		return cmp.Or(c.failure, 1)
	}
	return 0
}

func (c *call) start(args []string) (err error) {
	switch c.options, err = getopt(c.flags, args); {
	case errors.Is(err, errHelp):
		c.printf("Usage: %s %s\n", c.name, c.usage)
		return nil
	case err != nil:
		return err
	case len(c.operands) < c.least:
		return cli.Usagef("an operand is missing")
	case c.most != anyNumber && len(c.operands) > c.most:
		return oneTooMany(c.operands[c.most])
	}
	if c.Cluster, err = client.New(); err != nil {
		return err
	}
	return c.run(c)
}
