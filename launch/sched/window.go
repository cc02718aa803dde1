package sched

import (
	"cmp"
	"slices"
	"time"

	"gridfield/internal/wire"
)

const (
	minutesPerDay = 24 * 60
	// lookaheadDays takes in the whole of the next window, which may be a week off and a week long.
	lookaheadDays = 16
	// An unbroken span that is longer than a week, even one with an hour added, never ends.
	endlessSpan = 8 * 24 * time.Hour
)

// span is a window on a given day, together with those that adjoin it.
type span struct{ from, to time.Time }

func (s span) length() time.Duration { return s.to.Sub(s.from) }
func (s span) endless() bool         { return s.length() > endlessSpan }

// spans returns the windows from the day before now onwards, in order. One with no days is for every day.
func spans(windows []*wire.Window, now time.Time, zone *time.Location) []span {
	year, month, today := now.In(zone).Date()
	var all, joined []span
	for offset := -1; offset <= lookaheadDays; offset++ {
		day := time.Date(year, month, today+offset, 0, 0, 0, 0, time.UTC)
		for _, w := range windows {
			to := w.ToMinute
			if to <= w.FromMinute {
				to += minutesPerDay
			}
			if w.Days == 0 || w.Days&(1<<day.Weekday()) != 0 {
				all = append(all, span{onClock(day, w.FromMinute, zone), onClock(day, to, zone)})
			}
		}
	}
	slices.SortFunc(all, func(a, b span) int { return a.from.Compare(b.from) })
	for _, next := range all {
		switch last := len(joined) - 1; {
		case next.length() <= 0:
		case last < 0 || next.from.After(joined[last].to):
			joined = append(joined, next)
		case next.to.After(joined[last].to):
			joined[last].to = next.to
		}
	}
	return joined
}

// onClock returns when a zone's clocks first reach a minute of a day. They may skip it, or show it twice.
func onClock(day time.Time, minute uint32, zone *time.Location) time.Time {
	wall := day.Add(time.Duration(minute) * time.Minute)
	under := func(rule time.Time) time.Time {
		_, offset := rule.Zone()
		return wall.Add(-time.Duration(offset) * time.Second).In(zone)
	}
	before := wall.Add(-24 * time.Hour).In(zone)
	_, change := before.ZoneBounds()
	switch {
	case change.IsZero() || under(before).Before(change):
		return under(before)
	case under(change).Before(change):
		return change
	default:
		return under(change)
	}
}

func (q Queue) zone() *time.Location { return cmp.Or(q.Location, time.UTC) }

// longestWindow goes by the clock's face, since a night that daylight saving stretches comes once a year.
func (q Queue) longestWindow() (longest span) {
	for _, s := range spans(q.GetWindows(), time.Unix(0, 0), time.UTC) {
		if s.length() > longest.length() {
			longest = s
		}
	}
	return longest
}

// windowAt returns the window that is open at now, or else the next. It is zero if there is none.
func (q *queueState) windowAt(now time.Time) span {
	if now.Before(q.windowAsOf) || !now.Before(q.window.to) {
		q.window, q.following, q.windowAsOf = span{}, time.Time{}, now
		all := spans(q.Windows, now, q.zone())
		if i := slices.IndexFunc(all, func(s span) bool { return s.to.After(now) }); i >= 0 {
			q.window, q.following = all[i], q.nextWindow(all[i].to, 0)
		}
	}
	return q.window
}

// inWindow reports whether a task of this limit may start. If not, it returns when to ask again.
func (q *queueState) inWindow(now time.Time, limit time.Duration) (open bool, again time.Time) {
	if len(q.GetWindows()) == 0 {
		return true, time.Time{}
	}
	switch w := q.windowAt(now); {
	case w.to.IsZero() || now.Before(w.from):
		return false, w.from
	case w.endless() || !now.Add(limit).After(w.to):
		return true, time.Time{}
	default:
		return false, q.following
	}
}

// nextWindow returns when the first window after now opens that is longer than limit, or the zero time.
func (q Queue) nextWindow(now time.Time, limit time.Duration) time.Time {
	for _, s := range spans(q.Windows, now, q.zone()) {
		if s.from.After(now) && s.length() > limit {
			return s.from
		}
	}
	return time.Time{}
}
