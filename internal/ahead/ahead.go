// Package ahead keeps a long list of questions from waiting for the server once for each.
package ahead

import (
	"iter"
	"slices"
)

// atOnce is how many questions are under way.
const atOnce = 64

// Map yields what ask says of each item, in order. It asks about several at once.
func Map[Item, Answer any](items iter.Seq[Item], ask func(Item) Answer) iter.Seq[Answer] {
	return func(yield func(Answer) bool) {
		var asked []chan Answer
		for item := range items {
			answer := make(chan Answer, 1)
			go func() { answer <- ask(item) }()
			if asked = append(asked, answer); len(asked) < atOnce {
				continue
			} else if !yield(<-asked[0]) {
				return
			}
			asked = asked[1:]
		}
		for _, answer := range asked {
			if !yield(<-answer) {
				return
			}
		}
	}
}

// fewRows of each listing may wait in memory for their turn.
const fewRows = 256

// Listings yields each item with its listing, in order. One that is short is fetched ahead. One that is long, or has
// an error, starts again in its turn, so it must be able to.
func Listings[Item, Row any](items []Item, list func(Item) iter.Seq2[Row, error]) iter.Seq2[Item, iter.Seq2[Row, error]] {
	fetch := func(item Item) iter.Seq2[Row, error] {
		rows := list(item)
		if len(items) == 1 {
			return rows
		}
		var fetched []Row
		for row, err := range rows {
			if fetched = append(fetched, row); err != nil || len(fetched) > fewRows {
				return rows
			}
		}
		return replay(fetched)
	}
	return func(yield func(Item, iter.Seq2[Row, error]) bool) {
		next := 0
		for rows := range Map(slices.Values(items), fetch) {
			if !yield(items[next], rows) {
				return
			}
			next++
		}
	}
}

func replay[Row any](rows []Row) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}
