package gfarm

import (
	"cmp"
	"fmt"
	"iter"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"gridfield/client"
	"gridfield/internal/ahead"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

type lister struct {
	*call
	terminal, columns bool
	// started is set once a heading needs a blank line before it.
	started bool
}

func ls(c *call) error {
	l := &lister{call: c, terminal: cli.IsTerminal(os.Stdout)}
	l.columns = !c.has("l") && (c.last("1C").letter == 'C' || l.terminal && !c.has("1"))
	if c.operands == nil {
		c.operands = []string{"."}
	}
	matches, err := c.expand(c.operands)
	if err != nil {
		return err
	}
	slices.SortStableFunc(matches, func(a, b match) int { return strings.Compare(a.shown, b.shown) })
	var files, dirs []match
	for _, m := range matches {
		if l.enters(m) {
			dirs = append(dirs, m)
		} else {
			files = append(files, m)
		}
	}
	l.show(files)
	l.started = files != nil
	return l.listAll(dirs, len(matches) > 1)
}

// enters reports whether an operand stands for what it holds.
func (l *lister) enters(m match) bool {
	if m.IsSymlink() && (!l.has("lF") || client.NamesDir(m.shown)) {
		m.Entry, _ = l.Cluster.Stat(l.Ctx, m.Path)
	}
	return m.IsDir() && !l.has("d")
}

func (l *lister) listAll(dirs []match, headings bool) error {
	listDir := func(dir match) iter.Seq2[client.Entry, error] { return l.Cluster.List(l.Ctx, dir.Path) }
	for dir, entries := range ahead.Listings(l.sorted(dirs), listDir) {
		if l.started {
			l.printf("\n")
		}
		if l.started = true; headings {
			l.printf("%s:\n", l.quote(dir.shown))
		}
		if err := l.list(dir, entries); err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) list(dir match, entries iter.Seq2[client.Entry, error]) error {
	var held, below []match
	// Only another order, or columns, need the whole directory in memory.
	hold := l.columns || l.has("Srt")
	add := func(m match) {
		if hold {
			held = append(held, m)
		} else {
			l.printf("%s\n", l.row(m))
		}
	}
	if l.has("a") {
		for _, dots := range []string{".", ".."} {
			if e, err := l.Cluster.Stat(l.Ctx, path.Join(dir.Path, dots)); err == nil {
				add(match{e, dots})
			}
		}
	}
	err := l.Each(entries, func(e client.Entry) error {
		if name := path.Base(e.Path); name[0] != '.' || l.has("aA") {
			if add(match{e, name}); e.IsDir() && l.has("R") {
				below = append(below, match{e, join(dir.shown, name)})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	l.show(held)
	return l.listAll(below, true)
}

// sorted takes matches in name order.
func (l *lister) sorted(all []match) []match {
	switch l.last("St").letter {
	case 'S':
		slices.SortStableFunc(all, func(a, b match) int { return cmp.Compare(sizeOf(b.Entry), sizeOf(a.Entry)) })
	case 't':
		slices.SortStableFunc(all, func(a, b match) int { return b.Modified.Compare(a.Modified) })
	}
	if l.has("r") {
		slices.Reverse(all)
	}
	return all
}

func (l *lister) show(all []match) {
	var cells []string
	widest, across := 0, 1
	for _, m := range l.sorted(all) {
		cell := l.row(m)
		cells, widest = append(cells, cell), max(widest, utf8.RuneCountInString(cell))
	}
	if l.columns {
		width, _, _ := term.GetSize(int(os.Stdout.Fd()))
		across = max(1, cmp.Or(max(0, width), 80)/(widest+1))
	}
	down := (len(cells) + across - 1) / across
	for line := range down {
		i := line
		for ; i+down < len(cells); i += down {
			l.printf("%-*s ", widest, cells[i])
		}
		l.printf("%s\n", cells[i])
	}
}

func (l *lister) row(m match) string {
	text := l.quote(m.shown)
	if l.has("F") {
		text += typeMark(m.Entry)
	}
	if l.has("l") {
		size := strconv.FormatInt(sizeOf(m.Entry), 10)
		if l.has("h") {
			size = humanize(sizeOf(m.Entry), 1024)
		}
		text = fmt.Sprintf("%s %d %-8s %-8s %10s %s %s", cli.FormatMode(m.Mode), m.Links, m.Owner, m.Group, size, l.date(m.Modified), text)
		if m.IsSymlink() {
			text += " -> " + l.quote(m.Target)
		}
	}
	if l.has("i") {
		text = fmt.Sprintf("%10d %s", m.Inode, text)
	}
	return text
}

// quote keeps control characters from a terminal. A script gets a name's own bytes.
func (l *lister) quote(name string) string {
	if l.terminal {
		return names.Quote(name)
	}
	return name
}

func (l *lister) date(t time.Time) string {
	const halfYear = 182 * 24 * time.Hour
	switch {
	case l.has("T"):
		return t.Format("Jan _2 15:04:05 2006")
	case time.Since(t).Abs() > halfYear:
		return t.Format("Jan _2  2006")
	default:
		return t.Format("Jan _2 15:04")
	}
}

func typeMark(e client.Entry) string {
	switch {
	case e.IsDir():
		return "/"
	case e.IsSymlink():
		return "@"
	case e.Mode&0o111 != 0:
		return "*"
	default:
		return ""
	}
}

// sizeOf is 0 for a directory or a link, as in Gfarm.
func sizeOf(e client.Entry) int64 {
	if e.Mode.IsRegular() {
		return e.Size
	}
	return 0
}

// humanize shows a size as Gfarm does, such as 91.1G or 364G.
func humanize(size int64, base float64) string {
	n, unit := float64(size), 0
	for ; n >= base; unit++ {
		n /= base
	}
	switch {
	case unit == 0:
		return strconv.FormatInt(size, 10)
	case n < 99.95:
		return fmt.Sprintf("%.1f%c", n, " KMGTPE"[unit])
	default:
		return fmt.Sprintf("%.0f%c", n, " KMGTPE"[unit])
	}
}
