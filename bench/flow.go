package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const touchRules = 1000

// touchFlow times a workflow of many trivial rules, from nothing or with all of it up to date.
func touchFlow(again bool) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		const nodes, slots = 4, 4
		var rules strings.Builder
		for i := range touchRules {
			fmt.Fprintf(&rules, "out/%d:\n\ttouch out/%[1]d\n", i)
		}
		snakefile := fmt.Sprintf("rule all:\n    input: expand('out/{i}', i=range(%d))\nrule one:\n    output: 'out/{i}'\n    shell: 'touch {output}'\n", touchRules)
		for name, text := range map[string]string{"Makeflow": rules.String(), "Snakefile": snakefile} {
			if err := os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o644); err != nil {
				return "", err
			}
		}
		if err := b.startGridfield(nodes, "--slots", strconv.Itoa(slots)); err != nil {
			return "", err
		}
		r := race{target: fasterThanPeer(10)}
		ran := map[bool]int{false: touchRules}[again]
		r.ours = b.contender("gf flow run", func(answer) error { return b.checkFlow(ran) }, "gf", "flow", "run")
		r.ours.reset = b.step(map[bool]string{false: "gf rm -rf out", true: "gf flow run"}[again])
		made := func(answer) error { return b.expectLines(touchRules, "ls", "out") }
		for name, scheduler := range map[string]string{"snakemake": "ilp", "snakemake --scheduler greedy": "greedy"} {
			if installed(false, "snakemake") && (!again || scheduler == "ilp") {
				run := []string{"snakemake", "--quiet", "--cores", strconv.Itoa(nodes * slots), "--scheduler", scheduler}
				peer := b.contender(name, made, run...)
				peer.reset = b.step(map[bool]string{false: "rm -rf out .snakemake", true: strings.Join(run, " ")}[again])
				r.peers = append(r.peers, peer)
			}
		}
		if again {
			// The check of each run has seen to that.
			r.target = target{"no task runs", func(race) string { return "met" }}
		} else {
			r.floor = b.contender("xargs -P16", made, "sh", "-c", fmt.Sprintf("seq %d | xargs -P%d -I{} sh -c 'touch out/{}'", touchRules, nodes*slots))
			r.floor.reset = b.step("rm -rf out; mkdir out")
		}
		return r.run(b.runs)
	}
}

func (b *bench) step(script string) func() error {
	return func() error { return b.shell(script) }
}

func (b *bench) expectLines(want int, args ...string) error {
	out, err := b.output(args...)
	if got := strings.Count(out, "\n"); err == nil && got != want {
		return fmt.Errorf("%s listed %d files, not %d", args[0], got, want)
	}
	return err
}

func (b *bench) decode(into any, args ...string) error {
	out, err := b.output(args...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(out), into)
}

func (b *bench) checkFlow(ran int) error {
	var job struct{ Tasks []struct{} }
	if err := b.decode(&job, "gf", "job", "--json", "last"); err != nil {
		return err
	} else if len(job.Tasks) != ran {
		return fmt.Errorf("%d tasks ran, not %d", len(job.Tasks), ran)
	}
	return b.expectLines(touchRules, "gf", "ls", "out")
}

// montage replays a recorded run with the plan, and with placement that ignores where data is.
func montage(instance string, timeScale, sizeScale float64) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		const nodes, slots, mostRemote = 8, 2, 10
		file := filepath.Join(os.Getenv("GF_TEST_DATA"), "workflows", instance)
		if _, err := os.Stat(file); err != nil {
			return "| | | | not run: it needs workflows/" + instance + " under GF_TEST_DATA", nil
		}
		if err := b.startGridfield(nodes, "--slots", strconv.Itoa(slots)); err != nil {
			return "", err
		}
		// The worst of the runs. It counts the remote reads of the workflow's own inputs too.
		percent := map[string]float64{}
		replay := func(name, algorithm string) *contender {
			return &contender{name: name, reset: b.step("sync"), run: func() (time.Duration, error) {
				var report struct {
					Makespan     float64
					Remote       float64 `json:"remote_bytes"`
					Intermediate float64 `json:"intermediate_bytes"`
				}
				err := b.decode(&report, "gf", "flow", "replay", "--json", "--algorithm", algorithm,
					"--time-scale", fmt.Sprint(timeScale), "--size-scale", fmt.Sprint(sizeScale), file)
				percent[algorithm] = max(percent[algorithm], 100*report.Remote/report.Intermediate)
				return time.Duration(report.Makespan * float64(time.Second)), err
			}}
		}
		r := race{ours: replay("planned", "auto"), peers: []*contender{replay("ignoring data", "none")}}
		r.target = target{fmt.Sprintf("under %d%% of intermediate bytes read remotely, and no slower", mostRemote), func(r race) string {
			ratio := float64(r.peers[0].median()) / float64(r.ours.median())
			return verdict(percent["auto"] < mostRemote && ratio >= 1, fmt.Sprintf("%.1f%% against %.1f%%; %.2f×", percent["auto"], percent["none"], ratio))
		}}
		return r.run(b.runs)
	}
}
