package rsl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/internal/names"
)

const (
	// maxNumber keeps minutes and megabytes from overflowing.
	maxNumber = 100_000_000
	// indexVariable orders the subjobs' ranks in MPICH-G2.
	indexVariable = "GLOBUS_DUROC_SUBJOB_INDEX"
)

var errPairs = errors.New("want pairs such as (NAME value)")

type setter func(*draft, []value) error

// attributes are by their relation's key.
var attributes = map[string]setter{
	"resourcemanagercontact": text(setContact),
	"label":                  text(func(d *draft, label string) error { d.Label = label; return nil }),
	"subjobstarttype":        choice(nil, "strict-barrier"),
	"subjobcommstype":        choice(nil, "blocking-join"),

	"executable":  path(func(d *draft) *string { return &d.Executable }),
	"arguments":   setArguments,
	"environment": addEnvironment,
	"directory":   nodePath(func(d *draft) *string { return &d.Directory }),
	"stdin":       nodePath(func(d *draft) *string { return &d.Stdin }),
	"stdout":      nodePath(func(d *draft) *string { return &d.Stdout }),
	"stderr":      nodePath(func(d *draft) *string { return &d.Stderr }),

	"count":       number(1, func(d *draft, n int) { d.Count = n }),
	"hostcount":   number(1, func(d *draft, n int) { d.Hosts = n }),
	"jobtype":     choice(func(d *draft, kind string) { d.single = kind == "single" }, "mpi", "multiple", "single"),
	"maxwalltime": number(1, limitTime),
	"maxtime":     number(1, limitTime),
	"maxmemory":   number(1, func(d *draft, n int) { d.Memory = int64(n) << 20 }),
	"minmemory":   number(0, func(d *draft, n int) { d.leastMemory = int64(n) << 20 }),

	"queue":  text(setQueue),
	"dryrun": choice(func(d *draft, answer string) { d.request.DryRun = d.request.DryRun || answer == "yes" }, "yes", "no"),
	// Use is accounted by user and queue.
	"project": text(func(*draft, string) error { return nil }),

	"maxcputime":   refuse("use maxWallTime"),
	"filestagein":  refuse("use --ship, or a gf: argument"),
	"filestageout": refuse("use -o, or run gf put in the job"),
}

func refuse(instead string) setter {
	return func(*draft, []value) error { return fmt.Errorf("it is not supported; %s", instead) }
}

func text(set func(*draft, string) error) setter {
	return func(d *draft, values []value) error {
		if len(values) != 1 || isList(values[0]) {
			return errors.New("want one value")
		}
		return set(d, values[0].text)
	}
}

func number(least int, set func(*draft, int)) setter {
	return text(func(d *draft, digits string) error {
		n, err := strconv.Atoi(digits)
		if err != nil || n < least || n > maxNumber {
			return fmt.Errorf("want a whole number from %d to %d, not %s", least, maxNumber, brief(digits))
		}
		set(d, n)
		return nil
	})
}

// choice takes one of the words, in any letter case. set may be nil.
func choice(set func(*draft, string), words ...string) setter {
	return text(func(d *draft, word string) error {
		if !slices.Contains(words, strings.ToLower(word)) {
			return fmt.Errorf("%s is not supported; want %s", brief(word), strings.Join(words, " or "))
		} else if set != nil {
			set(d, strings.ToLower(word))
		}
		return nil
	})
}

func path(field func(*draft) *string) setter {
	return text(func(d *draft, name string) error {
		if scheme, _, isURL := strings.Cut(name, "://"); name == "" || isURL && !strings.Contains(scheme, "/") {
			return fmt.Errorf("want a path, not %s", brief(name))
		}
		*field(d) = name
		return nil
	})
}

func nodePath(field func(*draft) *string) setter {
	return func(d *draft, values []value) error {
		if name := values[0].text; names.HasScheme(name) || strings.HasPrefix(name, "gfout:") {
			return errors.New("want a path on the node; for cluster files, use -o, -e or a gf: argument")
		}
		return path(field)(d, values)
	}
}

// setContact takes the site from HOST[:PORT][/MANAGER][:SUBJECT].
func setContact(d *draft, contact string) error {
	site := strings.TrimPrefix(contact, "https://")
	if d.Site = site[:strings.IndexAny(site+":", ":/")]; d.Site == "" {
		return fmt.Errorf("want a site's name, not %s", brief(contact))
	}
	return nil
}

func setArguments(d *draft, values []value) error {
	for _, v := range values {
		if isList(v) {
			return errors.New("want words, not a list; quote any that has parentheses")
		}
		d.Arguments = append(d.Arguments, v.text)
	}
	return nil
}

func addEnvironment(d *draft, pairs []value) error {
	for _, pair := range pairs {
		if !isPair(pair) {
			return errPairs
		}
		switch name, content, index := pair.list[0].text, pair.list[1].text, strconv.Itoa(len(d.request.Subjobs)); {
		case name == "" || strings.Contains(name, "="):
			return fmt.Errorf("%s cannot name a variable", brief(name))
		case name == indexVariable && content != index:
			return fmt.Errorf("%s is %s in subjob %s; ranks follow the order of the file", name, brief(content), index)
		default:
			d.Environment = append(d.Environment, name+"="+content)
		}
	}
	return nil
}

func limitTime(d *draft, minutes int) {
	limit := time.Duration(minutes) * time.Minute
	d.TimeLimit = min(limit, cmp.Or(d.TimeLimit, limit))
}

func setQueue(d *draft, queue string) error {
	if other := d.request.Queue; other != "" && other != queue {
		return fmt.Errorf("all subjobs wait in one queue, and an earlier one names %s", brief(other))
	}
	d.request.Queue = queue
	return nil
}
