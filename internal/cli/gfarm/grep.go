package gfarm

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"gridfield/client"
	"gridfield/internal/cli"
)

// The exit codes of grep, since a script must be able to tell no match from a failure.
const (
	grepNothing = 1
	grepTrouble = 2
)

const (
	// The patterns go in the environment, where one such as gf:/a is not taken for a path.
	patternsVariable = "GFGREP_PATTERNS"
	// maxPatterns is within what Linux allows one variable.
	maxPatterns = 120 << 10

	grepScript = `part grep -a "$@" -e "$` + patternsVariable + `" || [ $? = 1 ] || exit 2`
	// With -n every line of grep's starts with a digit, so this one, with the part's length, stands out.
	lengthScript = `; printf =; part wc -l`
)

type search struct {
	*call
	patterns string
	// limit is the most lines to select from each file.
	limit   int64
	several bool
}

func grep(c *call) error {
	s, err := newSearch(c)
	if err != nil {
		return err
	}
	// -s hides the message, but not the failure.
	var unreadable bool
	if c.has("s") {
		c.hush = func(err error) bool {
			hidden := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, client.ErrIsDir)
			unreadable = unreadable || hidden
			return hidden
		}
	}
	matches, err := c.expand(c.operands)
	if s.several = len(matches) > 1 || len(c.operands) > 1; err != nil {
		return err
	} else if s.several && c.has("o") {
		return cli.Usagef("-o takes one input")
	}
	var found bool
	err = scanEach(c, matches, func(c *call, shown string, file *client.File) (bool, error) {
		own := *s
		own.call = c
		return own.searchFile(shown, file)
	}, func(inFile bool) bool {
		found = found || inFile
		return !found || !c.has("q")
	})
	switch {
	case err != nil:
		return err
	case found && c.has("q"):
		return cli.ExitCode(0)
	case c.failed || unreadable:
		return cli.ExitCode(grepTrouble)
	case !found:
		return cli.ExitCode(grepNothing)
	default:
		return nil
	}
}

func newSearch(c *call) (*search, error) {
	limit, err := c.count("m", 0, math.MaxInt)
	if err = cmp.Or(err, c.apart("o", "HLclmnq")); err != nil {
		return nil, err
	}
	patterns, err := c.patterns()
	s := &search{call: c, patterns: strings.TrimSuffix(patterns, "\n"), limit: int64(limit)}
	switch {
	case err != nil:
		return nil, err
	case len(c.operands) == 0:
		return nil, cli.Usagef("an operand is missing")
	case patterns == "":
		return nil, cli.Usagef("-f gives no pattern")
	case len(patterns) > maxPatterns || strings.Contains(patterns, "\x00"):
		return nil, cli.Usagef("the patterns must be text of at most %d KiB", maxPatterns>>10)
	case c.has("Llq"):
		s.limit = min(s.limit, 1)
	}
	return s, nil
}

// patterns returns them with a newline after each. Without -e or -f, it takes the first operand.
func (c *call) patterns() (all string, err error) {
	if !c.has("ef") {
		all, c.operands = c.operands[0]+"\n", c.operands[1:]
	}
	for _, f := range c.given {
		switch f.letter {
		case 'e':
			all += f.value + "\n"
		case 'f':
			file, err := local(f.value)
			if err != nil {
				return "", err
			}
			text, err := io.ReadAll(io.LimitReader(file, maxPatterns+1))
			if file.Close(); err != nil {
				return "", err
			} else if len(text) > 0 {
				all += strings.TrimSuffix(string(text), "\n") + "\n"
			}
		}
	}
	return all, nil
}

func (s *search) searchFile(shown string, file *client.File) (found bool, err error) {
	var label string
	if letter := s.last("Hh").letter; letter == 'H' || s.several && letter == 0 {
		label = shown + ":"
	}
	selected, err := s.selectLines(file, label)
	if err != nil {
		return false, err
	}
	switch list := s.last("Ll").letter; {
	case s.has("q"):
	case list == 'l' && selected > 0, list == 'L' && selected == 0:
		s.printf("%s\n", shown)
	case list == 0 && s.has("c") && s.limit > 0:
		s.printf("%s%d\n", label, selected)
	}
	return selected > 0, nil
}

// selectLines returns how many lines were selected, or with -o whether any was.
func (s *search) selectLines(file *client.File, label string) (int64, error) {
	if s.limit == 0 {
		return 0, nil
	}
	parts, err := s.newScan(file)
	if err != nil {
		return 0, err
	}
	seams, err := parts.seams()
	switch parts.whole = len(seams) > 0; {
	case err != nil:
		return 0, err
	case s.has("o"):
		return s.storeLines(parts)
	case s.has("Lclq"):
		return s.countLines(parts)
	default:
		return s.printLines(parts, label)
	}
}

func (s *search) grepJob(parts *scan, script string, flags ...string) client.Job {
	for _, f := range s.given {
		if strings.ContainsRune("EFGPivwx", f.letter) {
			flags = append(flags, "-"+string(f.letter))
		}
	}
	if s.has("Llmq") {
		flags = append(flags, "-m", strconv.FormatInt(s.limit, 10))
	}
	job := parts.job(script, flags...)
	job.Env = append(job.Env, patternsVariable+"="+s.patterns)
	return job
}

func (s *search) countLines(parts *scan) (selected int64, err error) {
	err = parts.run(s.grepJob(parts, grepScript, "-c"), func(line []byte) error {
		part, err := numbers(line, 1)
		if err != nil {
			return err
		}
		if selected = min(selected+part[0], s.limit); selected == s.limit {
			return errEnough
		}
		return nil
	})
	return selected, err
}

func (s *search) printLines(parts *scan, label string) (selected int64, err error) {
	job, numbered := s.grepJob(parts, grepScript), s.has("n")
	if numbered {
		job = s.grepJob(parts, grepScript+lengthScript, "-n")
	}
	// before counts the lines of the parts that are done.
	var before int64
	err = parts.run(job, func(line []byte) error {
		prefix := label
		if numbered {
			length, isLength := bytes.CutPrefix(line, []byte("="))
			number, text, _ := bytes.Cut(length, []byte(":"))
			n, err := numbers(number, 1)
			if err != nil {
				return err
			} else if isLength {
				before += n[0]
				return nil
			}
			prefix, line = label+strconv.FormatInt(before+n[0], 10)+":", text
		}
		_, _ = s.out.WriteString(prefix)
		_, err := s.out.Write(line)
		if selected++; err == nil && selected == s.limit {
			return errEnough
		}
		return err
	})
	return selected, err
}

// storeLines leaves each task's lines beside its fragment, as version 1 does.
func (s *search) storeLines(parts *scan) (int64, error) {
	job := s.grepJob(parts, grepScript)
	job.StdoutPath, job.OutHeader = remote(s.last("o").value), new(0)
	if old, err := s.Cluster.Stat(s.Ctx, job.StdoutPath); err == nil && old.Inode == parts.file.Inode {
		return 0, about(parts.file.Path, errors.New("the input is also the output"))
	}
	if err := parts.run(job, func([]byte) error { return nil }); err != nil {
		return 0, err
	}
	output, err := s.Cluster.Stat(s.Ctx, job.StdoutPath)
	return min(output.Size, 1), err
}
