/* Every rank leaves its process ID in a file, and waits for the file "gate".
 * Then rank 1 does what the argument says, while the others wait for it inside MPI. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
	int rank, sum;
	char name[32];
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);

	snprintf(name, sizeof name, "pid.%d", rank);
	FILE *file = fopen(name, "w");
	fprintf(file, "%d\n", getpid());
	fclose(file);
	while (access("gate", F_OK) != 0)
		usleep(10000);

	if (rank == 1 && strcmp(argv[1], "abort") == 0)
		MPI_Abort(MPI_COMM_WORLD, 7);
	if (rank == 1 && strcmp(argv[1], "crash") == 0)
		raise(SIGKILL);
	if (rank == 1 && strcmp(argv[1], "return") == 0)
		return 0;
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d\n", sum);
	return MPI_Finalize();
}
