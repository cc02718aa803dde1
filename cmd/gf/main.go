// Command gf manages a Gridfield cluster, its files and its jobs.
package main

import (
	"os"

	"gridfield/internal/cli/gf"
)

func main() { os.Exit(gf.MainAs(os.Args[0], os.Args[1:])) }
