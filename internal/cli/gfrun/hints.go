package gfrun

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/internal/lazy"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	// maxLookups and hintPatience keep a failure prompt.
	maxLookups   = 8
	hintPatience = time.Second
)

// buriedPath is a cluster path among other words, as in the script of sh -c.
var buriedPath = lazy.Regexp(`[\s<>]["']?gf(parts|out)?:/`)

// hint names a newcomer's mistake that would explain why a job failed with that code, if it shows one.
func hint(ctx context.Context, c *client.Client, job *client.Job, code int) string {
	if len(job.Args) == 0 {
		return ""
	}
	program, args := job.Args[0], job.Args[1:]
	if code == wire.ExitNotFound {
		if _, err := os.Stat(program); err == nil && !strings.Contains(program, "/") {
			return "for the file in this directory, write " + names.Quote("./"+program)
		} else if err != nil && strings.Contains(program, " ") {
			return "no shell splits the command; give its words one by one, or use sh -c"
		}
	}
	// A script may well pass such a path to gf or gfrun.
	buried := func(arg string) bool {
		return buriedPath().MatchString(arg) && !strings.Contains(arg, "gf ") && !strings.Contains(arg, "gfrun ")
	}
	if slices.ContainsFunc(args, buried) {
		return `a cluster path must be an argument of its own, as in: sh -c 'wc -l "$1"' _ gf:/PATH`
	} else if p := unmarkedPath(ctx, c, args); p != "" {
		return fmt.Sprintf("%s is in the cluster; to pass it to a task, write %s", names.Quote(p), names.Quote("gf:"+p))
	} else if code == 1 && strings.HasSuffix(program, "grep") {
		return "grep exits with 1 where nothing matches; to count that as success, give --ok-exit 1"
	}
	return ""
}

// unmarkedPath returns an argument that names something in the cluster, and nothing on this machine.
func unmarkedPath(ctx context.Context, c *client.Client, args []string) string {
	ctx, cancel := context.WithTimeout(ctx, hintPatience)
	defer cancel()
	paths := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !strings.HasPrefix(arg, "/") })
	for _, p := range paths[:min(len(paths), maxLookups)] {
		if _, err := os.Lstat(p); !errors.Is(err, fs.ErrNotExist) {
			continue
		} else if _, err := c.Stat(ctx, p); err == nil {
			return p
		}
	}
	return ""
}
