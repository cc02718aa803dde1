package gfarm

import (
	"strings"

	"gridfield/client"
)

type counts struct{ lines, words, bytes int64 }

func wc(c *call) error {
	matches, err := c.expand(c.operands)
	if err != nil {
		return err
	}
	several := len(matches) > 1 || len(c.operands) > 1
	var total counts
	err = scanEach(c, matches, func(c *call, shown string, file *client.File) (counts, error) {
		n, err := c.countFile(file)
		if !several {
			shown = ""
		}
		if err == nil {
			c.printCounts(n, shown)
		}
		return n, err
	}, func(n counts) bool {
		total = counts{total.lines + n.lines, total.words + n.words, total.bytes + n.bytes}
		return true
	})
	if err == nil && several {
		c.printCounts(total, "total")
	}
	return err
}

func (c *call) wants(letter string) bool { return c.has(letter) || !c.has("clw") }

func (c *call) printCounts(n counts, name string) {
	for i, count := range []int64{n.lines, n.words, n.bytes} {
		if c.wants("lwc"[i : i+1]) {
			c.printf("\t%d", count)
		}
	}
	if name != "" {
		c.printf("\t%s", name)
	}
	c.printf("\n")
}

func (c *call) countFile(file *client.File) (counts, error) {
	n := counts{bytes: file.Size}
	if !c.wants("l") && !c.wants("w") || file.Size == 0 {
		return n, nil
	}
	s, err := c.newScan(file)
	if err != nil {
		return n, err
	}
	// Lines alone are far quicker to count, and add up wherever the cuts are.
	script, columns := "part wc -l", 1
	if c.wants("w") {
		seams, err := s.seams()
		if err != nil {
			return n, err
		}
		twice, known := cutWords(seams)
		script, columns, n.words, s.whole = "part wc -lw", 2, -twice, !known
	}
	err = s.run(s.job(script), func(line []byte) error {
		part, err := numbers(line, columns)
		if part = append(part, 0); err == nil {
			n.lines, n.words = n.lines+part[0], n.words+part[1]
		}
		return err
	})
	return n, err
}

// cutWords counts the words that two tasks will both count. Beside a byte that is
// not plain ASCII that is not known: it is up to the node's wc and the locale.
func cutWords(seams []seam) (count int64, known bool) {
	space := func(b byte) bool { return strings.IndexByte(" \t\n\v\f\r", b) >= 0 }
	graphic := func(b byte) bool { return b > ' ' && b <= '~' }
	for _, at := range seams {
		switch {
		case space(at.before) || space(at.after):
		case graphic(at.before) && graphic(at.after):
			count++
		default:
			return 0, false
		}
	}
	return count, true
}
