package gf

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/console"
)

func consoleCommand() *urfave.Command {
	return &urfave.Command{
		Name: "console", Category: "Cluster", Usage: "show the cluster, its files and its jobs in a browser",
		Description: "It prints a URL, and serves it on loopback until it is interrupted. Whoever has that URL acts as you.\n" +
			"From another machine, reach it with: ssh -L PORT:127.0.0.1:PORT HOST",
		Flags: flags(textFlag("port", "listen on `PORT` (default: any that is free)")), Action: action(0, 0, serveConsole),
	}
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, errors.New("want a number from 0 to 65535")
	}
	return int(port), nil
}

func serveConsole(c *call) error {
	port, err := parsed(c.Context, "port", parsePort)
	if err != nil {
		return err
	}
	server, err := console.Listen(c.Cluster, port)
	if err != nil {
		return err
	} else if _, err := fmt.Println(server.URL()); err != nil {
		return err
	}
	if cli.IsTerminal(os.Stderr) {
		fmt.Fprintf(os.Stderr, "Open that in a browser. Keep it to yourself: it acts as %s. Ctrl-C stops the console.\n", c.Cluster.User())
	}
	return server.Serve(c.Ctx)
}
