package sge

import (
	"encoding/xml"
	"strings"

	"gridfield/client"
	"gridfield/internal/gridengine"
)

func (c *call) printXML(document any) error {
	text, err := xml.MarshalIndent(document, "", "  ")
	if err == nil {
		c.printf("<?xml version='1.0'?>\n%s\n", text)
	}
	return err
}

type xmlListing struct {
	XMLName xml.Name `xml:"job_info"`
	Running struct {
		Instances []xmlInstance `xml:"Queue-List"`
		Rows      []xmlRow      `xml:"job_list"`
	} `xml:"queue_info"`
	Others struct {
		Rows []xmlRow `xml:"job_list"`
	} `xml:"job_info"`
}

type xmlInstance struct {
	Name     string   `xml:"name"`
	Type     string   `xml:"qtype"`
	Used     int      `xml:"slots_used"`
	Reserved int      `xml:"slots_resv"`
	Total    int      `xml:"slots_total"`
	Load     string   `xml:"load_avg,omitempty"`
	Arch     string   `xml:"arch"`
	State    string   `xml:"state,omitempty"`
	Rows     []xmlRow `xml:"job_list"`
}

type xmlRow struct {
	Phase     string       `xml:"state,attr"`
	Job       client.JobID `xml:"JB_job_number"`
	Priority  string       `xml:"JAT_prio"`
	Name      string       `xml:"JB_name"`
	Owner     string       `xml:"JB_owner"`
	State     string       `xml:"state"`
	Started   string       `xml:"JAT_start_time,omitempty"`
	Submitted string       `xml:"JB_submission_time,omitempty"`
	Instance  string       `xml:"queue_name"`
	Slots     int          `xml:"slots"`
	Tasks     string       `xml:"tasks,omitempty"`
}

func (l *listing) xmlRow(r row) xmlRow {
	x := xmlRow{
		Phase: map[phase]string{running: "running", pending: "pending", finished: "zombie"}[r.phase], Job: r.job.ID, Priority: r.priority(),
		Name: r.job.Name, Owner: r.job.User, State: r.state(), Instance: r.instance(l.queues), Slots: r.slots, Tasks: r.tasks,
	}
	if since := r.since.Format("2006-01-02T15:04:05"); r.phase == running {
		x.Started = since
	} else {
		x.Submitted = since
	}
	return x
}

// document puts what runs under its instance, with -f.
func (l *listing) document(instances []instance) (document xmlListing) {
	for _, in := range instances {
		x := xmlInstance{
			Name: in.fullName(), Type: queueType, Used: in.node.SlotsUsed, Total: in.node.Slots,
			Load: loadOf(in.node, ""), Arch: gridengine.Arch(in.node.Arch), State: in.state(),
		}
		for _, r := range in.rows {
			x.Rows = append(x.Rows, l.xmlRow(r))
		}
		document.Running.Instances = append(document.Running.Instances, x)
	}
	for _, r := range l.rows {
		if r.phase != running {
			document.Others.Rows = append(document.Others.Rows, l.xmlRow(r))
		} else if !l.has("-f") {
			document.Running.Rows = append(document.Running.Rows, l.xmlRow(r))
		}
	}
	return document
}

type xmlDetails struct {
	XMLName xml.Name    `xml:"detailed_job_info"`
	Jobs    []xmlDetail `xml:"djob_info>element"`
}

type xmlUnknown struct {
	XMLName xml.Name `xml:"unknown_jobs"`
	Names   []string `xml:"ST_name"`
}

type xmlDetail struct {
	Job          client.JobID  `xml:"JB_job_number"`
	Submitted    int64         `xml:"JB_submission_time"`
	Owner        string        `xml:"JB_owner"`
	Account      string        `xml:"JB_account"`
	Join         bool          `xml:"JB_merge_stderr"`
	Notify       bool          `xml:"JB_notify"`
	Name         string        `xml:"JB_job_name"`
	Env          []xmlVariable `xml:"JB_env_list>job_sublist"`
	Script       string        `xml:"JB_script_file,omitempty"`
	Running      []xmlTask     `xml:"JB_ja_tasks>ulong_sublist"`
	Dir          string        `xml:"JB_cwd,omitempty"`
	Predecessors []xmlJob      `xml:"JB_jid_predecessor_list>job_predecessors"`
	Successors   []xmlJob      `xml:"JB_jid_successor_list>ulong_sublist"`
	Deadline     int64         `xml:"JB_deadline"`
	Begin        int64         `xml:"JB_execution_time"`
	Priority     int           `xml:"JB_priority"`
	First        int           `xml:"JB_ja_structure>task_id_range>RN_min"`
	Last         int           `xml:"JB_ja_structure>task_id_range>RN_max"`
	Step         int           `xml:"JB_ja_structure>task_id_range>RN_step"`
}

type xmlVariable struct {
	Name  string `xml:"VA_variable"`
	Value string `xml:"VA_value"`
}

type xmlTask struct {
	Status  int   `xml:"JAT_status"`
	Number  int   `xml:"JAT_task_number"`
	Started int64 `xml:"JAT_start_time"`
}

type xmlJob struct {
	Job client.JobID `xml:"JRE_job_number"`
}

// Grid Engine's code for a task that runs, and what it adds to priorities to keep them above zero.
const statusRunning, priorityBase = 128, 1024

func (d detail) xml() xmlDetail {
	tasks := gridengine.SpanOf(d.JobInfo)
	if !tasks.IsArray() {
		tasks = gridengine.OneTask(1)
	}
	x := xmlDetail{
		Job: d.ID, Submitted: d.Submitted.Unix(), Owner: d.User, Account: d.variable("SGE_ACCOUNT"), Join: d.setup.JoinStreams, Notify: d.notifies(),
		Name: d.Name, Script: d.variable("JOB_SCRIPT"), Dir: d.setup.Dir, Deadline: max(0, d.Deadline.Unix()), Begin: max(0, d.Begin.Unix()),
		Priority: priorityBase + d.Priority, First: tasks.First, Last: tasks.Last, Step: tasks.Step,
	}
	for _, variable := range d.setup.Env {
		name, value, _ := strings.Cut(variable, "=")
		if rest, found := strings.CutPrefix(name, "SGE_O_"); found {
			x.Env = append(x.Env, xmlVariable{"__SGE_PREFIX__O_" + rest, value})
		}
	}
	for _, task := range d.running {
		x.Running = append(x.Running, xmlTask{statusRunning, tasks.First + task.Index*tasks.Step, task.Started.Unix()})
	}
	for _, id := range d.Awaited {
		x.Predecessors = append(x.Predecessors, xmlJob{id})
	}
	for _, id := range d.successors {
		x.Successors = append(x.Successors, xmlJob{id})
	}
	return x
}
