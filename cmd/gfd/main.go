// Command gfd is Gridfield's daemon: a metadata server or a node.
package main

import (
	"os"

	"gridfield/internal/cli/gfd"
)

func main() { os.Exit(gfd.Main(os.Args[1:])) }
