package console

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"gridfield/internal/cli/show"
	"gridfield/internal/names"
)

const (
	// With more tasks than drawnTasks in view, they are summed into timeColumns, so that a page's size has a bound.
	drawnTasks  = 1000
	timeColumns = 400
	// maxTracks is how many of a node's tasks are drawn side by side. Any more overlap.
	maxTracks = 16
)

// run is a task's latest attempt, in seconds from the start of the job.
type run struct {
	index, rank int
	kind        string
	start, end  float64
	output      string
}

type taskBar struct {
	segment
	Top         int
	Title, Link string
}

// lane is one node's part of the timeline. It has either Bars or Shapes.
type lane struct {
	Node                             string
	Tasks, Tracks, Height, BarHeight int
	Bars                             []taskBar
	Shapes                           []shape
}

type timeline struct {
	Lanes   []lane
	Ticks   []tick
	Columns int
	// Kinds counts the tasks in view.
	Kinds  map[string]int
	Summed bool
	// Whole is the link that ends a zoom.
	Whole string
	Pager pager

	at       place
	from, to float64
}

func (s *Server) timeline(r *http.Request) (view, error) {
	j, err := s.jobOf(r)
	if err != nil {
		return view{}, err
	}
	runs, now := map[string][]run{}, cmp.Or(j.Ended, time.Now())
	origin := cmp.Or(j.Started, j.Submitted)
	for t, err := range s.cluster.Tasks(r.Context(), j.ID) {
		if err != nil {
			return view{}, err
		} else if t.Started.IsZero() || t.Node == "" {
			continue
		}
		end := cmp.Or(t.Ended, t.Started)
		if t.Running {
			end = now
		}
		one := run{index: t.Index, rank: t.Rank, kind: kindOf(t), start: max(0, t.Started.Sub(origin).Seconds())}
		if one.end = max(one.start, end.Sub(origin).Seconds()); t.StepTask != nil {
			one.output = t.Output
		}
		runs[t.Node] = append(runs[t.Node], one)
	}
	return view{template: "timeline", data: timelineOf(placeOf(r), runs), Every: whileActive(j)}, nil
}

// timelineOf draws the runs, which it has by node. The URL may zoom in, from and to some milliseconds.
func timelineOf(at place, runs map[string][]run) timeline {
	t := timeline{at: at, Columns: timeColumns, Kinds: map[string]int{}, from: float64(at.whole("from")) / 1000, to: float64(at.whole("to")) / 1000}
	if t.to > t.from {
		t.Whole = at.With("from", "", "to", "")
	} else {
		t.from, t.to = 0, 0.001
		for _, list := range runs {
			t.to = max(t.to, slices.MaxFunc(list, func(a, b run) int { return cmp.Compare(a.end, b.end) }).end)
		}
	}
	for node, list := range runs {
		runs[node] = slices.DeleteFunc(list, func(r run) bool { return r.end < t.from || r.start > t.to })
		for _, r := range runs[node] {
			t.Kinds[r.kind]++
		}
	}
	var nodes []string
	nodes, t.Pager = paged(at, "nodes", lanesPerPage, slices.SortedFunc(maps.Keys(runs), names.CompareNodes))
	drawn := 0
	for _, node := range nodes {
		drawn += len(runs[node])
	}
	t.Summed = drawn > drawnTasks
	for _, node := range nodes {
		t.Lanes = append(t.Lanes, t.laneOf(node, runs[node]))
	}
	t.addTicks()
	return t
}

func (t *timeline) addTicks() {
	axis := timeScale(t.to-t.from, 8)
	millis := func(seconds float64) string { return strconv.Itoa(int(math.Round(seconds * 1000))) }
	for i := math.Ceil(t.from/axis.step - 1e-6); i*axis.step < t.to; i++ {
		at := i * axis.step
		t.Ticks = append(t.Ticks, tick{t.position(at), axis.label(at), t.at.With("from", millis(at), "to", millis(at+axis.step))})
	}
}

func (t *timeline) position(seconds float64) percent {
	return min(100, max(0, share(seconds-t.from, t.to-t.from)))
}

// tracksOf deals runs into rows in which none overlap, as far as maxTracks allows.
func tracksOf(runs []run) (tracks [][]run) {
	slices.SortStableFunc(runs, func(a, b run) int { return cmp.Compare(a.start, b.start) })
	for n, r := range runs {
		i := slices.IndexFunc(tracks, func(track []run) bool { return track[len(track)-1].end <= r.start })
		if i < 0 && len(tracks) < maxTracks {
			i, tracks = len(tracks), append(tracks, nil)
		} else if i < 0 {
			i = n % maxTracks
		}
		tracks[i] = append(tracks[i], r)
	}
	return tracks
}

func (t *timeline) laneOf(node string, runs []run) lane {
	const tallestTrack, tallestLane = 14, 64
	tracks := tracksOf(runs)
	l := lane{Node: node, Tasks: len(runs), Tracks: max(1, len(tracks))}
	pitch := min(tallestTrack, tallestLane/l.Tracks)
	l.Height, l.BarHeight = pitch*l.Tracks, pitch-1
	var cells [][]string
	for i, track := range tracks {
		if t.Summed {
			cells = append(cells, t.cellsOf(track))
			continue
		}
		for _, r := range track {
			l.Bars = append(l.Bars, t.barOf(r, i*pitch))
		}
	}
	l.Shapes = shapesOf(cells...)
	return l
}

func (t *timeline) barOf(r run, top int) taskBar {
	const thinnest = 0.25
	title := fmt.Sprintf("Task %d: %s, %s", r.rank, r.kind, show.Seconds(r.end-r.start))
	if r.output != "" {
		title += ", for " + names.Quote(r.output)
	}
	start := min(t.position(r.start), 100-thinnest)
	return taskBar{segment{r.kind, start, max(thinnest, t.position(r.end)-start)}, top, title, fmt.Sprintf("%s?tab=tasks&first=%d", t.at.Bare(), r.index)}
}

// cellsOf gives each column the kind of the task that covers most of it, but lets no failure be hidden.
func (t *timeline) cellsOf(track []run) []string {
	cells, best := make([]string, timeColumns), make([]float64, timeColumns)
	for _, r := range track {
		from, to := float64(t.position(r.start))*timeColumns/100, float64(t.position(r.end))*timeColumns/100
		for column := min(int(from), timeColumns-1); column <= min(int(to), timeColumns-1); column++ {
			cover := min(to, float64(column+1)) - max(from, float64(column))
			if r.kind == "failed" {
				cover = math.Inf(1)
			}
			if cover >= best[column] {
				cells[column], best[column] = r.kind, cover
			}
		}
	}
	return cells
}
