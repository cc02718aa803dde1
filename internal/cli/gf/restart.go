package gf

import (
	"fmt"
	"os"
	"sync"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
)

// waitsPeriod keeps a busy node, whose tasks end one after another, from filling the screen.
const waitsPeriod = time.Second

func restartCommand() *urfave.Command {
	return &urfave.Command{
		Name: "restart", Category: "Cluster", Usage: "have daemons run the gfd that is now on their disks, losing no job", ArgsUsage: "[NAME...]",
		Description: "The metadata servers go first, one at a time. Each node then takes no new tasks, and restarts when its own have ended.\n" +
			"After Ctrl-C, the nodes that were waiting take tasks again.",
		Flags:  flags(textFlag("at-once", "restart `N` nodes at a time (default: a tenth of them)")),
		Action: action(0, anyNumber, restart),
	}
}

func restart(c *call) error {
	atOnce, err := parsed(c.Context, "at-once", positive)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	// Each daemon's wait is told once it has lasted, as it stands by then.
	waits := map[string]string{}
	return c.Cluster.Restart(c.Ctx, client.RestartOptions{Names: c.Args().Slice(), AtOnce: atOnce, Progress: func(news client.Restarting) {
		mu.Lock()
		defer mu.Unlock()
		_, due := waits[news.Name]
		switch waits[news.Name] = news.WaitsFor; {
		case news.Down:
			fmt.Fprintf(os.Stderr, "%s is down, and is passed over\n", news.Name)
		case news.WaitsFor == "":
			fmt.Printf("%s is back\n", news.Name)
		case !due:
			time.AfterFunc(waitsPeriod, func() {
				mu.Lock()
				defer mu.Unlock()
				if waitsFor := waits[news.Name]; waitsFor != "" {
					fmt.Fprintf(os.Stderr, "%s: waiting for %s\n", news.Name, waitsFor)
				}
				delete(waits, news.Name)
			})
		}
	}})
}
