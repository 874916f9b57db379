// OpenMP tasks, ordered by `depend` clauses.
#include "scheduler_graphs.hpp"

static void submit(bench::Graph *graph, const bench::Step *step) {
    [[maybe_unused]] bench::Cell *cells = graph->cells.data();
    [[maybe_unused]] const uint32_t *in = step->inputs;
    if (step->input_count == 0) {
#pragma omp task depend(inout : cells[step->output])
        graph->execute(*step);
    } else if (step->input_count == 2) {
#pragma omp task depend(in : cells[in[0]], cells[in[1]]) depend(inout : cells[step->output])
        graph->execute(*step);
    } else {
#pragma omp task depend(in : cells[in[0]], cells[in[1]], cells[in[2]]) depend(inout : cells[step->output])
        graph->execute(*step);
    }
}

// Tasks known to be independent need no clause, and are much cheaper without one.
static void submit_independent(bench::Graph *graph, const bench::Step *step) {
#pragma omp task
    graph->execute(*step);
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::measure(arguments, [threads = arguments.threads()](bench::Graph &graph, bench::Trial &trial) {
        auto submit_one = graph.name == "independent" ? submit_independent : submit;
        trial.repeat([&] {
            double start = bench::now();
#pragma omp parallel num_threads(threads)
#pragma omp single
            for (const bench::Step &step : graph.steps) submit_one(&graph, &step);
            return bench::now() - start;
        });
    });
}
