// lockstep STEPS: ranks do a few microseconds of work between barriers. Rank 0 prints the steps that all have made.
// Each rank then prints its number and a time in nanoseconds for each time that it was continued.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_TURNS = 1 << 16, WORK = 5000 };

static long long continued[MAX_TURNS];
static volatile sig_atomic_t turns;

static void note(int signal) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	if (turns < MAX_TURNS)
		continued[turns++] = now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv) {
	int rank;
	long steps = 0, wanted = atol(argv[1]), total;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	sigaction(SIGCONT, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART}, NULL);
	for (; steps < wanted; steps++) {
		double x = steps;
		for (int i = 0; i < WORK; i++)
			x = x * 0.5 + 1;
		volatile double kept = x;
		MPI_Barrier(MPI_COMM_WORLD);
	}
	MPI_Reduce(&steps, &total, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (rank == 0)
		printf("steps %ld\n", total);
	for (int i = 0; i < turns; i++)
		printf("%d %lld\n", rank, continued[i]);
	return MPI_Finalize();
}
