package gfd

import (
	"context"
	"flag"
	"os"

	"gridfield/internal/cli"
	"gridfield/internal/cluster"
	"gridfield/internal/slurm"
)

const hostHelp = `Usage: gfd host --dir DIR

Enrols, starts or stops the node in DIR, as stdin says. "gf up" and "gf down" run this through ssh or srun.
`

const lendHelp = `Usage: gfd lend

Lends the nodes of this Slurm job to the cluster that stdin names. It is the job that "gf grow" submits.
`

func hostCommand(flags *flag.FlagSet) func(string) error {
	dir := dirFlag(flags)
	return func(string) error {
		if *dir == "" {
			return cli.Usagef("host needs --dir")
		}
		return cluster.Steward(warned(), cluster.Dir(*dir), os.Stdin, os.Stdout)
	}
}

func lendCommand(*flag.FlagSet) func(string) error {
	return func(string) error {
		allocation, err := slurm.Current(os.Getenv)
		if err != nil {
			return err
		}
		return cluster.Lend(warned(), os.Stdin, allocation)
	}
}

// warned returns a context that the first signal ends. Later ones do not cut the tidying up short.
func warned() context.Context {
	ctx, warn := context.WithCancel(context.Background())
	signals := cli.Signals()
	go func() {
		<-signals
		warn()
	}()
	return ctx
}
