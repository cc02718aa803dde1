package gf

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"gridfield/client"
)

var (
	// weekdays is indexed by time.Weekday.
	weekdays  = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	everyDay  = [7]bool{true, true, true, true, true, true, true}
	errWindow = errors.New("want days, hours or both, such as 'mon-fri 18:00-08:00' or sat,sun")
)

// parseWindow takes missing days for all of them, and missing hours for the whole day.
func parseWindow(text string) (client.Window, error) {
	w, ok := client.Window{Days: everyDay}, true
	words := strings.Fields(strings.ToLower(text))
	if len(words) == 0 {
		return w, errWindow
	}
	if last := len(words) - 1; strings.Contains(words[last], ":") {
		w.From, w.To, ok = parseHours(words[last])
		words = words[:last]
	}
	if ok && len(words) > 0 {
		w.Days, ok = parseDays(strings.Join(words, " "))
	}
	if !ok {
		return w, errWindow
	}
	return w, nil
}

func parseHours(text string) (from, to time.Duration, ok bool) {
	first, last, _ := strings.Cut(text, "-")
	if last == "24:00" {
		last = "00:00"
	}
	start, startErr := time.Parse("15:04", first)
	end, endErr := time.Parse("15:04", last)
	midnight := time.Date(0, time.January, 1, 0, 0, 0, 0, time.UTC)
	return start.Sub(midnight), end.Sub(midnight), startErr == nil && endErr == nil
}

func parseDays(text string) (days [7]bool, ok bool) {
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		day, last := slices.Index(weekdays, from), slices.Index(weekdays, to)
		if day < 0 || last < 0 {
			return days, false
		}
		for days[last] = true; day != last; day = (day + 1) % 7 {
			days[day] = true
		}
	}
	return days, true
}

// formatWindow is the reverse of parseWindow. Its week starts on Monday.
func formatWindow(w client.Window) string {
	var runs []string
	for day := 1; day <= 7; day++ {
		if !w.Days[day%7] {
			continue
		}
		run := weekdays[day%7]
		for first := run; day < 7 && w.Days[(day+1)%7]; {
			day++
			run = first + "-" + weekdays[day%7]
		}
		runs = append(runs, run)
	}
	if w.To == 0 {
		w.To = 24 * time.Hour
	}
	clock := func(d time.Duration) string { return fmt.Sprintf("%02d:%02d", int(d.Hours()), int(d.Minutes())%60) }
	return strings.Join(runs, ",") + " " + clock(w.From) + "-" + clock(w.To)
}

// localZone returns this machine's IANA zone, which the time package knows only as "Local".
func localZone() string {
	link, _ := os.Readlink("/etc/localtime")
	file, _ := os.ReadFile("/etc/timezone")
	candidates := []string{link, string(file)}
	if zone, set := os.LookupEnv("TZ"); set && zone != ":/etc/localtime" {
		candidates = []string{strings.TrimPrefix(zone, ":")}
	}
	for _, candidate := range candidates {
		if _, within, isPath := strings.Cut(candidate, "zoneinfo/"); isPath {
			candidate = within
		}
		if zone, err := parseZone(strings.TrimSpace(candidate)); err == nil {
			return zone
		}
	}
	return "UTC"
}
