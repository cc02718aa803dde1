package pmi

import (
	"slices"
	"testing"
)

func TestMapping(t *testing.T) {
	var irregular []uint32
	for node := range uint32(100) {
		irregular = append(irregular, slices.Repeat([]uint32{node}, 1+int(node%2))...)
	}
	for want, nodes := range map[string][]uint32{
		"(vector,(0,1,1))":                 {5, 5, 5},
		"(vector,(0,3,1))":                 {7, 2, 4, 7, 2},
		"(vector,(0,2,2))":                 slices.Repeat([]uint32{3, 3, 1, 1}, 1000),
		"(vector,(0,1,2),(1,1,3))":         {1, 1, 2, 2, 2},
		"(vector,(0,3,1),(1,1,1),(0,1,2))": {1, 2, 3, 2, 1, 1, 1},
		"":                                 irregular,
	} {
		if got := Mapping(nodes); got != want {
			t.Errorf("%v: got %q, want %q", nodes, got, want)
		}
	}
}
