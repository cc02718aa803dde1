package dag

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"gridfield/internal/names"
)

const maxLabel = 80

// Graphviz reads both backslashes and HTML entities in a label.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func label(text string) string {
	runes := []rune(names.Quote(text))
	if len(runes) > maxLabel {
		runes = append(runes[:maxLabel-1], '…')
	}
	return labelEscapes.Replace(string(runes))
}

// WriteDOT draws the graph for Graphviz: steps as boxes, and files as ellipses, which are dashed if they are shipped.
func (g *Graph) WriteDOT(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, "digraph workflow {")
	for i, file := range g.Files {
		style := ""
		if file.Local != "" {
			style = ", style=dashed"
		}
		fmt.Fprintf(out, "  f%d [label=\"%s\"%s];\n", i, label(file.Name), style)
	}
	for i, step := range g.Steps {
		fmt.Fprintf(out, "  s%d [shape=box, label=\"%s\\n%s\"];\n", i, label(cmp.Or(step.Kind, "task")), label(step.Place))
		edges := func(format string, ends []int) {
			for _, end := range ends {
				fmt.Fprintf(out, format, end, i)
			}
		}
		edges("  f%d -> s%d [style=bold, label=\"each\"];\n", step.SplitInputs)
		edges("  f%d -> s%d;\n", step.Inputs)
		edges("  s%d -> s%d [style=dotted];\n", step.After)
		edges("  s%[2]d -> f%[1]d;\n", step.Outputs)
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}
