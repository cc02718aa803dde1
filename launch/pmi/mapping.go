package pmi

import "fmt"

// maxMapping is the longest mapping that MPICH 4.0 reads without crashing.
const maxMapping = 672

// block is a run of nodes, each with the same number of consecutive ranks.
type block struct{ first, nodes, ranks int }

// Mapping returns PMI_process_mapping, given the node of each rank. If that would be too long it
// returns nothing, and MPICH then groups the ranks by their hosts' names.
func Mapping(nodes []uint32) string {
	text := []byte("(vector")
	// MPICH repeats a mapping until it has covered every rank.
	for _, b := range blocksOf(nodes[:period(nodes)]) {
		if text = fmt.Appendf(text, ",(%d,%d,%d)", b.first, b.nodes, b.ranks); len(text) >= maxMapping {
			return ""
		}
	}
	return string(text) + ")"
}

// blocksOf numbers the nodes from 0, as they first appear.
func blocksOf(nodes []uint32) (blocks []block) {
	numbers := map[uint32]int{}
	for len(nodes) > 0 {
		ranks := 1
		for ranks < len(nodes) && nodes[ranks] == nodes[0] {
			ranks++
		}
		number, seen := numbers[nodes[0]]
		if !seen {
			number = len(numbers)
			numbers[nodes[0]] = number
		}
		if last := len(blocks) - 1; last >= 0 && blocks[last].ranks == ranks && blocks[last].first+blocks[last].nodes == number {
			blocks[last].nodes++
		} else {
			blocks = append(blocks, block{number, 1, ranks})
		}
		nodes = nodes[ranks:]
	}
	return blocks
}

// period returns the length of the shortest start of nodes that gives the rest when it is repeated.
func period(nodes []uint32) int {
	// border[i] is the length of the longest proper start of nodes[:i] that is also its end.
	border := make([]int, len(nodes)+1)
	for i := 1; i < len(nodes); i++ {
		length := border[i]
		for length > 0 && nodes[i] != nodes[length] {
			length = border[length]
		}
		if nodes[i] == nodes[length] {
			length++
		}
		border[i+1] = length
	}
	return len(nodes) - border[len(nodes)]
}
