package drmaa

import (
	"testing"
	"time"
)

func TestAPartialTimeIsTheSoonestThatIsNotPast(t *testing.T) {
	now := time.Date(2027, time.January, 31, 12, 0, 30, 0, time.UTC)
	for text, want := range map[string]string{
		"13:00":                      "2027-01-31 13:00:00",
		"12:00":                      "2027-01-31 12:00:00",
		"11:59:05":                   "2027-02-01 11:59:05",
		"30 08:00":                   "2027-03-30 08:00:00",
		"02/29 08:00":                "2028-02-29 08:00:00",
		"26/05/01 08:00":             "2026-05-01 08:00:00",
		"2102/09/03 16:47:27 -07:30": "2102-09-04 00:17:27",
		"13:00 +02:00":               "2027-02-01 11:00:00",
		"2027/02/29 08:00":           "",
		"13/01 08:00":                "",
		"24:00":                      "",
		"":                           "",
	} {
		got := ""
		if at, err := parseMoment(text, now); err == nil {
			got = at.UTC().Format(time.DateTime)
		}
		if got != want {
			t.Errorf("%q is %q, want %q", text, got, want)
		}
	}
}

func TestALimitCountsFromItsSeconds(t *testing.T) {
	for text, want := range map[string]time.Duration{"90": 90 * time.Second, "2:30": 150 * time.Second, "1:90:0": 150 * time.Minute, "1:2:3:4": 0, "-1": 0} {
		if got, err := parseLimit(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q is %v (%v), want %v", text, got, err, want)
		}
	}
}
