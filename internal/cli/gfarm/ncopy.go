package gfarm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
)

func ncopy(c *call) error {
	count, countErr := c.count("s", 1, 0)
	sites, sitesErr := parseSiteCounts(c.last("S"))
	// -t bounds the wait for copying to start, and here it starts at once.
	_, timeErr := c.count("t", 0, 0)
	switch err := cmp.Or(countErr, sitesErr, timeErr, c.apart("sS", "crw"), c.apart("c", "rw"), c.apart("r", "w")); {
	case err != nil:
		return err
	case c.has("t") && !c.has("w"):
		return cli.Usagef("-t needs -w")
	case len(c.operands) > 1 && !c.has("sSrw"):
		return oneTooMany(c.operands[1])
	}
	return c.EachOperand(c.operands, func(operand string) error {
		e, err := c.Cluster.Stat(c.Ctx, remote(operand))
		switch {
		case err != nil:
			return asTyped(operand, err)
		case c.has("sSr"):
			if err := c.changeRule(e.Path, count, sites); err != nil || !e.IsDir() {
				return err
			}
			return c.handDown(e)
		case c.has("w"):
			_, err = c.Cluster.Mend(c.Ctx, e.Path, client.MendOptions{})
			return err
		case c.has("c"):
			return c.printCopies(operand, e)
		default:
			c.printRule(e.Rule)
			return nil
		}
	})
}

// parseSiteCounts reads a list such as a:2,b:1.
func parseSiteCounts(f flag) (map[string]int, error) {
	if f.letter == 0 {
		return nil, nil
	}
	counts := map[string]int{}
	for item := range strings.SplitSeq(f.value, ",") {
		site, number, _ := strings.Cut(item, ":")
		count, err := cli.ParseCount(number, 0)
		if err != nil || site == "" {
			return nil, f.refuse(errors.New("want sites and their counts, such as a:2,b:1"))
		}
		counts[site] += count
	}
	return counts, nil
}

func (c *call) changeRule(path string, count int, sites map[string]int) (err error) {
	if c.has("r") {
		return c.Cluster.ClearRule(c.Ctx, path)
	} else if count > 0 {
		err = c.Cluster.SetRule(c.Ctx, path, count)
	}
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		if err == nil {
			err = c.Cluster.SetRule(c.Ctx, path, sites[site], site)
		}
	}
	return err
}

// handDown has the files that followed a directory's old rule follow its new one.
func (c *call) handDown(old client.Entry) error {
	return c.Batch(func(b *client.Batch) error {
		return c.Walk(old.Path, func(e client.Entry) error {
			followed := e.Rule.Asked == 0 || e.Rule.Asked == old.Rule.Asked && maps.Equal(e.Rule.Sites, old.Rule.Sites)
			if !e.Mode.IsRegular() || !followed {
				return nil
			}
			return b.ClearRule(c.Ctx, e.Path)
		})
	})
}

func (c *call) printCopies(shown string, e client.Entry) error {
	if e.IsDir() {
		return about(shown, client.ErrIsDir)
	}
	copies, err := c.copies(e)
	if err == nil {
		c.printf("%d\n", copies)
	}
	return err
}

// printRule fails without a word if no count was asked for, as Gfarm does.
func (c *call) printRule(rule client.Rule) {
	if rule.Asked == 0 {
		c.failed = true
		return
	}
	c.printf("%d\n", rule.Asked)
	var sites []string
	for _, site := range slices.Sorted(maps.Keys(rule.Sites)) {
		sites = append(sites, fmt.Sprintf("%s:%d", site, rule.Sites[site]))
	}
	if sites != nil {
		c.printf("%s\n", strings.Join(sites, ","))
	}
}
