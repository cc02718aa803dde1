// Package hostlist reads lists of hosts, as ssh users and Slurm write them.
package hostlist

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	// MaxHosts bounds a list. Each host takes a process and three pipes on the machine that starts them.
	MaxHosts = 1024
	// maxItem bounds an item with its ranges, and so the work of expanding it.
	maxItem = 8192
)

var errTooMany = fmt.Errorf("want at most %d hosts", MaxHosts)

// Expand returns the names in a list such as a,n[01-04,7],rack[1-2]n[1-8]. Commas and blanks separate its items.
func Expand(list string) (all []string, err error) {
	inRange := false
	start := 0
	for i, c := range list + "," {
		switch {
		case c == '[' || c == ']':
			inRange = c == '['
		case i == len(list) || !inRange && strings.ContainsRune(", \t\r\n", c):
			if item := list[start:i]; len(item) > maxItem {
				return nil, fmt.Errorf("want at most %d bytes between commas", maxItem)
			} else if item != "" {
				if all, err = expand(all, "", item); err != nil {
					return nil, err
				}
			}
			start = i + 1
		}
	}
	return all, nil
}

func expand(all []string, done, rest string) (_ []string, err error) {
	before, rest, opens := strings.Cut(rest, "[")
	ranges, after, closes := strings.Cut(rest, "]")
	switch {
	case opens != closes || strings.Contains(before, "]"):
		return nil, errors.New("its brackets do not match")
	case len(all) == MaxHosts:
		return nil, errTooMany
	case !opens:
		return append(all, done+before), nil
	}
	for item := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 31)
		last, lastErr := strconv.ParseUint(to, 10, 31)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, errors.New("want rising numbers in brackets, such as n[1-4,7]")
		}
		for n := first; n <= last; n++ {
			if all, err = expand(all, fmt.Sprintf("%s%s%0*d", done, before, len(from), n), after); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}
