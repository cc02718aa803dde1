package console

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/cli/show"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const jobsPerPage = 50

type jobTable struct {
	Jobs  []client.JobInfo
	Total int
	Pager pager
}

func jobTableOf(at place, parameter string, jobs []client.JobInfo) jobTable {
	t := jobTable{Total: len(jobs)}
	t.Jobs, t.Pager = paged(at, parameter, jobsPerPage, jobs)
	return t
}

type jobList struct {
	Place        place
	Queues       []client.Queue
	Pools        []client.Pool
	Active, Over jobTable
	// All is set if the list goes back as far as the cluster remembers.
	All bool
}

func (s *Server) jobs(r *http.Request) (_ view, err error) {
	at := placeOf(r)
	list, recent := jobList{Place: at, All: at.Get("all") != "" || at.Get("q") != ""}, jobsPerPage
	if list.All {
		recent = math.MaxInt32
	}
	var active, over []client.JobInfo
	for j, err := range s.cluster.Jobs(r.Context(), recent) {
		switch {
		case err != nil:
			return view{}, err
		case !matches(at.Get("q"), fmt.Sprint(j.ID), j.Name, j.User, j.Queue, show.State(j), j.Command):
		case j.ExitCode == nil:
			active = append(active, j)
		default:
			over = append(over, j)
		}
	}
	// Those that have started come first, however many wait.
	waits := map[client.JobState]int{client.JobQueued: 1, client.JobHeld: 1}
	slices.SortStableFunc(active, func(a, b client.JobInfo) int { return waits[a.State] - waits[b.State] })
	slices.Reverse(over)
	list.Active, list.Over = jobTableOf(at, "active", active), jobTableOf(at, "page", over)
	list.Queues, list.Pools, err = s.cluster.Queues(r.Context())
	return view{"jobs", list, "Jobs", live}, err
}

func tallyBar(t client.Tally) []segment {
	part := func(class string, n int) segment { return segment{Class: class, Width: share(n, t.Tasks)} }
	return stack(part("fresh", t.UpToDate), part("done", t.Succeeded), part("failed", t.Failed), part("stopped", t.Stopped), part("running", t.Running))
}

func jobBar(j client.JobInfo) []segment {
	return tallyBar(client.Tally{
		Tasks: j.TaskCount, Running: j.TasksRunning, Failed: j.TasksFailed, Stopped: j.TasksStopped, UpToDate: j.TasksUpToDate,
		Succeeded: j.TasksFinished - j.TasksFailed - j.TasksStopped - j.TasksUpToDate,
	})
}

func jobID(r *http.Request) (client.JobID, error) {
	ids, err := cli.ParseJobIDs(r.PathValue("id"))
	if err != nil || len(ids) != 1 {
		return 0, wire.Faultf(wire.Fault_NOT_FOUND, "there is no job %s", names.Quote(r.PathValue("id")))
	}
	return ids[0], nil
}

func (s *Server) jobOf(r *http.Request) (client.JobInfo, error) {
	id, err := jobID(r)
	if err != nil {
		return client.JobInfo{}, err
	}
	return s.cluster.Job(r.Context(), id)
}

// whileActive is how often a part of a job's page is fetched. The page has it fetched again if the job is retried.
func whileActive(j client.JobInfo) time.Duration {
	if j.ExitCode != nil && j.TasksRunning == 0 {
		return 0
	}
	return live
}

type jobPage struct {
	Job      client.JobInfo
	Place    place
	Tab      string
	Tabs     []string
	Facts    []field
	Subjobs  table
	CanRetry bool
}

func (s *Server) job(r *http.Request) (view, error) {
	j, err := s.jobOf(r)
	if err != nil {
		return view{}, err
	}
	page := jobPage{Job: j, Place: placeOf(r), Tabs: []string{"timeline", "logs", "tasks"}}
	page.CanRetry = j.State == client.JobFailed && !j.Workflow && j.User == s.cluster.User()
	if j.Workflow {
		page.Tabs = slices.Insert(page.Tabs, 0, "graph")
	}
	page.Tab = page.Tabs[max(0, slices.Index(page.Tabs, page.Place.Get("tab")))]
	inHeading := []string{"job", "name", "state", "command"}
	page.Facts = slices.DeleteFunc(fieldsOf(show.JobFields(j)...), func(f field) bool { return f.Value == "-" || slices.Contains(inHeading, f.Name) })
	if j.SubjobCount > 0 {
		var subjobs []client.SubjobInfo
		subjobs, err = s.cluster.Subjobs(r.Context(), j.ID)
		page.Subjobs.Header = show.SubjobHeader()
		for _, sub := range subjobs {
			page.Subjobs.Rows = append(page.Subjobs.Rows, show.SubjobCells(sub))
		}
	}
	return view{"job", page, fmt.Sprintf("Job %d, %s", j.ID, j.State), cmp.Or(whileActive(j), 3*live)}, err
}

// Part returns the URL of one of the page's parts. It changes when the job ends or is retried, so that the part is fetched then.
func (p jobPage) Part(name string) string {
	return p.Place.With("part", name, "as", fmt.Sprint(p.Job.ID, "-", p.Job.Round, "-", p.Job.State))
}

func (s *Server) why(r *http.Request) (view, error) {
	j, err := s.jobOf(r)
	if err != nil {
		return view{}, err
	}
	lines, err := s.cluster.Why(r.Context(), j.ID)
	return view{template: "why", data: lines, Every: whileActive(j)}, err
}

func (s *Server) control(r *http.Request) (outcome, error) {
	verb := r.PathValue("verb")
	change := map[string]func(context.Context, client.JobID) (client.JobInfo, error){
		"hold": s.cluster.Hold, "release": s.cluster.Release, "cancel": s.cluster.Cancel, "retry": s.cluster.Retry,
	}[verb]
	id, err := jobID(r)
	if err != nil {
		return outcome{}, err
	} else if change == nil {
		return outcome{}, wire.Faultf(wire.Fault_NOT_FOUND, "there is no action %s", names.Quote(verb))
	}
	j, err := change(r.Context(), id)
	return outcome{message: fmt.Sprintf("Job %d: %s.", j.ID, show.State(j))}, err
}
