package gf

import (
	"os"

	urfave "github.com/urfave/cli/v2"

	"gridfield/internal/cli"
	"gridfield/internal/cli/acct"
)

func acctCommand() *urfave.Command {
	return &urfave.Command{
		Name: "acct", Usage: "sum up what the jobs that are over have used",
		Description: "A TIME is a duration ago such as 7d, 18:30, 2030-01-31 or '2030-01-31 18:30'. Days and months are summed in UTC.",
		Flags: flags(textFlag("by", "sum by the `LIST` of user, queue, job, day and month (default: user)"),
			textFlag("since", "count jobs that ended from `TIME` on"), textFlag("until", "count jobs that ended before `TIME`"),
			textFlag("user", "count only the jobs of `USER`"), textFlag("queue", "count only the jobs in `QUEUE`"),
			textFlag("job", "count only the job `ID`"), jsonFlag(), switchFlag("csv", "print CSV")),
		Action: action(0, 0, accounting),
	}
}

func accounting(c *call) error {
	if c.Bool("json") && c.Bool("csv") {
		return cli.Usagef("give only one of --json and --csv")
	}
	query, err := acct.ParseQuery(c.Ctx, c.Cluster, func(flag string) (string, bool) { return c.String(flag), c.IsSet(flag) })
	if err != nil {
		return err
	}
	accounts, table := c.Cluster.Accounting(c.Ctx, query), acct.NewTable(query.By)
	if c.Bool("csv") {
		return table.WriteCSV(os.Stdout, accounts)
	}
	list := newListing(c, table.Header(), table.Cells)
	return list.Close(list.AddEach(accounts))
}
