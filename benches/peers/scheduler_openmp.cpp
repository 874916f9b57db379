// OpenMP tasks, ordered by `depend` clauses.
#include "scheduler_graphs.hpp"

// Tasks known to be independent need no clause, and are much cheaper without one.
static void submit_freely(bench::Graph *graph, const bench::Step *step) {
#pragma omp task
    graph->execute(*step);
}

static void submit_by_cells(bench::Graph *graph, const bench::Step *step) {
    [[maybe_unused]] bench::Cell *cells = graph->cells.data();
#pragma omp task depend(iterator(input = 0 : step->input_count), in : cells[step->inputs[input]])                \
    depend(inout : cells[step->output])
    graph->execute(*step);
}

// GCC's runtime walks all the waiting tasks that read an address. On the stencil's few cells that takes
// quadratic time, so there the clauses name the steps instead.
static void submit_by_edges(bench::Graph *graph, const bench::Step *step) {
    [[maybe_unused]] const bench::Step *steps = graph->steps.data();
#pragma omp task depend(iterator(edge = 0 : step->edge_count), in : steps[step->edges[edge]]) depend(out : step[0])
    graph->execute(*step);
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::measure(arguments, [threads = arguments.threads()](bench::Graph &graph, bench::Trial &trial) {
        auto submit = graph.name == "independent" ? submit_freely
                      : graph.name == "stencil"   ? submit_by_edges
                                                  : submit_by_cells;
        trial.repeat([&] {
            double start = bench::now();
#pragma omp parallel num_threads(threads)
#pragma omp single
            for (const bench::Step &step : graph.steps) submit(&graph, &step);
            return bench::now() - start;
        });
    });
}
