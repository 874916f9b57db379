// Taskflow with hand-written edges: built and run, or with `rerun=1` built once and run again.
#include <taskflow/taskflow.hpp>

#include "scheduler_graphs.hpp"

static void build(bench::Graph &graph, tf::Taskflow &flow, std::vector<tf::Task> &tasks) {
    for (size_t index = 0; index < graph.steps.size(); index++) {
        const bench::Step &step = graph.steps[index];
        tasks[index] = flow.emplace([&graph, &step] { graph.execute(step); });
        for (uint32_t edge = 0; edge < step.edge_count; edge++) tasks[step.edges[edge]].precede(tasks[index]);
    }
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    tf::Executor executor(arguments.threads());
    bool rerun = arguments.number("rerun");
    bench::measure(arguments, [&](bench::Graph &graph, bench::Trial &trial) {
        std::vector<tf::Task> tasks(graph.steps.size());
        tf::Taskflow kept;
        if (rerun) build(graph, kept, tasks);
        trial.repeat([&] {
            tf::Taskflow fresh;
            double start = bench::now();
            if (!rerun) build(graph, fresh, tasks);
            if (trial.weighing) trial.all_waiting();
            executor.run(rerun ? kept : fresh).wait();
            return bench::now() - start;
        });
    });
}
