/* Integrates 4 / (1 + x^2) from 0 to 1. The ranks of each site add up their parts first,
 * so that only one number a site crosses a slow link.
 *
 *   mpicc.mpich -o pi pi.c && gfrun --rsl pi.rsl
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
	int rank, size, rank_in_site, sites;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);

	long steps = argc == 2 ? atol(argv[1]) : 0;
	if (steps < 1) {
		fprintf(stderr, "usage: pi STEPS\n");
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
	double mine = 0, in_site = 0, pi;
	for (long step = rank; step < steps; step += size) {
		double x = (step + 0.5) / steps;
		mine += 4 / (1 + x * x) / steps;
	}

	const char *site_index = getenv("GF_SITE_INDEX");
	MPI_Comm site, leaders;
	MPI_Comm_split(MPI_COMM_WORLD, site_index ? atoi(site_index) : 0, rank, &site);
	MPI_Comm_rank(site, &rank_in_site);
	MPI_Comm_split(MPI_COMM_WORLD, rank_in_site == 0 ? 0 : MPI_UNDEFINED, rank, &leaders);

	MPI_Reduce(&mine, &in_site, 1, MPI_DOUBLE, MPI_SUM, 0, site);
	if (rank_in_site == 0) {
		MPI_Comm_size(leaders, &sites);
		MPI_Reduce(&in_site, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, leaders);
		if (rank == 0)
			printf("%d ranks in %d sites: pi is %.10f\n", size, sites, pi);
		MPI_Comm_free(&leaders);
	}
	MPI_Comm_free(&site);
	return MPI_Finalize();
}
