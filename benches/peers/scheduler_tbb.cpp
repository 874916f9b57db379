// oneTBB: a task group for independent tasks, and a flow graph with hand-written edges for the rest.
#include <tbb/flow_graph.h>
#include <tbb/global_control.h>
#include <tbb/task_group.h>

#include <deque>

#include "scheduler_graphs.hpp"

using tbb::flow::continue_msg;

static double run_group(bench::Graph &graph) {
    double start = bench::now();
    tbb::task_group group;
    for (const bench::Step &step : graph.steps) group.run([&graph, &step] { graph.execute(step); });
    group.wait();
    return bench::now() - start;
}

static double run_flow(bench::Graph &graph) {
    double start = bench::now();
    tbb::flow::graph flow;
    tbb::flow::broadcast_node<continue_msg> source(flow);
    std::deque<tbb::flow::continue_node<continue_msg>> nodes;
    for (const bench::Step &step : graph.steps) {
        auto &node = nodes.emplace_back(flow, [&graph, &step](continue_msg) { graph.execute(step); });
        if (step.edge_count == 0) make_edge(source, node);
        for (uint32_t edge = 0; edge < step.edge_count; edge++) make_edge(nodes[step.edges[edge]], node);
    }
    source.try_put(continue_msg());
    flow.wait_for_all();
    return bench::now() - start;
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    tbb::global_control limit(tbb::global_control::max_allowed_parallelism, arguments.threads());
    bench::measure(arguments, [](bench::Graph &graph, bench::Trial &trial) {
        trial.repeat([&] { return graph.name == "independent" ? run_group(graph) : run_flow(graph); });
    });
}
