package gf

import (
	"testing"
	_ "time/tzdata"
)

var windows = map[string]string{
	"mon-fri 18:00-08:00": "mon-fri 18:00-08:00", "Sat, Sun": "sat-sun 00:00-24:00", "9:00-24:00": "mon-sun 09:00-24:00",
	"fri-mon,wed 00:30-01:00": "mon,wed,fri-sun 00:30-01:00",
	"":                        "", "mon 18:00": "", "mon tue": "", "mon- 1:00-2:00": "", "24:00-01:00": "", "1:00-2:60": "", "1:00-2:00 mon": "",
}

func TestParseWindow(t *testing.T) {
	for text, want := range windows {
		if got, err := parseWindow(text); (err != nil) != (want == "") || err == nil && formatWindow(got) != want {
			t.Errorf("%q: got %q, %v; want %q", text, formatWindow(got), err, want)
		}
	}
}

func FuzzParseWindow(f *testing.F) {
	for text := range windows {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		window, err := parseWindow(text)
		if err != nil {
			return
		}
		if again, err := parseWindow(formatWindow(window)); err != nil || again != window {
			t.Errorf("got %v, and from that %v, %v", window, again, err)
		}
	})
}

func TestLocalZone(t *testing.T) {
	for variable, want := range map[string]string{
		"Asia/Tokyo": "Asia/Tokyo", ":/usr/share/zoneinfo/Europe/Paris": "Europe/Paris", "": "UTC", "XYZ-3": "UTC",
	} {
		if t.Setenv("TZ", variable); localZone() != want {
			t.Errorf("TZ=%s: got %s", variable, localZone())
		}
	}
}
