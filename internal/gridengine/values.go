package gridengine

import (
	"cmp"
	"errors"
	"math"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode"

	"gridfield/client"
	"gridfield/internal/lazy"
)

// List splits at commas and blanks.
func List(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
}

// Matches reports whether a name is the pattern itself, or fits it as a glob.
func Matches(pattern, name string) bool {
	fits, _ := path.Match(pattern, name)
	return fits || pattern == name
}

func parseYes(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "y", "yes":
		return true, nil
	case "n", "no":
		return false, nil
	}
	return false, errors.New("want y or n")
}

// ParseDate reads [[CC]YY]MMDDhhmm[.SS], in local time.
func ParseDate(text string) (time.Time, error) {
	minute, second, _ := strings.Cut(text, ".")
	year := time.Now().Format("2006")
	if missing := len("CCYYMMDDhhmm") - len(minute); missing == 2 || missing == 4 {
		minute = year[:missing] + minute
	}
	t, err := time.ParseInLocation("200601021504 05", minute+" "+cmp.Or(second, "00"), time.Local)
	if err != nil {
		return t, errors.New("want a time as [[CC]YY]MMDDhhmm[.SS]")
	}
	return t, nil
}

// parseSlots reads a list of N, N-M, N- and -M.
func parseSlots(text string) (list []client.Range, _ error) {
	count := between(1, math.MaxInt32)
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if to = cmp.Or(to, strconv.Itoa(math.MaxInt32)); isRange {
			from = cmp.Or(from, "1")
		} else {
			to = from
		}
		least, leastErr := count(from)
		most, mostErr := count(to)
		if leastErr != nil || mostErr != nil || most < least {
			return nil, errors.New("want slots such as 4 or 2-8")
		}
		list = append(list, client.Range{First: uint32(least), Last: uint32(most)})
	}
	return list, nil
}

func unlimited(text string) bool { return strings.EqualFold(text, "infinity") }

var clockForm = lazy.Regexp(`^(?:(\d*):(\d*):)?(\d*(?:\.\d+)?)$`)

// ParseDuration reads seconds or HOURS:MINUTES:SECONDS, in which an empty part is 0. INFINITY is 0.
func ParseDuration(text string) (time.Duration, error) {
	if unlimited(text) {
		return 0, nil
	}
	if parts := clockForm().FindStringSubmatch(text); parts != nil {
		if d, err := time.ParseDuration("0" + parts[1] + "h0" + parts[2] + "m0" + parts[3] + "s"); err == nil && d > 0 && d < math.MaxInt64/2 {
			return d, nil
		}
	}
	return 0, errors.New("want a time above zero, as seconds or HH:MM:SS")
}

var sizeForm = lazy.Regexp(`^(\d+\.?\d*|\.\d+)(?:([kmgtKMGT])[bB]?)?$`)

// parseSize reads bytes, where k, m, g and t are powers of 1000 and their capitals are powers of 1024. INFINITY is 0.
func parseSize(text string) (int64, error) {
	if unlimited(text) {
		return 0, nil
	}
	if parts := sizeForm().FindStringSubmatch(text); parts != nil {
		units := map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}
		if n, err := strconv.ParseFloat(parts[1], 64); err == nil && n*units[parts[2]] < 1<<60 {
			return int64(n * units[parts[2]]), nil
		}
	}
	return 0, errors.New("want a size such as 512M or 1.5G")
}
