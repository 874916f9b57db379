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

// A node for each task. It has one predecessor and gets one message, so it needs no limit on its concurrency.
static double run_passing(std::vector<bench::Cell> &lanes, size_t length) {
    double start = bench::now();
    tbb::flow::graph flow;
    std::deque<tbb::flow::function_node<uint64_t, uint64_t>> nodes;
    for (size_t task = 0; task < lanes.size() * length; task++) {
        uint64_t *end = task / lanes.size() == length - 1 ? &lanes[task % lanes.size()].value : nullptr;
        auto &node = nodes.emplace_back(flow, tbb::flow::unlimited, [end](uint64_t previous) {
            return end ? *end = bench::next(previous) : bench::next(previous);
        });
        if (task >= lanes.size()) make_edge(nodes[task - lanes.size()], node);
    }
    for (size_t lane = 0; lane < lanes.size(); lane++) nodes[lane].try_put(lane);
    flow.wait_for_all();
    return bench::now() - start;
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    tbb::global_control limit(tbb::global_control::max_allowed_parallelism, arguments.threads());
    if (arguments.text("measure") == "passing") {
        bench::measure_lanes(arguments, [](uint64_t value, uint64_t) { return bench::next(value); }, run_passing);
        return 0;
    }
    bench::measure(arguments, [](bench::Graph &graph, bench::Trial &trial) {
        trial.repeat([&] { return graph.name == "independent" ? run_group(graph) : run_flow(graph); });
    });
}
