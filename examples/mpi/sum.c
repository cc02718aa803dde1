/* Adds up a file of whole numbers. Each rank reads the fragment that its node holds.
 *
 *   mpicc.mpich -o sum sum.c && gfrun --mpi ./sum gf:/numbers
 */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
	int rank;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);

	FILE *fragment = argc == 2 ? fopen(argv[1], "r") : NULL;
	if (fragment == NULL) {
		fprintf(stderr, "usage: sum FILE\n");
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
	long long number, mine = 0, all;
	while (fscanf(fragment, "%lld", &number) == 1)
		mine += number;
	MPI_Reduce(&mine, &all, 1, MPI_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%lld\n", all);
	return MPI_Finalize();
}
