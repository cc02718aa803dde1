package gf

import (
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"gridfield/internal/cli/show"
)

func newListing[Row any](c *call, header []string, cells func(Row) []string) *show.Listing[Row] {
	return show.NewListing(os.Stdout, c.Bool("json"), header, cells)
}

// setApart puts an empty line above a table, if it has rows.
func setApart(header []string) []string { return append([]string{"\n" + header[0]}, header[1:]...) }

func printJSON[T any](value T) error {
	text, err := show.Marshal(value, "  ")
	if err == nil {
		_, err = fmt.Println(text)
	}
	return err
}

// printFields prints names and values, a pair to a line.
func printFields(w io.Writer, pairs ...string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fmt.Fprintf(table, "%s:\t%s\n", pairs[i], pairs[i+1])
		}
	}
	return table.Flush()
}
