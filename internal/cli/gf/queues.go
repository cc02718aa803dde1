package gf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

// lifted is the value that takes a limit away.
const lifted = "none"

func queueCommands() []*urfave.Command {
	return []*urfave.Command{
		{
			Name: "queue", Category: jobsCategory, Usage: "list, set or remove queues", ArgsUsage: "[list | set NAME | rm NAME]",
			Description: "set makes the queue if need be, and changes only what is given. The value none lifts a limit.\n" +
				"A queue that lists no users and no groups is open to everyone.",
			Flags: flags(textFlag("users", "admit the users in `LIST`"), textFlag("groups", "admit the groups in `LIST`"),
				textFlag("priority", "start its jobs before those of queues with a lower `NUMBER`"),
				textFlag("slots", "let its jobs use `N` slots at once"), textFlag("user-slots", "let each user's jobs use `N` slots at once"),
				textFlag("time", "limit each task to `DURATION`"),
				&urfave.StringSliceFlag{Name: "window", Usage: "start tasks only within `WINDOW`, such as 'mon-fri 18:00-08:00'"},
				textFlag("zone", "read the windows in the IANA time zone `NAME` (default: this machine's)"),
				switchFlag("paused", "start no tasks, until --paused=false"), jsonFlag()),
			Action: action(0, 2, queue),
		},
		{
			Name: "resource", Category: jobsCategory, Usage: "list, set or remove counted resources, such as licences",
			ArgsUsage: "[list | set NAME COUNT | rm NAME]", Flags: flags(jsonFlag()), Action: action(0, 3, resource),
		},
	}
}

func queue(c *call) error {
	switch verb := c.Args().First(); {
	case verb == "set" && c.NArg() == 2:
		return setQueue(c, c.Args().Get(1))
	case slices.ContainsFunc(c.LocalFlagNames(), func(flag string) bool { return flag != "json" }):
		return cli.Usagef("change a queue with: queue set NAME [flags]")
	case verb == "rm" && c.NArg() == 2:
		return c.Cluster.RemoveQueue(c.Ctx, c.Args().Get(1))
	case !c.lists():
		return cli.Usagef("queue takes %s", c.Command.ArgsUsage)
	}
	queues, _, err := c.Cluster.Queues(c.Ctx)
	list := newListing(c, []string{"NAME", "STATE", "PRIORITY", "USED", "SLOTS", "USER-SLOTS", "TIME", "ACCESS", "WINDOWS"}, queueCells)
	for _, q := range queues {
		err = cmp.Or(err, list.Add(queueRowOf(q)))
	}
	return list.Close(err)
}

// queueRow has zero for no limit.
type queueRow struct {
	Name      string   `json:"name"`
	Users     []string `json:"users"`
	Groups    []string `json:"groups"`
	Allowed   bool     `json:"allowed"`
	Priority  int      `json:"priority"`
	Slots     int      `json:"slots"`
	UserSlots int      `json:"user_slots"`
	SlotsUsed int      `json:"slots_used"`
	TimeLimit float64  `json:"time_limit_seconds"`
	Windows   []string `json:"windows"`
	Zone      string   `json:"zone"`
	Paused    bool     `json:"paused"`
}

func queueRowOf(q client.Queue) queueRow {
	row := queueRow{
		Name: q.Name, Users: append([]string{}, q.Users...), Groups: append([]string{}, q.Groups...), Allowed: q.Allowed,
		Priority: q.Priority, Slots: q.Slots, UserSlots: q.UserSlots, SlotsUsed: q.SlotsUsed, TimeLimit: q.TimeLimit.Seconds(),
		Windows: []string{}, Zone: cmp.Or(q.Zone, "UTC"), Paused: q.Paused,
	}
	for _, w := range q.Windows {
		row.Windows = append(row.Windows, formatWindow(w))
	}
	return row
}

func queueCells(q queueRow) []string {
	unless := func(none bool, text string) string { return map[bool]string{true: "-", false: text}[none] }
	access := slices.Clone(q.Users)
	for _, group := range q.Groups {
		access = append(access, "@"+group)
	}
	return []string{
		q.Name, map[bool]string{true: "paused", false: "active"}[q.Paused], strconv.Itoa(q.Priority), strconv.Itoa(q.SlotsUsed),
		unless(q.Slots == 0, strconv.Itoa(q.Slots)), unless(q.UserSlots == 0, strconv.Itoa(q.UserSlots)),
		unless(q.TimeLimit == 0, show.Seconds(q.TimeLimit)), cmp.Or(strings.Join(access, ","), "everyone"),
		unless(len(q.Windows) == 0, strings.Join(q.Windows, "; ")+" ("+q.Zone+")"),
	}
}

// change sets a field if its flag is given.
func change[T any](c *call, flag string, field *T, parse func(string) (T, error)) (err error) {
	if c.String(flag) == lifted {
		*field = *new(T)
	} else if c.IsSet(flag) {
		*field, err = parsed(c.Context, flag, parse)
	}
	return err
}

func setQueue(c *call, queueName string) error {
	queues, _, err := c.Cluster.Queues(c.Ctx)
	if err != nil {
		return err
	}
	q := client.Queue{Name: queueName}
	if i := slices.IndexFunc(queues, func(old client.Queue) bool { return old.Name == queueName }); i >= 0 {
		q = queues[i]
	}
	if c.IsSet("paused") {
		q.Paused = c.Bool("paused")
	}
	if err := cmp.Or(
		change(c, "users", &q.Users, parseNames), change(c, "groups", &q.Groups, parseNames), change(c, "priority", &q.Priority, cli.ParsePriority),
		change(c, "slots", &q.Slots, positive), change(c, "user-slots", &q.UserSlots, positive), change(c, "time", &q.TimeLimit, cli.ParseDuration),
		change(c, "zone", &q.Zone, parseZone), changeWindows(c, &q),
	); err != nil {
		return err
	}
	if q.Zone == "" && q.Windows != nil {
		q.Zone = localZone()
	}
	return c.Cluster.SetQueue(c.Ctx, q)
}

func changeWindows(c *call, q *client.Queue) error {
	given := c.StringSlice("window")
	if len(given) > 0 {
		q.Windows = nil
	}
	if slices.Equal(given, []string{lifted}) {
		return nil
	}
	for _, text := range given {
		window, err := parseWindow(text)
		if err != nil {
			return badValue("window", text, err)
		}
		q.Windows = append(q.Windows, window)
	}
	return nil
}

func parseNames(text string) ([]string, error) {
	list := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(list) == 0 {
		return nil, errors.New("want a list such as ann,bob, or none")
	}
	return list, nil
}

func parseZone(text string) (string, error) {
	if _, err := time.LoadLocation(text); err != nil || text == "" || text == "Local" {
		return "", errors.New("want an IANA time zone, such as Europe/Paris or UTC")
	}
	return text, nil
}

func resource(c *call) error {
	switch args := c.Args().Slice(); {
	case len(args) == 3 && args[0] == "set":
		count, err := cli.ParseCount(args[2], 0)
		if err != nil {
			return cli.Usagef("%s: %w", names.Quote(args[2]), err)
		}
		return c.Cluster.SetResource(c.Ctx, client.Resource{Name: args[1], Count: count})
	case len(args) == 2 && args[0] == "rm":
		return c.Cluster.RemoveResource(c.Ctx, args[1])
	case !c.lists():
		return cli.Usagef("resource takes %s", c.Command.ArgsUsage)
	}
	_, pools, err := c.Cluster.Queues(c.Ctx)
	list := newListing(c, []string{"NAME", "COUNT", "USED"}, func(p client.Pool) []string {
		return []string{p.Name, fmt.Sprint(p.Count), fmt.Sprint(p.Used)}
	})
	return list.Close(cmp.Or(err, list.AddAll(pools)))
}
