// A chain of tasks that run on ranks 0 and 1 in turn, in StarPU-MPI.
#include "starpu.hpp"

#include <starpu_mpi.h>

static void follow(void *buffers[], void *) {
    auto values = [&](int index) { return reinterpret_cast<uint64_t *>(STARPU_VECTOR_GET_PTR(buffers[index])); };
    values(1)[0] = values(0)[0] + 1;
}

static double chain(int rank, size_t hops, size_t len) {
    static starpu_codelet codelet = {.cpu_funcs = {follow}, .nbuffers = 2, .modes = {STARPU_R, STARPU_RW}};
    std::vector<uint64_t> mine(len);
    starpu_data_handle_t ends[2];
    for (int owner = 0; owner < 2; owner++) {
        int home = owner == rank ? STARPU_MAIN_RAM : -1;
        starpu_vector_data_register(&ends[owner], home, owner == rank ? uintptr_t(mine.data()) : 0, len, 8);
        starpu_mpi_data_register(ends[owner], owner, owner);
    }
    starpu_mpi_barrier(MPI_COMM_WORLD);
    double start = bench::now();
    for (size_t hop = 0; hop < hops; hop++)
        starpu_mpi_task_insert(MPI_COMM_WORLD, &codelet, STARPU_R, ends[hop % 2], STARPU_RW, ends[1 - hop % 2], 0);
    starpu_task_wait_for_all();
    starpu_mpi_barrier(MPI_COMM_WORLD);
    double time = bench::now() - start;
    for (auto end : ends) starpu_data_unregister(end);
    bench::require(size_t(rank) != hops % 2 || mine[0] == hops, "the chain's result is wrong");
    return time / hops;
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    // Otherwise both ranks put their worker on the host's first core, whichever they were given.
    setenv("STARPU_WORKERS_NOBIND", "1", 1);
    bench::StarPu starpu(arguments, 0);
    bench::require(starpu_mpi_init(&count, &words, 1) == 0, "StarPU-MPI did not start");
    int rank = starpu_mpi_world_rank();
    // The first run warms up. Ranks must take the same number of samples, so that is fixed.
    std::vector<double> times;
    for (int run = 0; run < 4; run++) times.push_back(chain(rank, arguments.number("hops"), arguments.number("bytes") / 8));
    if (rank == 0) bench::Report().metric("time", {times.begin() + 1, times.end()}).verified().print();
    starpu_mpi_shutdown();
}
