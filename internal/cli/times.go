package cli

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads a time above zero, with its unit. It may start with whole days, as in 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	bad := errors.New("want a duration such as 90s, 2h or 7d")
	var whole time.Duration
	if count, rest, found := strings.Cut(text, "d"); found {
		days, err := ParseCount(count, 0)
		if err != nil || days > int(math.MaxInt64/day) {
			return 0, bad
		}
		whole, text = time.Duration(days)*day, "0s"+rest
	}
	part, err := time.ParseDuration(text)
	if err != nil || whole+part <= 0 {
		return 0, bad
	}
	return whole + part, nil
}

// Tense says on which side of now a duration, or a time of day with no date, lies.
type Tense int

// The tenses.
const (
	Past   Tense = -1
	Future Tense = 1
)

var (
	clockLayouts = []string{"15:04", "15:04:05"}
	dateLayouts  = []string{"2006-01-02", "2006-01-02 15:04", "2006-01-02 15:04:05", "2006-01-02T15:04", "2006-01-02T15:04:05"}
	zoneLayouts  = []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700"}
)

// ParseTime reads a duration from now, a time of day, a date, or a date and a time. The last three are in now's zone,
// unless they end with an offset, or with a space and an IANA name.
func ParseTime(text string, now time.Time, tense Tense) (time.Time, error) {
	if duration, err := ParseDuration(text); err == nil {
		return now.Add(time.Duration(tense) * duration), nil
	}
	zone := now.Location()
	if space := strings.LastIndexByte(text, ' '); space > 0 {
		if name := text[space+1:]; name > "A" && name != "Z" {
			var err error
			if zone, err = time.LoadLocation(name); err != nil {
				return time.Time{}, errors.New("want a zone such as UTC, Europe/Paris or +01:00")
			}
			text = text[:space]
		}
	}
	if t, ok := parseIn(dateLayouts, text, zone); ok {
		// Times travel as nanoseconds since 1970, of which zero stands for none.
		if t.Year() <= 1970 || t.Year() > 2200 {
			return time.Time{}, errors.New("want a year from 1971 to 2200")
		}
		return t, nil
	}
	if clock, ok := parseIn(clockLayouts, text, zone); ok {
		return nearest(clock, now, tense), nil
	}
	return time.Time{}, fmt.Errorf("want a time such as 2h, 18:30, %[1]s or '%[1]s 18:30'", now.Format(time.DateOnly))
}

func parseIn(layouts []string, text string, zone *time.Location) (time.Time, bool) {
	for _, layout := range layouts {
		for _, suffix := range zoneLayouts {
			if t, err := time.ParseInLocation(layout+suffix, text, zone); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

// nearest returns the next, or the last, moment at which the time of day is that of clock.
func nearest(clock, now time.Time, tense Tense) time.Time {
	year, month, today := now.In(clock.Location()).Date()
	for date := today; ; date += int(tense) {
		t := time.Date(year, month, date, clock.Hour(), clock.Minute(), clock.Second(), 0, clock.Location())
		if now.Compare(t) != int(tense) {
			return t
		}
	}
}
