package cli

import (
	"slices"
	"testing"
)

func TestAheadAsksSideBySideAndAnswersInOrder(t *testing.T) {
	items := make([]int, 3*questionsAhead)
	for i := range items {
		items[i] = i
	}
	// The first answer is not given until a later question has been asked.
	laterAsked := make(chan struct{})
	answers := slices.Collect(Ahead(slices.Values(items), func(i int) int {
		switch i {
		case 0:
			<-laterAsked
		case questionsAhead - 1:
			close(laterAsked)
		}
		return i
	}))
	if !slices.Equal(answers, items) {
		t.Errorf("answered %v", answers)
	}
}
