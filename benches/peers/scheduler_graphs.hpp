// The graphs, task body and measurements of the suite `scheduler`. src/graphs.rs is the same in Rust.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>

#include "common.hpp"

namespace bench {

inline uint64_t mix(uint64_t value) { return (value ^ (value >> 29)) * 0x9E3779B97F4A7C15u; }

// A serial chain that no compiler can shorten: the task's length.
inline uint64_t spin(uint64_t rounds) {
    uint64_t value = 1;
    for (uint64_t round = 0; round < rounds; round++) value = mix(value);
    return value;
}

inline uint64_t body(uint64_t rounds, uint64_t own, uint64_t inputs) { return mix(own + inputs) + spin(rounds); }

struct alignas(64) Cell {
    uint64_t value;
};

// One task: the cell it updates, the cells it reads, and the tasks before it for peers that need edges.
struct Step {
    uint32_t output, input_count = 0, inputs[3] = {}, edge_count = 0, edges[3] = {};

    void reads(size_t cell) { inputs[input_count++] = cell; }
    void follows(size_t task) { edges[edge_count++] = task; }
};

struct Graph {
    std::string name;
    std::vector<Step> steps;
    std::vector<Cell> cells;
    uint64_t rounds;

    Graph(const std::string &name, size_t tasks, size_t threads, uint64_t rounds) : name(name), rounds(rounds) {
        steps.reserve(tasks);
        if (name == "independent") {
            cells.resize(tasks);
            for (size_t task = 0; task < tasks; task++) add(task);
        } else if (name == "chain") {
            cells.resize(1);
            add(0);
            for (size_t task = 1; task < tasks; task++) add(0).follows(task - 1);
        } else if (name == "wavefront") {
            wavefront(size_t(std::sqrt(double(tasks))));
        } else if (name == "butterfly") {
            assign_once(WIDTH, tasks, [](size_t task, int second) { return task ^ second << (task / WIDTH % 10); });
        } else if (name == "tree") {
            assign_once(tasks + 1, tasks, [](size_t task, int second) { return 2 * task + second; });
        } else if (name == "random") {
            assign_once(WIDTH, tasks, [](size_t task, int second) {
                return task + (mix(mix(task)) >> (second ? 52 : 40)) % WIDTH;
            });
        } else {
            require(name == "stencil", "no graph is named " + name);
            stencil(4 * threads, tasks / (4 * threads));
        }
        for (size_t cell = 0; cell < cells.size(); cell++) cells[cell].value = cell;
    }

    uint64_t sum_of_inputs(const Step &step) const {
        uint64_t sum = 0;
        for (uint32_t input = 0; input < step.input_count; input++) sum += cells[step.inputs[input]].value;
        return sum;
    }

    void execute(const Step &step) {
        uint64_t &own = cells[step.output].value;
        own = body(rounds, own, sum_of_inputs(step));
    }

    // The cells' checksum after running every task in order, `runs` times over.
    uint64_t serial_checksum(size_t runs) const {
        Graph copy = *this;
        uint64_t spun = spin(rounds);
        for (size_t cell = 0; cell < cells.size(); cell++) copy.cells[cell].value = cell;
        for (size_t run = 0; run < runs; run++)
            for (const Step &step : steps) {
                uint64_t &own = copy.cells[step.output].value;
                own = mix(own + copy.sum_of_inputs(step)) + spun;
            }
        return copy.checksum();
    }

    uint64_t checksum() const {
        uint64_t sum = 0;
        for (const Cell &cell : cells) sum = mix(sum + cell.value);
        return sum;
    }

  private:
    // The tasks in a stage of the butterfly, and how far back a random task may read.
    static constexpr size_t WIDTH = 1 << 10;

    Step &add(size_t output) { return steps.emplace_back(Step{uint32_t(output)}); }

    // The grid has a border above and to the left, so that every task reads two cells.
    void wavefront(size_t side) {
        cells.resize((side + 1) * (side + 1));
        for (size_t y = 0; y < side; y++)
            for (size_t x = 0; x < side; x++) {
                Step &step = add((y + 1) * (side + 1) + x + 1);
                step.reads(step.output - (side + 1));
                step.reads(step.output - 1);
                if (y) step.follows((y - 1) * side + x);
                if (x) step.follows(y * side + x - 1);
            }
    }

    // After `given` cells, each task has a cell of its own, and reads two earlier ones.
    template <class Input> void assign_once(size_t given, size_t tasks, Input input_of) {
        cells.resize(given + tasks);
        for (size_t task = 0; task < tasks; task++) {
            Step &step = add(given + task);
            for (size_t input : {input_of(task, 0), input_of(task, 1)}) {
                step.reads(input);
                if (input >= given) step.follows(input - given);
            }
        }
    }

    // Two rings of cells take turns as input and output.
    void stencil(size_t width, size_t length) {
        cells.resize(2 * width);
        for (size_t time = 0; time < length; time++)
            for (size_t x = 0; x < width; x++) {
                Step &step = add((time + 1) % 2 * width + x);
                for (size_t column : {(x + width - 1) % width, x, (x + 1) % width}) {
                    step.reads(time % 2 * width + column);
                    if (time) step.follows((time - 1) * width + column);
                }
            }
    }
};

inline double resident_bytes() {
    double all, resident;
    std::ifstream("/proc/self/statm") >> all >> resident;
    return resident * sysconf(_SC_PAGESIZE);
}

// How an engine's runs are repeated and timed.
struct Trial {
    // Without arguments to sample by, there is one run to warm up and three that count.
    const Arguments *sampling = nullptr;
    // Asks for a single run, with a call to all_waiting() before any task may start.
    bool weighing = false;
    size_t runs = 0;
    std::vector<double> samples = {};

    void all_waiting() { samples.push_back(resident_bytes() - resident_before); }

    // `run` returns the seconds that count.
    template <class Run> void repeat(Run run) {
        auto counted = [&] { return runs++, run(); };
        resident_before = resident_bytes();
        if (sampling) {
            samples = sampling->sample_seconds(counted);
            return;
        }
        counted();
        while (!weighing && samples.size() < 3) samples.push_back(counted());
    }

    double resident_before = 0;
};

// Sets up the data, hands its run to Trial::repeat, and leaves the results in the graph's cells.
using Engine = std::function<void(Graph &, Trial &)>;

inline std::vector<double> per_task(const Engine &engine, Graph &graph, Trial trial) {
    engine(graph, trial);
    require(graph.checksum() == graph.serial_checksum(trial.runs), "the result differs from a serial run's");
    for (double &sample : trial.samples) sample /= graph.steps.size();
    return trial.samples;
}

inline double seconds_per_round() {
    volatile uint64_t rounds = 200000;
    double best = INFINITY;
    for (int attempt = 0; attempt < 20; attempt++) {
        double start = now();
        [[maybe_unused]] volatile uint64_t result = spin(rounds);
        best = std::min(best, now() - start);
    }
    return best / rounds;
}

// The task length at which the stencil is 50% efficient, in core-seconds of wall time a task.
inline double metg(const Engine &engine, size_t tasks, size_t threads) {
    double round = seconds_per_round();
    auto granularity = [&](double length) {
        Graph graph("stencil", tasks, threads, std::llround(length / round));
        std::vector<double> times = per_task(engine, graph, {});
        std::sort(times.begin(), times.end());
        return times[1] * threads;
    };
    // From half the cost of an empty task, step towards 50% until it lies between two lengths.
    double length = granularity(0) / 2, efficiency = length / granularity(length);
    double factor = efficiency < 0.5 ? 1.5 : 1 / 1.5;
    for (int attempt = 0; attempt < 20; attempt++) {
        double next = length * factor, next_efficiency = next / granularity(next);
        if ((next_efficiency < 0.5) != (efficiency < 0.5))
            return 2 * (length + (next - length) * (0.5 - efficiency) / (next_efficiency - efficiency));
        length = next, efficiency = next_efficiency;
    }
    require(false, "the stencil never crosses 50% efficiency");
    return 0;
}

// Measures what `measure=` names, and prints the report.
inline void measure(const Arguments &arguments, const Engine &engine) {
    const std::string &what = arguments.text("measure");
    size_t tasks = arguments.number("tasks"), threads = arguments.threads();
    Report report;
    if (what == "metg") {
        report.metric("time", {metg(engine, tasks, threads)});
    } else if (what == "efficiency") {
        double length = std::stod(arguments.text("length"));
        Graph graph("stencil", tasks, threads, std::llround(length / seconds_per_round()));
        std::vector<double> lost = per_task(engine, graph, {});
        for (double &sample : lost) sample = 100 * (1 - length / (sample * threads));
        report.metric("lost", lost);
    } else {
        Graph graph(arguments.text("graph"), tasks, threads, 0);
        Trial trial = what == "bytes" ? Trial{.weighing = true} : Trial{.sampling = &arguments};
        report.metric(what, per_task(engine, graph, trial));
        report.check({double(graph.serial_checksum(1) >> 32)});
    }
    report.verified().print();
}

// What a task makes of the result of the one before it. This and `measure_lanes` follow src/flows.rs.
inline uint64_t next(uint64_t previous) { return body(0, previous, 0); }

// `run` is given `width=` lanes that hold their own numbers, and a length. It returns the seconds that count.
// `step` is what the task at one position does to a lane.
template <class Step, class Run> void measure_lanes(const Arguments &arguments, Step step, Run run) {
    size_t width = arguments.number("width"), length = arguments.number("tasks") / width;
    std::vector<Cell> lanes(width);
    std::vector<double> samples = arguments.sample_seconds([&] {
        for (size_t lane = 0; lane < width; lane++) lanes[lane].value = lane;
        return run(lanes, length) / (width * length);
    });
    uint64_t checksum = 0;
    for (size_t lane = 0; lane < width; lane++) {
        uint64_t expected = lane;
        for (uint64_t position = 0; position < length; position++) expected = step(expected, position);
        require(lanes[lane].value == expected, "the result differs from a serial run's");
        checksum += expected;
    }
    Report().metric("time", samples).check({double(checksum >> 32)}).verified().print();
}

} // namespace bench
