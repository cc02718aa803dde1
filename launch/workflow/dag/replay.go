package dag

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxReplayName keeps a recorded file's name, with its number, within what a filesystem takes.
const maxReplayName = 100

// Replay returns a graph of the same shape in a cluster directory. Each command reads its inputs, sleeps for
// its step's time, and writes zeros. The files that no step makes are listed, and have yet to be stored.
func (g *Graph) Replay(dir string, timeScale, sizeScale float64) (replay *Graph, sources []File) {
	replay = &Graph{Files: make([]File, len(g.Files)), Steps: slices.Clone(g.Steps)}
	for i, file := range g.Files {
		name := fmt.Sprintf("%d-%s.bin", i, plain(path.Base(file.Name)))
		replay.Files[i] = File{Name: name, Path: path.Join(dir, name), Size: int64(float64(file.Size) * sizeScale)}
	}
	needed := make([]bool, len(g.Files))
	for i := len(replay.Steps) - 1; i >= 0; i-- {
		step := &replay.Steps[i]
		lines := []string{"set -e"}
		if step.Inputs != nil {
			lines = append(lines, "find . -type f -exec cat {} + >/dev/null")
		}
		if step.Seconds != nil {
			step.Seconds = new(*step.Seconds * timeScale)
			lines = append(lines, fmt.Sprintf("sleep %.4f", *step.Seconds))
		}
		for _, output := range step.Outputs {
			needed[output] = false
			lines = append(lines, fmt.Sprintf("head -c %d /dev/zero >%s", replay.Files[output].Size, replay.Files[output].Name))
		}
		for _, input := range step.Inputs {
			needed[input] = true
		}
		// What is learned of a replay says nothing of the real thing.
		step.Command, step.Kind = strings.Join(lines, "\n"), "replay of "+step.Kind
	}
	for i, file := range replay.Files {
		if needed[i] {
			sources = append(sources, file)
		}
	}
	return replay, sources
}

// plain leaves nothing that a shell would read as more than a name.
func plain(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name[:min(len(name), maxReplayName)])
}

// IntermediateBytes returns what the steps are expected to read of each other's outputs.
func (g *Graph) IntermediateBytes() (total int64) {
	made := make([]int64, len(g.Files))
	for _, step := range g.Steps {
		for _, input := range slices.Concat(step.Inputs, step.SplitInputs) {
			total += made[input]
		}
		for _, output := range step.Outputs {
			made[output] = g.Files[output].Size
		}
	}
	return total
}
