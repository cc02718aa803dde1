// Command gf manages a Gridfield cluster, its files and its jobs.
package main

import (
	"os"

	"gridfield/internal/cli/gf"
)

func main() { os.Exit(gf.Main(os.Args[1:])) }
