package gfarm

import (
	"fmt"

	"gridfield/internal/cli/gfrun"
)

const mpirunName = "gfmpirun"

const mpirunUsage = `Usage: gfmpirun [-G FILE | -H HOSTFILE | -N COUNT | -np COUNT] [flags of gfrun] PROGRAM [ARG...]

Runs an MPICH program as gfrun --mpi does: by default, one rank beside each fragment of its gfarm: argument.
`

// mpirun leaves the parsing to gfrun, since the flags end where the program's begin.
func mpirun(args []string) int {
	switch {
	case len(args) == 1 && (args[0] == "--help" || args[0] == "-?"):
		fmt.Print(mpirunUsage)
		return 0
	case len(args) > 0 && args[0] == "-np":
		args = append([]string{"-N"}, args[1:]...)
	}
	return gfrun.Main(append([]string{"--mpi"}, args...))
}
