package console

import (
	"maps"
	"net/http"
	"slices"
	"strconv"

	"gridfield/client"
	"gridfield/internal/names"
)

const (
	// mapColumns is the most that a map has. In a file with more fragments, each stands for a run of them.
	mapColumns       = 250
	lanesPerPage     = 50
	fragmentsPerPage = 50
)

// mapRow shows where in a file a node's fragments are.
type mapRow struct {
	Node      string
	Fragments int
	Shapes    []shape
}

type fragmentRow struct {
	client.Fragment
	Problem client.Problem
	Preview string
}

type fragmentMap struct {
	Columns, Fragments, Short, Missing int
	Health                             []shape
	Nodes                              []mapRow
	Ticks                              []tick
	Rows                               []fragmentRow
	NodePager, Pager                   pager
}

func (s *Server) fragments(r *http.Request) (view, error) {
	file, err := s.cluster.Open(r.Context(), pathOf(r))
	if err != nil {
		return view{}, err
	}
	defer file.Close()
	var rows []fragmentRow
	for fragment, err := range file.Locations(r.Context()) {
		if err != nil {
			return view{}, err
		}
		rows = append(rows, fragmentRow{Fragment: fragment})
	}
	for finding, err := range s.cluster.Check(r.Context(), file.Path, client.CheckOptions{CatalogueOnly: true}) {
		if err != nil {
			return view{}, err
		} else if finding.Index < len(rows) {
			// The file may have been replaced since it was opened.
			rows[finding.Index].Problem = finding.Problem
		}
	}
	return view{template: "fragments", data: mapOf(placeOf(r), rows), Every: 3 * live}, nil
}

func mapOf(at place, rows []fragmentRow) fragmentMap {
	m := fragmentMap{Columns: min(len(rows), mapColumns), Fragments: len(rows)}
	health, sizes, held := slices.Repeat([]string{"done"}, m.Columns), make([]int, m.Columns), map[string][]int{}
	for i, row := range rows {
		column := i * m.Columns / len(rows)
		sizes[column]++
		for _, node := range row.Nodes {
			if held[node] == nil {
				held[node] = make([]int, m.Columns)
			}
			held[node][column]++
		}
		if row.Problem == client.Missing {
			health[column], m.Missing = "failed", m.Missing+1
		} else if row.Problem != "" {
			if m.Short++; health[column] == "done" {
				health[column] = "held"
			}
		}
	}
	m.Health = shapesOf(health)
	var nodes []string
	nodes, m.NodePager = paged(at, "nodes", lanesPerPage, slices.SortedFunc(maps.Keys(held), names.CompareNodes))
	for _, node := range nodes {
		m.Nodes = append(m.Nodes, mapRowOf(node, held[node], sizes))
	}
	for i, step := 0, int(countScale(float64(len(rows)), 8).step); i < len(rows); i += step {
		m.Ticks = append(m.Ticks, tick{At: share(i, len(rows)), Label: number(i)})
	}
	m.Rows, m.Pager = paged(at, "page", fragmentsPerPage, rows)
	for i, row := range m.Rows {
		m.Rows[i].Preview = at.With("at", strconv.FormatInt(row.Offset, 10))
	}
	return m
}

// mapRowOf shades each column by the share of its fragments that the node holds.
func mapRowOf(node string, held, sizes []int) mapRow {
	shades := []string{"", "stored faint", "stored half", "stored"}
	row, cells := mapRow{Node: node}, make([]string, len(held))
	for column, n := range held {
		row.Fragments += n
		cells[column] = shades[(n*(len(shades)-1)+sizes[column]-1)/sizes[column]]
	}
	row.Shapes = shapesOf(cells)
	return row
}
