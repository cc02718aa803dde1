package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"gridfield/client"
)

// ParseCount reads a whole number of at least least, in base 10 even if it starts with 0.
func ParseCount(text string, least int) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int(n) < least {
		return 0, fmt.Errorf("want a whole number from %d to %d", least, math.MaxInt32)
	}
	return int(n), nil
}

// ParseSize reads a size such as 64M or 1GiB. Every unit is a power of 1024.
func ParseSize(text string) (int64, error) {
	size, err := units.RAMInBytes(text)
	if err != nil || size <= 0 || size > 1<<60 {
		return 0, errors.New("want a size such as 4096, 64M or 1GiB")
	}
	return size, nil
}

// FormatSize is the reverse of ParseSize, to four digits.
func FormatSize(size int64) string { return units.BytesSize(float64(size)) }

// ParsePriority reads a whole number that may be negative.
func ParsePriority(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, errors.New("want a whole number such as 10 or -10")
	}
	return int(n), nil
}

// ParseList reads a list such as 1,3,5-8.
func ParseList(text string) ([]client.Range, error) {
	var list []client.Range
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := ParseCount(strings.TrimSpace(from), 0)
		last, lastErr := ParseCount(strings.TrimSpace(to), first)
		if firstErr != nil || lastErr != nil {
			return nil, errors.New("want a list such as 1,3,5-8")
		}
		list = append(list, client.Range{First: uint32(first), Last: uint32(last)})
	}
	return list, nil
}

// maxJobIDs is as many jobs as a cluster remembers.
const maxJobIDs = 100_000

// ParseJobIDs reads a list such as 7,10-12,last.
func ParseJobIDs(text string) (ids []client.JobID, err error) {
	for item := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(item) == "last" {
			ids = append(ids, client.LastJob)
			continue
		}
		list, err := ParseList(item)
		if err != nil || list[0].First == 0 {
			return nil, errors.New("want a job's number, a list such as 7,10-12, or last")
		} else if len(ids)+int(list[0].Last-list[0].First) >= maxJobIDs {
			return nil, fmt.Errorf("want at most %d jobs", maxJobIDs)
		}
		for id := list[0].First; id <= list[0].Last; id++ {
			ids = append(ids, client.JobID(id))
		}
	}
	return ids, nil
}
