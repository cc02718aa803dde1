package dag

import "slices"

// Order lists the roots and all that they need, each after what it needs. Nodes are numbered from 0 to count-1.
// If there is no such order it returns a cycle instead, in which each node needs the next and the last the first.
func Order(count int, roots []int, needs func(node int) []int) (order, cycle []int) {
	type visit struct {
		node int
		left []int
	}
	open, done := make([]bool, count), make([]bool, count)
	stack := []visit{{-1, roots}}
	for len(stack) > 1 || len(stack[0].left) > 0 {
		top := &stack[len(stack)-1]
		if len(top.left) == 0 {
			order, done[top.node], stack = append(order, top.node), true, stack[:len(stack)-1]
			continue
		}
		next := top.left[0]
		switch top.left = top.left[1:]; {
		case done[next]:
		case open[next]:
			for _, v := range stack[slices.IndexFunc(stack, func(v visit) bool { return v.node == next }):] {
				cycle = append(cycle, v.node)
			}
			return nil, cycle
		default:
			open[next], stack = true, append(stack, visit{next, needs(next)})
		}
	}
	return order, nil
}

// Knots labels each node, so that two have the same label only if each needs the other, however indirectly.
func Knots(count int, needs func(node int) []int) []int {
	// This is Tarjan's algorithm. A label is the time at which the first node of the knot was reached.
	reached, labels := make([]int, count), make([]int, count)
	var unlabelled []int
	var clock int
	var visit func(node int) (earliest int)
	visit = func(node int) int {
		clock++
		earliest, height := clock, len(unlabelled)
		reached[node], unlabelled = clock, append(unlabelled, node)
		for _, next := range needs(node) {
			if reached[next] == 0 {
				earliest = min(earliest, visit(next))
			} else if labels[next] == 0 {
				earliest = min(earliest, reached[next])
			}
		}
		if earliest == reached[node] {
			for _, member := range unlabelled[height:] {
				labels[member] = earliest
			}
			unlabelled = unlabelled[:height]
		}
		return earliest
	}
	for node := range count {
		if reached[node] == 0 {
			visit(node)
		}
	}
	return labels
}
