// Package gantt draws a schedule as SVG.
package gantt

import (
	"bufio"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/plan"
)

// Sizes in pixels. Rows shrink until the chart is about tallest.
const (
	left, top, width, right = 110.0, 50.0, 1000.0, 40.0
	tallest, widestRow      = 900.0, 16.0
	lineHeight              = 16.0
	legendColumns           = 5
	longestLabel            = 28
	ticks                   = 8
)

// palette stays distinct to colour-blind eyes. Kinds past its end share the last colour.
var palette = []string{"#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#332288", "#44aa99", "#999999"}

type slot struct{ site, node, slot int32 }

type chart struct {
	*bufio.Writer
	rows      map[slot]int
	rowHeight float64
	// scale is in pixels a second.
	scale   float64
	colours map[string]string
}

// Write draws a row for each slot that is used, and colours each task by its kind.
func Write(w io.Writer, g *dag.Graph, platform *plan.Platform, schedule plan.Schedule) error {
	c := &chart{Writer: bufio.NewWriter(w), rows: map[slot]int{}, colours: map[string]string{}}
	seconds, makespan := map[string]float64{}, 0.0
	for i, b := range schedule {
		c.rows[slot{b.Site, b.Node, b.Slot}], makespan = 0, max(makespan, b.End)
		seconds[g.Steps[i].Kind] += b.End - b.Start
	}
	slots := slices.SortedFunc(maps.Keys(c.rows), func(a, b slot) int { return int(cmp.Or(a.site-b.site, a.node-b.node, a.slot-b.slot)) })
	for row, s := range slots {
		c.rows[s] = row
	}
	kinds := slices.SortedFunc(maps.Keys(seconds), func(a, b string) int { return cmp.Or(cmp.Compare(seconds[b], seconds[a]), cmp.Compare(a, b)) })
	for i, kind := range kinds {
		c.colours[kind] = palette[min(i, len(palette)-1)]
	}
	c.rowHeight, c.scale = min(widestRow, max(1, tallest/float64(max(1, len(slots))))), width/cmp.Or(makespan, 1)
	bottom := top + c.rowHeight*float64(len(slots))

	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" font-family="sans-serif" font-size="11" fill="#222">`+"\n",
		left+width+right, bottom+4*lineHeight)
	fmt.Fprintln(c, `<rect width="100%" height="100%" fill="#fff"/>`)
	fmt.Fprintf(c, `<text x="%v" y="18" font-size="14">%d tasks on %d slots, in %.6g s</text>`+"\n", left, len(schedule), len(slots), makespan)
	c.axis(cmp.Or(makespan, 1), bottom)
	c.nodes(slots, platform)
	for i, b := range schedule {
		c.task(g.Steps[i], b)
	}
	c.legend(kinds, bottom+lineHeight)
	fmt.Fprintln(c, "</svg>")
	return c.Flush()
}

func escape(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text))
	return escaped.String()
}

func (c *chart) axis(makespan, bottom float64) {
	step := math.Pow(10, math.Floor(math.Log10(makespan/ticks)))
	for _, factor := range []float64{2, 2.5, 2} {
		if makespan/step > ticks {
			step *= factor
		}
	}
	for i := range ticks + 1 {
		if at := float64(i) * step; at <= makespan {
			x := left + at*c.scale
			fmt.Fprintf(c, `<path d="M%.1f %vV%.1f" stroke="#ddd"/><text x="%.1f" y="%v" text-anchor="middle">%.6g s</text>`+"\n", x, top-4, bottom, x, top-8, at)
		}
	}
}

// nodes names as many as there is room for.
func (c *chart) nodes(slots []slot, platform *plan.Platform) {
	free := 0.0
	for row, s := range slots {
		y := top + float64(row)*c.rowHeight
		if y < free || row > 0 && slots[row-1].site == s.site && slots[row-1].node == s.node {
			continue
		}
		free = y + lineHeight*3/4
		fmt.Fprintf(c, `<path d="M%v %.1fh%v" stroke="#eee"/><text x="%v" y="%.1f" text-anchor="end">%s %d</text>`+"\n",
			left, y, width, left-8, y+11, escape(platform.Sites[s.site].Name), s.node)
	}
}

func (c *chart) task(step dag.Step, b plan.Booking) {
	// A gap sets neighbours apart, where they are large enough to spare it.
	trim := func(size float64) float64 { return max(size-min(1, size/8), 0.3) }
	fmt.Fprintf(c, `<rect x="%.2f" y="%.2f" width="%.2f" height="%.2f" fill="%s"><title>%s: %.6g to %.6g s</title></rect>`+"\n",
		left+b.Start*c.scale, top+float64(c.rows[slot{b.Site, b.Node, b.Slot}])*c.rowHeight, trim((b.End-b.Start)*c.scale), trim(c.rowHeight),
		c.colours[step.Kind], escape(step.Place), b.Start, b.End)
}

func (c *chart) legend(kinds []string, y float64) {
	for i, kind := range kinds[:min(len(kinds), len(palette))] {
		if i == len(palette)-1 && len(kinds) > len(palette) {
			kind = "others"
		} else if letters := []rune(kind); len(letters) > longestLabel {
			kind = "…" + string(letters[len(letters)-longestLabel:])
		}
		x, y := left+float64(i%legendColumns)*width/legendColumns, y+float64(i/legendColumns)*lineHeight
		fmt.Fprintf(c, `<rect x="%v" y="%.1f" width="10" height="10" fill="%s"/><text x="%v" y="%.1f">%s</text>`+"\n", x, y, palette[i], x+14, y+9, escape(kind))
	}
}
