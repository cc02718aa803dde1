package gridengine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// option is how many values follow one of qsub's options, and what it does with them.
type option struct {
	values int
	apply  func(r *Request, values []string) error
}

func bare(set func(*Request)) option {
	return option{0, func(r *Request, _ []string) error { set(r); return nil }}
}

func valued(apply func(*Request, string) error) option {
	return option{1, func(r *Request, values []string) error { return apply(r, values[0]) }}
}

func text(set func(*Request, string)) option {
	return valued(func(r *Request, value string) error { set(r, value); return nil })
}

func parsed[T any](parse func(string) (T, error), set func(*Request, T)) option {
	return valued(func(r *Request, value string) error {
		result, err := parse(value)
		if err == nil {
			set(r, result)
		}
		return err
	})
}

var ignored = text(func(*Request, string) {})

func unsupported(why string) option {
	return valued(func(*Request, string) error { return errors.New(why) })
}

var options = map[string]option{
	"-a":      parsed(ParseDate, func(r *Request, t time.Time) { r.Begin = t }),
	"-A":      text(func(r *Request, account string) { r.Account = account }),
	"-b":      parsed(parseYes, func(r *Request, yes bool) { r.Binary = yes }),
	"-C":      text(func(r *Request, prefix string) { r.prefix = &prefix }),
	"-clear":  bare(func(r *Request) { *r = Request{Command: r.Command, Args: r.Args, Script: r.Script} }),
	"-cwd":    bare(func(r *Request) { r.Dir = "." }),
	"-dl":     parsed(ParseDate, func(r *Request, t time.Time) { r.Deadline = t }),
	"-e":      text(func(r *Request, paths string) { r.Stderr = paths }),
	"-h":      bare(func(r *Request) { r.Hold = true }),
	"-hard":   bare(func(r *Request) { r.soft = false }),
	"-help":   bare(func(r *Request) { r.Help = true }),
	"--help":  bare(func(r *Request) { r.Help = true }),
	"-i":      text(func(r *Request, paths string) { r.Stdin = paths }),
	"-j":      parsed(parseYes, func(r *Request, yes bool) { r.Join = yes }),
	"-l":      valued((*Request).addResources),
	"-N":      valued((*Request).setName),
	"-notify": bare(func(r *Request) { r.Notify = true }),
	"-o":      text(func(r *Request, paths string) { r.Stdout = paths }),
	"-p":      parsed(between(-1023, 1024), func(r *Request, n int) { r.Priority = n }),
	"-pe":     {2, (*Request).setParallel},
	"-q":      text((*Request).setQueues),
	"-r":      parsed(parseYes, func(r *Request, yes bool) { r.Rerun = &yes }),
	"-S":      text(func(r *Request, shells string) { r.Shell = shells }),
	"-shell":  parsed(parseYes, func(r *Request, yes bool) { r.NoShell = !yes }),
	"-soft":   bare(func(r *Request) { r.soft = true }),
	"-sync":   parsed(parseYes, func(r *Request, yes bool) { r.Sync = yes }),
	"-t":      parsed(ParseSpan, func(r *Request, tasks Span) { r.Tasks = tasks }),
	"-tc":     parsed(between(0, 1<<30), func(r *Request, n int) { r.MaxRunning = n }),
	"-terse":  bare(func(r *Request) { r.Terse = true }),
	"-v":      valued((*Request).addVariables),
	"-V":      bare(func(r *Request) { r.ExportAll = true }),
	"-verify": bare(func(r *Request) { r.Describe = true }),
	"-w":      valued((*Request).setCheck),
	"-wd":     text(func(r *Request, dir string) { r.Dir = dir }),

	// Waiting for the whole array is later than task by task, but never too early.
	"-hold_jid": text((*Request).addAfter), "-hold_jid_ad": text((*Request).addAfter),

	"-ac": ignored, "-binding": ignored, "-c": ignored, "-ckpt": ignored, "-dc": ignored, "-js": ignored,
	"-m": ignored, "-M": ignored, "-masterq": ignored, "-now": ignored, "-P": ignored, "-pty": ignored,
	"-R": ignored, "-sc": ignored,

	"-ar":  unsupported("there are no advance reservations"),
	"-jsv": unsupported("submission verifiers are not run"),
}

func (r *Request) setName(name string) error {
	if name == "" || strings.ContainsFunc(name, func(c rune) bool { return c == '/' || unicode.IsControl(c) }) {
		return errors.New("a name cannot be empty, or hold a slash or a control character")
	}
	r.Name = name
	return nil
}

func (r *Request) setParallel(values []string) (err error) {
	r.Parallel = values[0]
	r.Slots, err = parseSlots(values[1])
	return err
}

func (r *Request) setQueues(list string) {
	if !r.soft {
		r.Queues = List(list)
	}
}

func (r *Request) addAfter(list string) { r.After = append(r.After, List(list)...) }

func (r *Request) setCheck(mode string) error {
	if !slices.Contains([]string{"e", "w", "n", "p", "v"}, mode) {
		return errors.New("want e, w, n, p or v")
	}
	r.CheckOnly = mode == "p" || mode == "v"
	return nil
}

// addVariables takes NAME[=VALUE],... A value in quotes may hold commas.
func (r *Request) addVariables(list string) error {
	for list != "" {
		end := strings.IndexAny(list+",", "=,")
		name, rest := strings.TrimSpace(list[:end]), list[end:]
		value, given := os.LookupEnv(name)
		if name == "" {
			return errors.New("a variable has no name")
		}
		if after, assigned := strings.CutPrefix(rest, "="); assigned {
			value, rest = cutValue(after)
			given = true
		}
		if list = strings.TrimPrefix(rest, ","); given {
			r.Env = append(r.Env, name+"="+value)
		}
	}
	return nil
}

func cutValue(list string) (value, rest string) {
	for _, quote := range []string{`"`, `'`} {
		if inner, quoted := strings.CutPrefix(list, quote); quoted {
			if end := strings.Index(inner+",", quote+","); end >= 0 {
				return inner[:end], inner[end+1:]
			}
		}
	}
	end := strings.IndexByte(list+",", ',')
	return list[:end], list[end:]
}

func between(least, most int) func(string) (int, error) {
	return func(value string) (int, error) {
		n, err := strconv.Atoi(value)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		return n, nil
	}
}
