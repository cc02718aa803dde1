package gf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

func accountCommands() []*urfave.Command {
	const category = "Users"
	return []*urfave.Command{
		{
			Name: "user", Category: category, Usage: "list, add, renew or remove users", ArgsUsage: "[list | add NAME --profile FILE | renew NAME --profile FILE | rm NAME]",
			Flags: flags(textFlag("profile", "write the user's GF_CONFIG to `FILE`"), switchFlag("admin", "let the user do anything"),
				textFlag("account", "run the user's tasks as the `LOCAL` account"), switchFlag("allow-root", "let that be root, though the user is no admin"), jsonFlag()),
			Action: action(0, 2, user),
		},
		{
			Name: "group", Category: category, Usage: "list or change groups", ArgsUsage: "[list | add GROUP [USER...] | rm GROUP [USER...]]",
			Description: "add makes the group if need be. rm takes those users out or, with none, removes the group.",
			Flags:       flags(jsonFlag()), Action: action(0, anyNumber, group),
		},
		{
			Name: "quota", Category: category, Usage: "show usage and limits, or set limits", ArgsUsage: "[NAME | set NAME]",
			Flags: flags(switchFlag("group", "NAME is a group, not a user", "g"), textFlag("bytes", "limit the bytes to `SIZE`, or none"),
				textFlag("files", "limit the files, directories and links to `N`, or none"), jsonFlag()),
			Action: action(0, 2, quota),
		},
		{Name: "whoami", Category: category, Usage: "print the user that the profile is for", Action: action(0, 0, whoami)},
	}
}

func whoami(c *call) error {
	user, err := c.WhoAmI()
	if err == nil {
		_, err = fmt.Println(user)
	}
	return err
}

func (c *call) lists() bool {
	return c.NArg() == 0 || c.NArg() == 1 && slices.Contains([]string{"list", "ls"}, c.Args().First())
}

func user(c *call) error {
	switch verb := c.Args().First(); {
	case verb == "add" && c.NArg() == 2 && c.String("profile") != "":
		return writeProfile(c, func() ([]byte, error) {
			return c.Cluster.AddUser(c.Ctx, client.User{Name: c.Args().Get(1), Admin: c.Bool("admin"), Account: c.String("account"), AllowRoot: c.Bool("allow-root")})
		})
	case verb == "renew" && c.NArg() == 2 && c.String("profile") != "":
		return writeProfile(c, func() ([]byte, error) { return c.Cluster.RenewUser(c.Ctx, c.Args().Get(1)) })
	case verb == "rm" && c.NArg() == 2:
		return c.Cluster.RemoveUser(c.Ctx, c.Args().Get(1))
	case !c.lists():
		return cli.Usagef("user takes %s", c.Command.ArgsUsage)
	}
	accounts, err := c.Cluster.Accounts(c.Ctx)
	list := newListing(c, []string{"NAME", "ROLE", "ACCOUNT", "GROUPS"}, func(u client.User) []string {
		role := map[bool]string{false: "user", true: "admin"}[u.Admin]
		if u.Owner {
			role = "owner"
		}
		return []string{u.Name, role, cmp.Or(u.Account, "-"), strings.Join(u.Groups, ",")}
	})
	return list.Close(cmp.Or(err, list.AddAll(accounts.Users)))
}

// writeProfile makes the file first, since a profile is issued only once.
func writeProfile(c *call, issue func() ([]byte, error)) error {
	file, err := os.OpenFile(c.String("profile"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	profile, err := issue()
	if err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	_, err = file.Write(profile)
	return errors.Join(err, file.Sync(), file.Close())
}

func group(c *call) error {
	switch args := c.Args().Slice(); {
	case len(args) >= 2 && args[0] == "add":
		return c.Cluster.AddToGroup(c.Ctx, args[1], args[2:]...)
	case len(args) == 2 && args[0] == "rm":
		return c.Cluster.RemoveGroup(c.Ctx, args[1])
	case len(args) > 2 && args[0] == "rm":
		return c.Cluster.RemoveFromGroup(c.Ctx, args[1], args[2:]...)
	case !c.lists():
		return cli.Usagef("group takes %s", c.Command.ArgsUsage)
	}
	accounts, err := c.Cluster.Accounts(c.Ctx)
	list := newListing(c, []string{"NAME", "MEMBERS"}, func(g client.Group) []string {
		return []string{g.Name, cmp.Or(strings.Join(g.Members, ","), "-")}
	})
	return list.Close(cmp.Or(err, list.AddAll(accounts.Groups)))
}

func parseLimit(parse func(string) (int64, error)) func(string) (*int64, error) {
	return func(text string) (*int64, error) {
		switch text {
		case "none":
			return new(client.NoLimit), nil
		case "0":
			return new(int64(0)), nil
		}
		limit, err := parse(text)
		return &limit, err
	}
}

func setQuota(c *call) error {
	bytes, bytesErr := parsed(c.Context, "bytes", parseLimit(cli.ParseSize))
	files, filesErr := parsed(c.Context, "files", parseLimit(func(text string) (int64, error) {
		count, err := positive(text)
		return int64(count), err
	}))
	if err := cmp.Or(bytesErr, filesErr); err != nil {
		return err
	} else if c.Args().First() != "set" || c.NArg() != 2 || bytes == nil && files == nil {
		return cli.Usagef("set a limit with: quota set NAME --bytes SIZE --files N")
	}
	return c.Cluster.SetQuota(c.Ctx, client.Quota{Name: c.Args().Get(1), IsGroup: c.Bool("group"), MaxBytes: bytes, MaxFiles: files})
}

func quota(c *call) error {
	if c.NArg() == 2 || c.IsSet("bytes") || c.IsSet("files") {
		return setQuota(c)
	}
	accounts, err := c.Cluster.Accounts(c.Ctx)
	if err != nil {
		return err
	}
	shown := slices.DeleteFunc(accounts.Quotas, func(q client.Quota) bool {
		if !c.lists() {
			return q.Name != c.Args().First() || q.IsGroup != c.Bool("group")
		}
		// A user's own group, with no limit, would only repeat the user's row.
		isOwn := slices.ContainsFunc(accounts.Users, func(u client.User) bool { return u.Name == q.Name })
		return q.IsGroup && isOwn && q.MaxBytes == nil && q.MaxFiles == nil
	})
	if len(shown) == 0 {
		return fmt.Errorf("%s has no quota that you may see", names.Quote(c.Args().First()))
	}
	limit := func(value *int64, format func(int64) string) string {
		if value == nil {
			return "none"
		}
		return format(*value)
	}
	count := func(n int64) string { return strconv.FormatInt(n, 10) }
	list := newListing(c, []string{"NAME", "KIND", "BYTES", "LIMIT", "FILES", "LIMIT"}, func(q client.Quota) []string {
		kind := map[bool]string{false: "user", true: "group"}[q.IsGroup]
		return []string{q.Name, kind, cli.FormatSize(q.Bytes), limit(q.MaxBytes, cli.FormatSize), count(q.Files), limit(q.MaxFiles, count)}
	})
	return list.Close(list.AddAll(shown))
}
