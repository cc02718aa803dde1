package cli

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "7d": 7 * day, "1d12h": 36 * time.Hour, "0d1h": time.Hour,
		"": 0, "5": 0, "0s": 0, "0d": 0, "-1h": 0, "d": 0, "1d-1h": 0, "1d5": 0, "1.5d": 0, "999999d": 0, "106751d9999h": 0,
	} {
		if got, err := ParseDuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

// eveOfSummerTime is noon on the day before the clocks go forward.
func eveOfSummerTime(tb testing.TB) time.Time {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		tb.Fatal(err)
	}
	return time.Date(2030, time.March, 30, 12, 0, 0, 0, paris)
}

// times gives each text's meaning in the past and in the future, in UTC.
var times = map[string][2]string{
	"2h":                          {"03-30 09:00", "03-30 13:00"},
	"18:30":                       {"03-29 17:30", "03-30 17:30"},
	"9:00":                        {"03-30 08:00", "03-31 07:00"},
	"12:00:00":                    {"03-30 11:00", "03-30 11:00"},
	"11:30Z":                      {"03-29 11:30", "03-30 11:30"},
	"09:00 Asia/Tokyo":            {"03-30 00:00", "03-31 00:00"},
	"01:00+14:00":                 {"03-30 11:00", "03-30 11:00"},
	"2030-07-01":                  {"06-30 22:00", "06-30 22:00"},
	"2030-07-01 UTC":              {"07-01 00:00", "07-01 00:00"},
	"2030-01-31 18:30":            {"01-31 17:30", "01-31 17:30"},
	"2030-01-31 18:30 -0500":      {"01-31 23:30", "01-31 23:30"},
	"2030-01-31T18:30:00.5+05:30": {"01-31 13:00", "01-31 13:00"},
}

func TestParseTime(t *testing.T) {
	now := eveOfSummerTime(t)
	for text, want := range times {
		for i, tense := range []Tense{Past, Future} {
			if got, err := ParseTime(text, now, tense); err != nil || got.UTC().Format("01-02 15:04") != want[i] {
				t.Errorf("%q, tense %d: got %v, %v; want %s", text, tense, got.UTC(), err, want[i])
			}
		}
	}
	for _, text := range []string{"", "5", "-2h", "24:00", "2030-02-30", "01/02/2030", "0001-01-01", "9999-01-01", "18:30 Mars/Olympus", "6:30 pm"} {
		if got, err := ParseTime(text, now, Future); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for text := range times {
		f.Add(text)
	}
	now := eveOfSummerTime(f)
	f.Fuzz(func(t *testing.T, text string) {
		past, pastErr := ParseTime(text, now, Past)
		future, futureErr := ParseTime(text, now, Future)
		if (pastErr == nil) != (futureErr == nil) || !past.Equal(future) && (past.After(now) || future.Before(now)) {
			t.Errorf("got %v, %v and %v, %v", past, pastErr, future, futureErr)
		}
	})
}
