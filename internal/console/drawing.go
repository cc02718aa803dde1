package console

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// percent is a length or a position within a drawing, which so takes the width that it is given.
type percent float64

func share[N int | int64 | float64](part, whole N) percent {
	if whole == 0 {
		return 0
	}
	return percent(100 * float64(part) / float64(whole))
}

func (p percent) String() string { return strconv.FormatFloat(float64(p), 'f', 2, 64) + "%" }

// segment is a piece of a bar. Its class gives it a colour.
type segment struct {
	Class        string
	Start, Width percent
}

// stack lays segments end to end, and leaves out the empty ones.
func stack(segments ...segment) (bar []segment) {
	var start percent
	for _, s := range segments {
		if s.Width > 0 {
			s.Start, start = start, start+s.Width
			bar = append(bar, s)
		}
	}
	return bar
}

// shape is all of a grid's cells of one class, as one SVG path.
type shape struct{ Class, Path string }

// shapesOf draws rows of cells, each named by its class or empty. Neighbours that are alike become one stroke.
func shapesOf(rows ...[]string) (shapes []shape) {
	paths := map[string]*strings.Builder{}
	for y, row := range rows {
		for x, end := 0, 0; x < len(row); x = end {
			class := row[x]
			for end < len(row) && row[end] == class {
				end++
			}
			if class == "" {
				continue
			} else if paths[class] == nil {
				paths[class], shapes = &strings.Builder{}, append(shapes, shape{Class: class})
			}
			fmt.Fprintf(paths[class], "M%d %d.5h%d", x, y, end-x)
		}
	}
	for i := range shapes {
		shapes[i].Path = paths[shapes[i].Class].String()
	}
	return shapes
}

// tick is a mark on an axis.
type tick struct {
	At          percent
	Label, Link string
}

// scale has round steps, in a unit that suits them.
type scale struct {
	step, unit float64
	suffix     string
}

// countScale cuts a span into at most that many steps of 1, 2 or 5 times a power of ten.
func countScale(span float64, steps int) scale {
	least := max(1, span/float64(steps))
	step := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < least {
			step *= factor
		}
	}
	return scale{step: step, unit: 1}
}

// timeScale is countScale for seconds.
func timeScale(span float64, steps int) scale {
	s := scale{unit: 0.001, suffix: " ms"}
	for _, larger := range []scale{{unit: 1, suffix: " s"}, {unit: 60, suffix: " min"}, {unit: 3600, suffix: " h"}} {
		if span/float64(steps) > larger.unit/2 {
			s = larger
		}
	}
	s.step = countScale(span/s.unit, steps).step * s.unit
	return s
}

func (s scale) label(value float64) string { return number(int(math.Round(value/s.unit))) + s.suffix }
