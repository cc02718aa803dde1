package gf

import (
	"fmt"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
)

func doctorCommand() *urfave.Command {
	return &urfave.Command{
		Name: "doctor", Category: "Cluster", Usage: "say what is wrong with the cluster, and what to do", Flags: []urfave.Flag{jsonFlag()}, Action: offline(0, 0, doctor),
		Description: "Checks the profile, every daemon, the ports between them, clocks, certificates, disks, versions and replicas.\n" +
			"Exits 1 if anything is wrong.",
	}
}

func doctor(c *urfave.Context) error {
	found, err := client.Diagnose(c.Context)
	if err != nil {
		return err
	}
	var text strings.Builder
	for _, p := range found.Problems {
		fmt.Fprintf(&text, "%s: %s\n  to do: %s\n", p.Kind, p.What, p.Advice)
	}
	switch {
	case c.Bool("json"):
		err = printJSON(found)
	case len(found.Problems) == 0:
		_, err = fmt.Printf("Nothing is wrong with the %d daemons.\n", len(found.Daemons))
	default:
		_, err = fmt.Print(text.String())
	}
	if err == nil && len(found.Problems) > 0 {
		return cli.ExitCode(1)
	}
	return err
}
