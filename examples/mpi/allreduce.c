/* Adds up the ranks' numbers, and counts the groups of ranks that share memory.
 *
 *   mpicc.mpich -o allreduce allreduce.c && gfrun -N 8 ./allreduce
 */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
	int rank, size, rank_on_node;
	MPI_Comm node;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	MPI_Comm_rank(node, &rank_on_node);

	int mine[2] = {rank, rank_on_node == 0}, all[2];
	MPI_Allreduce(mine, all, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks on %d nodes: sum %d\n", size, all[1], all[0]);
	MPI_Comm_free(&node);
	return MPI_Finalize();
}
