package drmaa

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gridfield/internal/gridengine"
)

// momentPattern is [[[[CC]YY/]MM/]DD ]hh:mm[:ss][ {-|+}UU:uu].
var momentPattern = regexp.MustCompile(
	`^(?:(?:(?:(\d\d)?(\d\d)/)?(\d\d?)/)?(\d\d?) +)?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d|6[01]))?(?: *([-+])(0?\d|1[0-4]):([0-5]\d))?$`)

var errMoment = errors.New("want a time that exists, as [[[[CC]YY/]MM/]DD ]hh:mm[:ss][ {-|+}UU:uu]")

// leapYearGap is the most years that lie between two 29ths of February.
const leapYearGap = 8

// parseMoment fills in the parts of the date that are left out, to give the soonest such time that is not past.
func parseMoment(text string, now time.Time) (time.Time, error) {
	parts := momentPattern.FindStringSubmatch(text)
	if parts == nil {
		return time.Time{}, errMoment
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits)
		return n
	}
	century, year, month, day, sign := parts[1], parts[2], parts[3], parts[4], parts[8]
	if sign != "" {
		now = now.In(time.FixedZone("", number(sign+"1")*(number(parts[9])*3600+number(parts[10])*60)))
	}
	from := now
	if year != "" {
		hundreds := now.Year() / 100
		if century != "" {
			hundreds = number(century)
		}
		from = time.Date(100*hundreds+number(year), time.January, 1, 0, 0, 0, 0, now.Location())
	}
	fits := func(given string, value int) bool { return given == "" || number(given) == value }
	for days := range leapYearGap * 366 {
		y, m, d := time.Date(from.Year(), from.Month(), from.Day()+days, 0, 0, 0, 0, time.UTC).Date()
		at := time.Date(y, m, d, number(parts[5]), number(parts[6]), number(parts[7]), 0, now.Location())
		// A client that writes the present minute means now, and not tomorrow.
		if fits(year, y%100) && fits(month, int(m)) && fits(day, d) && (year != "" || now.Sub(at) < time.Minute) {
			return at, nil
		}
	}
	return time.Time{}, errMoment
}

// parseLimit reads [[h:]m:]s.
func parseLimit(text string) (time.Duration, error) {
	if text == "" {
		// It turns a number into that many zero bytes.
		return 0, errors.New("the limit is empty; python-drmaa needs it as bytes, such as b'60'")
	}
	if strings.Count(text, ":") == 1 {
		text = "0:" + text
	}
	return gridengine.ParseDuration(text)
}
