// StarPU with one handle a cell, and dependencies inferred from access modes.
#include "scheduler_graphs.hpp"
#include "starpu.hpp"

static uint64_t &cell(void *interface) { return *reinterpret_cast<uint64_t *>(STARPU_VARIABLE_GET_PTR(interface)); }

template <int Inputs> static void update(void *buffers[], void *rounds) {
    uint64_t sum = 0;
    for (int input = 1; input <= Inputs; input++) sum += cell(buffers[input]);
    cell(buffers[0]) = bench::body(*static_cast<uint64_t *>(rounds), cell(buffers[0]), sum);
}

static starpu_codelet codelet(int inputs) {
    static const starpu_cpu_func_t bodies[] = {update<0>, update<1>, update<2>, update<3>};
    starpu_codelet made;
    starpu_codelet_init(&made);
    made.cpu_funcs[0] = bodies[inputs];
    made.nbuffers = 1 + inputs;
    made.modes[0] = STARPU_RW;
    std::fill_n(made.modes + 1, inputs, STARPU_R);
    return made;
}

static void engine(bench::Graph &graph, bench::Trial &trial) {
    starpu_codelet work = codelet(graph.steps[0].input_count);
    std::vector<starpu_data_handle_t> handles(graph.cells.size());
    for (size_t index = 0; index < handles.size(); index++) {
        uintptr_t address = uintptr_t(&graph.cells[index].value);
        starpu_variable_data_register(&handles[index], STARPU_MAIN_RAM, address, sizeof(uint64_t));
    }
    trial.repeat([&] {
        if (trial.weighing) starpu_pause();
        double start = bench::now();
        for (const bench::Step &step : graph.steps) {
            starpu_task *task = starpu_task_create();
            task->cl = &work;
            task->cl_arg = &graph.rounds;
            task->handles[0] = handles[step.output];
            for (uint32_t input = 0; input < step.input_count; input++)
                task->handles[1 + input] = handles[step.inputs[input]];
            if (starpu_task_submit(task) != 0) bench::require(false, "StarPU refused a task");
        }
        if (trial.weighing) trial.all_waiting(), starpu_resume();
        starpu_task_wait_for_all();
        return bench::now() - start;
    });
    for (starpu_data_handle_t handle : handles) starpu_data_unregister(handle);
}

static uint64_t add_term(uint64_t value, uint64_t term) { return value + bench::next(term); }

static double run_commuting(std::vector<bench::Cell> &lanes, size_t length) {
    starpu_codelet add;
    starpu_codelet_init(&add);
    add.cpu_funcs[0] = [](void *buffers[], void *term) { cell(buffers[0]) = add_term(cell(buffers[0]), uintptr_t(term)); };
    add.nbuffers = 1;
    add.modes[0] = starpu_data_access_mode(STARPU_RW | STARPU_COMMUTE);
    std::vector<starpu_data_handle_t> handles(lanes.size());
    for (size_t lane = 0; lane < lanes.size(); lane++)
        starpu_variable_data_register(&handles[lane], STARPU_MAIN_RAM, uintptr_t(&lanes[lane].value), sizeof(uint64_t));
    double start = bench::now();
    for (uintptr_t term = 0; term < length; term++)
        for (starpu_data_handle_t handle : handles) {
            starpu_task *task = starpu_task_create();
            task->cl = &add;
            task->cl_arg = reinterpret_cast<void *>(term);
            task->handles[0] = handle;
            if (starpu_task_submit(task) != 0) bench::require(false, "StarPU refused a task");
        }
    starpu_task_wait_for_all();
    double seconds = bench::now() - start;
    for (starpu_data_handle_t handle : handles) starpu_data_unregister(handle);
    return seconds;
}

int main(int count, char **words) {
    bench::Arguments arguments(count, words);
    bench::StarPu starpu(arguments, 0);
    if (arguments.text("measure") == "commuting")
        bench::measure_lanes(arguments, add_term, run_commuting);
    else
        bench::measure(arguments, engine);
}
