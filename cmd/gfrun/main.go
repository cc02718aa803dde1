// Command gfrun runs a program on the nodes that hold its data.
package main

import (
	"os"

	"gridfield/internal/cli/gfrun"
)

func main() { os.Exit(gfrun.Main(os.Args[1:])) }
