package console

import (
	"math"
	"net/http"
	"slices"
	"strconv"

	"gridfield/client"
	"gridfield/internal/cli/show"
)

const tasksPerPage = 100

// kindOf returns a task's class. Whether it read from another node is known only once it has ended.
func kindOf(t client.Task) string {
	switch {
	case t.Running:
		return "running"
	case t.Stopped || t.ExitCode == nil:
		return "stopped"
	case *t.ExitCode != 0:
		return "failed"
	case t.Local:
		return "local"
	}
	return "remote"
}

type taskRow struct {
	Index int
	Kind  string
	Cells []string
}

type taskList struct {
	Place  place
	Kinds  []string
	Box    string
	Header []string
	Rows   []taskRow
	Pager  pager
}

// tasks lists those from an index on, of one kind or in one box of the graph if the URL says so.
func (s *Server) tasks(r *http.Request) (view, error) {
	j, err := s.jobOf(r)
	if err != nil {
		return view{}, err
	}
	at := placeOf(r)
	list := taskList{Place: at, Kinds: []string{"running", "failed", "local", "remote", "stopped"}, Header: show.TaskHeader(j)}
	var steps []int
	if j.Workflow && at.Get("box") != "" {
		if list.Box, steps, err = s.stepsInBox(r.Context(), j.ID, at.whole("box")); err != nil {
			return view{}, err
		}
	}
	first := min(at.whole("first"), j.TaskCount)
	for task, err := range s.cluster.TasksBetween(r.Context(), j.ID, client.Range{First: uint32(first), Last: math.MaxInt32}) {
		if err != nil {
			return view{}, err
		} else if kind := at.Get("kind"); kind != "" && kind != kindOf(task) {
			continue
		} else if steps != nil && !contains(steps, task.Step) {
			continue
		} else if len(list.Rows) == tasksPerPage {
			list.Pager.Next = at.With("first", strconv.Itoa(task.Index))
			break
		}
		list.Rows = append(list.Rows, taskRow{task.Index, kindOf(task), show.TaskCells(task)})
	}
	list.addLinks(first, j.TaskCount)
	return view{template: "tasks", data: list, Every: whileActive(j)}, nil
}

func contains(sorted []int, n int) bool {
	_, found := slices.BinarySearch(sorted, n)
	return found
}

func (l *taskList) addLinks(first, total int) {
	link := func(index int) string { return l.Place.With("first", strconv.Itoa(max(0, index))) }
	// Only without a filter is it known where other pages start.
	plain := l.Place.Get("kind") == "" && l.Box == ""
	if first > 0 {
		if l.Pager.First = link(0); plain {
			l.Pager.Previous = link(first - tasksPerPage)
		}
	}
	if l.Pager.Next != "" && plain {
		l.Pager.Last = link(total - tasksPerPage)
	}
	if l.Pager != (pager{}) {
		l.Pager.Text = number(len(l.Rows)) + " of " + count(total, "task")
	}
}
