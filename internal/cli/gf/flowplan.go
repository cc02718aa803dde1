package gf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/gantt"
	"gridfield/launch/workflow/plan"
	"gridfield/launch/workflow/wfformat"
)

func flowPlanCommand() *urfave.Command {
	return &urfave.Command{
		Name: "plan", Usage: "plan a workflow on a platform, without a cluster", ArgsUsage: "WORKFLOW [TARGET...]", Action: planFlow,
		Description: "WORKFLOW is a rules file, each of whose rules counts as 1 s, or WfFormat 1.5 JSON. A platform is a file such as:\n" +
			`{"sites": [{"name": "a", "nodes": 8, "slots": 2, "speed": 1.0}], "lan_bytes_per_s": 125e6, "wan_bytes_per_s": 12.5e6}`,
		Flags: []urfave.Flag{
			textFlag("platform", "plan for the sites in `FILE`"),
			textFlag("algorithm", "plan with `NAME`: heft, adaptive or hierarchical (the default for several sites; else adaptive)"),
			textFlag("gantt", "draw the plan as SVG in `FILE`, or - for stdout"),
			jsonFlag(),
		},
	}
}

type planReport struct {
	Algorithm   string        `json:"algorithm"`
	Makespan    float64       `json:"makespan"`
	PlanSeconds float64       `json:"plan_seconds"`
	RemoteBytes int64         `json:"remote_bytes"`
	WANBytes    int64         `json:"wan_bytes"`
	Tasks       []plannedTask `json:"tasks"`
}

type plannedTask struct {
	ID    string  `json:"id"`
	Site  string  `json:"site"`
	Node  int32   `json:"node"`
	Slot  int32   `json:"slot"`
	Start float64 `json:"start"`
	End   float64 `json:"end"`
}

func planFlow(c *urfave.Context) error {
	switch {
	case c.NArg() == 0 || !c.IsSet("platform"):
		return cli.Usagef("plan needs --platform FILE, and a WORKFLOW")
	case c.String("gantt") == "-" && c.Bool("json"):
		return cli.Usagef("--json and --gantt - would both write to stdout")
	}
	platform, err := readAs(c.String("platform"), plan.ParsePlatform)
	if err != nil {
		return err
	}
	algorithm := strings.ToLower(cmp.Or(c.String("algorithm"), map[bool]string{false: "adaptive", true: "hierarchical"}[len(platform.Sites) > 1]))
	planner, err := plan.Named(algorithm)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	graph, err := readWorkflow(c.Args().First(), c.Args().Tail())
	if err != nil {
		return err
	}
	model := graph.Model()
	began := time.Now()
	schedule, err := planner.Plan(model, platform)
	report := planReport{Algorithm: algorithm, PlanSeconds: time.Since(began).Seconds(), Tasks: make([]plannedTask, len(schedule))}
	if err != nil {
		return err
	}
	report.Makespan, report.RemoteBytes, report.WANBytes = schedule.Makespan(), schedule.RemoteBytes(model), schedule.WANBytes(model)
	for i, b := range schedule {
		report.Tasks[i] = plannedTask{graph.Steps[i].Place, platform.Sites[b.Site].Name, b.Node, b.Slot, b.Start, b.End}
	}
	if c.String("gantt") == "-" {
		return gantt.Write(os.Stdout, graph, platform, schedule)
	} else if c.IsSet("gantt") {
		file, err := os.Create(c.String("gantt"))
		if err == nil {
			err = errors.Join(gantt.Write(file, graph, platform, schedule), file.Close())
		}
		if err != nil {
			return err
		}
	}
	return report.print(c.Bool("json"))
}

func (r planReport) print(asJSON bool) error {
	if asJSON {
		return printJSON(r)
	}
	return printFields(os.Stdout, "Algorithm", r.Algorithm, "Tasks", fmt.Sprint(len(r.Tasks)), "Makespan", fmt.Sprintf("%.6g s", r.Makespan),
		"Between nodes", cli.FormatSize(r.RemoteBytes), "Between sites", cli.FormatSize(r.WANBytes), "Planned in", fmt.Sprintf("%.3g s", r.PlanSeconds))
}

// readBounded stops one byte past the most that any of the parsers takes.
func readBounded(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, wfformat.MaxSize+1))
}

// readAs parses a local file, and names it in the error.
func readAs[T any](file string, parse func([]byte) (T, error)) (value T, _ error) {
	data, err := readBounded(file)
	if err != nil {
		return value, err
	}
	if value, err = parse(data); err != nil {
		return value, fmt.Errorf("%s: %w", names.Quote(file), err)
	}
	return value, nil
}

// readWorkflow gives each step a Place of its own, which for a rule is its first output.
func readWorkflow(file string, targets []string) (*dag.Graph, error) {
	data, err := readBounded(file)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(strings.ToLower(file), ".json") || bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n\ufeff"), []byte("{")) {
		if len(targets) > 0 {
			return nil, cli.Usagef("%s is a recorded workflow, which has no targets", names.Quote(file))
		}
		graph, err := wfformat.Read(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", names.Quote(file), err)
		}
		return graph, nil
	}
	graph, err := client.LoadLocalRules(file, data, targets)
	if err != nil {
		return nil, err
	}
	for i := range graph.Steps {
		if step := &graph.Steps[i]; len(step.Outputs) > 0 {
			step.Place = graph.Files[step.Outputs[0]].Name
		}
	}
	return graph, nil
}
