package client

import (
	"fmt"
	"testing"
)

func TestIndexesOf(t *testing.T) {
	for _, test := range []struct {
		wanted, all []Range
		step        uint32
		want        string
	}{
		{[]Range{{2, 99}}, []Range{{0, 4}}, 1, "[{2 4}]"},
		{[]Range{{2, 7}, {9, 9}}, []Range{{1, 10}}, 2, "[{1 3} {4 4}]"},
		{[]Range{{0, 0}, {4, 4}, {11, 20}}, []Range{{1, 10}}, 2, "[]"},
		{[]Range{{3, 11}}, []Range{{10, 12}, {1, 3}, {2, 4}, {3, 3}}, 1, "[{2 2} {3 3} {4 5}]"},
	} {
		if got := fmt.Sprint(indexesOf(test.wanted, test.all, test.step)); got != test.want {
			t.Errorf("%v: got %s", test, got)
		}
	}
}
