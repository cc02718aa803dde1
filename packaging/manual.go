package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// page is the manual page of a command, made from its --help.
type page struct {
	words   []string
	summary string
	help    string
	related []string
}

var (
	// row is a flag or a command, and what it does.
	row         = regexp.MustCompile(`^( +)(\S.*?)  +(\S.*)$`)
	commandWord = regexp.MustCompile(`^[a-z]+(,|$)`)
	heading     = regexp.MustCompile(`^ *([A-Z][^.]*):$`)
	// nameSection starts the help of gf's commands, and says what a page's own NAME does.
	nameSection = regexp.MustCompile(`^NAME:\n.*\n\n`)
)

func manual(programs string) (pages []page, err error) {
	pages = []page{
		{words: []string{"gf"}, summary: "manage a Gridfield cluster, its files and its jobs", related: []string{"gfrun", "gfd"}},
		{words: []string{"gfrun"}, summary: "run a program on the nodes that hold its data", related: []string{"gf", "gf-submit"}},
		{words: []string{"gfd"}, summary: "Gridfield's daemon: a metadata server or a node", related: []string{"gf"}},
	}
	for i := 0; i < len(pages); i++ {
		words := pages[i].words
		help, err := output(filepath.Join(programs, words[0]), slices.Concat(words[1:], []string{"--help"})...)
		if err != nil {
			return nil, err
		}
		pages[i].help = nameSection.ReplaceAllString(string(help), "")
		for _, command := range pages[i].commands() {
			pages[i].related = append(pages[i].related, command.name())
			pages = append(pages, command)
		}
	}
	return pages, nil
}

func (p page) name() string { return strings.Join(p.words, "-") }

// commands returns those that the help lists, with no help of their own yet.
func (p page) commands() (commands []page) {
	_, list, found := strings.Cut(p.help, "\nCOMMANDS:\n")
	if !found && p.name() == "gfd" {
		list = p.help
	}
	for line := range strings.SplitSeq(list, "\n") {
		if cells := row.FindStringSubmatch(line); cells != nil && commandWord.MatchString(cells[2]) {
			if word, _, _ := strings.Cut(cells[2], ","); word != "help" {
				commands = append(commands, page{words: append(slices.Clone(p.words), word), summary: cells[3], related: []string{p.name()}})
			}
		}
	}
	return commands
}

// text keeps roff from reading a line as a request, or from changing what a user may copy into a shell.
func text(line string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(strings.TrimSpace(line)) + "\n"
}

func (p page) roff(version string, at time.Time) []byte {
	var out strings.Builder
	fmt.Fprintf(&out, ".TH %s 1 %s \"Gridfield %s\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s", strings.ToUpper(p.name()), at.Format(time.DateOnly), version, p.name(), text(p.summary)[2:])
	help := p.help
	if usage, found := strings.CutPrefix(help, "Usage: "); found {
		synopsis, rest, _ := strings.Cut(usage, "\n\n")
		help = "USAGE:\n" + strings.ReplaceAll(synopsis, "\n ", "\n\n") + "\nDESCRIPTION:\n" + rest
	}
	writeBody(&out, help)
	out.WriteString(".SH SEE ALSO\n.BR " + strings.Join(p.related, " (1),\n.BR ") + " (1)\n")
	return []byte(out.String())
}

func writeBody(out *strings.Builder, help string) {
	// gap is what parts the next line of prose from the last. rowIndent is that of the row that a deeper line goes on with.
	gap, rowIndent := "", -1
	for line := range strings.SplitSeq(help, "\n") {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		cells, title := row.FindStringSubmatch(line), heading.FindStringSubmatch(line)
		switch {
		case indent == len(line):
			if rowIndent = -1; gap != "" {
				gap = ".PP\n"
			}
			continue
		case rowIndent >= 0 && indent > rowIndent+2:
			out.WriteString(text(line))
			continue
		case title != nil && title[1] == strings.ToUpper(title[1]):
			out.WriteString(".SH " + strings.Replace(title[1], "USAGE", "SYNOPSIS", 1) + "\n")
			gap = ""
		case title != nil && len(line) < 40:
			out.WriteString(".SS " + text(title[1]))
			gap = ""
		case cells != nil:
			out.WriteString(".TP\n.B " + strings.ReplaceAll(text(cells[2]), `"`, `\(dq`) + text(cells[3]))
			gap, rowIndent = ".PP\n", indent
			continue
		default:
			out.WriteString(gap + text(line))
			// Lines that are indented were meant to stay apart, and others were only wrapped.
			if gap = ".\n"; indent > 0 {
				gap = ".br\n"
			}
		}
		rowIndent = -1
	}
}
