package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gridfield/client"
	"gridfield/internal/cli/show"
)

const (
	// namedSeries is how many users or queues have a colour of their own.
	namedSeries = 6
	// A chart has the latest periods, and at least a few so that one does not fill it.
	fewestPeriods, mostPeriods = 7, 120
)

// series is one user or queue, or all the rest.
type series struct {
	Name, Class, Total string
	Bar                []segment
}

type block struct {
	Class, Title        string
	X, Y, Width, Height percent
}

// chart has a column for each period, with a block for each series.
type chart struct {
	Series        []series
	Blocks        []block
	Levels, Dates []tick
	// Cut is set if earlier periods did not fit.
	Cut bool
}

func (m measure) format(value float64) string {
	if m.isTime {
		return show.Seconds(value)
	}
	return number(int(value))
}

func groupOf(a client.Account) string { return cmp.Or(a.User, a.Queue) }

// chartOf takes the totals with the largest first, and the same accounts by period.
func chartOf(m measure, totals, periods []client.Account, monthly bool) (c chart) {
	places := c.addSeries(m, totals)
	dates, layout := datesOf(periods, monthly), map[bool]string{false: "Jan 2", true: "Jan 2006"}[monthly]
	values, heights := make([][namedSeries + 1]float64, len(dates)), make([]float64, len(dates))
	for _, a := range periods {
		column, shown := slices.BinarySearchFunc(dates, a.Period, time.Time.Compare)
		if place, known := places[groupOf(a)]; shown && known {
			values[column][place] += m.of(a)
			heights[column] += m.of(a)
		}
		c.Cut = c.Cut || !shown
	}
	axis := countScale(slices.Max(heights), 5)
	if m.isTime {
		axis = timeScale(slices.Max(heights), 5)
	}
	steps := max(1, math.Ceil(slices.Max(heights)/axis.step))
	for i := 0.0; i <= steps; i++ {
		c.Levels = append(c.Levels, tick{At: 100 - share(i, steps), Label: axis.label(i * axis.step)})
	}
	width := share(1, len(dates))
	for column, date := range dates {
		left, top := percent(column)*width, percent(100)
		if (len(dates)-1-column)%((len(dates)+6)/7) == 0 {
			c.Dates = append(c.Dates, tick{At: left + width/2, Label: date.Format(layout)})
		}
		for place, s := range c.Series {
			if value := values[column][place]; value > 0 {
				height := share(value, steps*axis.step)
				top -= height
				c.Blocks = append(c.Blocks, block{s.Class, fmt.Sprintf("%s, %s: %s", s.Name, date.Format(layout), m.format(value)), left + width*0.14, top, width * 0.72, height})
			}
		}
	}
	return c
}

// addSeries returns the place of each user's or queue's series.
func (c *chart) addSeries(m measure, totals []client.Account) map[string]int {
	places, sums := map[string]int{}, make([]float64, min(len(totals), namedSeries+1))
	for i, a := range totals {
		places[groupOf(a)] = min(i, namedSeries)
		sums[min(i, namedSeries)] += m.of(a)
	}
	for i, sum := range sums {
		s := series{Name: groupOf(totals[i]), Class: fmt.Sprint("series", i), Total: m.format(sum)}
		if others := len(totals) - namedSeries; i == namedSeries && others > 1 {
			s.Name = count(others, "other")
		}
		s.Bar = stack(segment{Class: s.Class, Width: share(sum, slices.Max(sums))})
		c.Series = append(c.Series, s)
	}
	return places
}

// datesOf returns the periods to draw, in order, with those in which nothing ended.
func datesOf(accounts []client.Account, monthly bool) (dates []time.Time) {
	byPeriod := func(a, b client.Account) int { return a.Period.Compare(b.Period) }
	first, date := slices.MinFunc(accounts, byPeriod).Period, slices.MaxFunc(accounts, byPeriod).Period
	for len(dates) < fewestPeriods || len(dates) < mostPeriods && !date.Before(first) {
		if dates = append(dates, date); monthly {
			date = date.AddDate(0, -1, 0)
		} else {
			date = date.AddDate(0, 0, -1)
		}
	}
	slices.Reverse(dates)
	return dates
}
