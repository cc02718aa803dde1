package ahead

import (
	"errors"
	"iter"
	"slices"
	"testing"
)

func TestMapAsksSideBySideAndAnswersInOrder(t *testing.T) {
	items := make([]int, 3*atOnce)
	for i := range items {
		items[i] = i
	}
	// The first answer is not given until a later question has been asked.
	laterAsked := make(chan struct{})
	answers := slices.Collect(Map(slices.Values(items), func(i int) int {
		switch i {
		case 0:
			<-laterAsked
		case atOnce - 1:
			close(laterAsked)
		}
		return i
	}))
	if !slices.Equal(answers, items) {
		t.Errorf("answered %v", answers)
	}
}

func TestListingsLoseNoRowOrError(t *testing.T) {
	broken := errors.New("broken")
	// A listing has as many rows as its item says, and an odd one ends in an error.
	list := func(size int) iter.Seq2[int, error] {
		return func(yield func(int, error) bool) {
			for row := range size {
				if !yield(row, nil) {
					return
				}
			}
			if size%2 == 1 {
				yield(0, broken)
			}
		}
	}
	sizes := []int{0, 1, 2, fewRows, fewRows + 1, 4 * fewRows}
	var seen []int
	for size, rows := range Listings(sizes, list) {
		count, failures := 0, 0
		for row, err := range rows {
			if err != nil {
				failures++
			} else if row == count {
				count++
			}
		}
		if seen = append(seen, count); count != size || failures != size%2 {
			t.Errorf("a listing of %d gave %d rows in order, and %d errors", size, count, failures)
		}
	}
	if !slices.Equal(seen, sizes) {
		t.Errorf("the listings came as %v", seen)
	}
}
