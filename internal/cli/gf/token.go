package gf

import (
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
)

func tokenCommand() *urfave.Command {
	return &urfave.Command{
		Name: "token", Category: "Cluster", Usage: "print a token with which machines join the cluster",
		Description: "On each machine, run: gfd join TOKEN, and then: gfd serve\n" +
			"To keep it out of process lists: gf token | ssh HOST gfd join -\n" +
			"Any number of machines can use it until it expires. Keep it secret: one made with --meta leads to the cluster's keys.",
		Flags:  flags(switchFlag("meta", "for further metadata servers, not for nodes"), textFlag("ttl", "let it last for `DURATION`, up to 30 days (default: 1h)")),
		Action: action(0, 0, token),
	}
}

func token(c *call) error {
	life, err := parsed(c.Context, "ttl", cli.ParseDuration)
	if err != nil {
		return err
	}
	text, err := c.Cluster.Token(c.Ctx, client.TokenOptions{Meta: c.Bool("meta"), TTL: life})
	if err == nil {
		_, err = fmt.Println(text)
	}
	return err
}
