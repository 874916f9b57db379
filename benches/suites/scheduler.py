"""What a task costs: time, memory and idle CPU use, on CPU workers and on a GPU."""

from collections.abc import Iterator

from harness.model import Apt, Case, Conda, Cpp, Run, Rust, Settings

STARPU_NEEDS = (Apt("libstarpu-dev"), Apt("pkg-config"), Apt("ocl-icd-opencl-dev"))
# Debian builds StarPU for this many CPU workers at most.
STARPU_THREADS = 4

OURS = Rust("scheduler")
RAYON = Rust("scheduler_rayon")
TOKIO = Rust("scheduler_tokio")
OPENMP = Cpp("scheduler_openmp.cpp", flags=("-fopenmp",))
TASKFLOW = Cpp("scheduler_taskflow.cpp", needs=(Conda("taskflow"),))
TBB = Cpp("scheduler_tbb.cpp", needs=(Apt("libtbb-dev"),), flags=("-ltbb",))
STARPU = Cpp("scheduler_starpu.cpp", needs=STARPU_NEEDS, packages=("starpu-1.3",))
STARPU_DEVICE = Cpp(
    "scheduler_starpu_device.cpp", STARPU_NEEDS, packages=("starpu-1.3",), flags=("-lOpenCL",)
)
OPENCL = Cpp("scheduler_opencl.cpp", needs=(Apt("ocl-icd-opencl-dev"),), flags=("-lOpenCL",))

GRAPHS = {"independent": 200_000, "chain": 200_000, "wavefront": 512 * 512, "stencil": 200_000}
IRREGULAR_GRAPHS = {"butterfly": 200 * 1024, "tree": 200_000, "random": 200_000}
# Each is measured at this n and at ten times it.
PATTERNS = {
    "rows-columns": 400,
    "rows-wait-columns": 400,
    "part-and-whole": 2000,
    "writers-readers": 2000,
    "second-width": 400,
    "failed-views": 2000,
    "pending-futures": 2000,
}
METG_TASKS = 16_384

Arguments = dict[str, str | float]


def policies(settings: Settings) -> tuple[str, ...]:
    return ("lws",) if settings.quick else ("lws", "ws", "eager")


def starpu(settings: Settings, arguments: Arguments) -> dict[str, Run | list[Run]]:
    """StarPU as a peer, if it can have that many workers. A run takes seconds, so it makes fewer."""
    if int(arguments.get("threads", settings.threads)) > STARPU_THREADS:
        return {}
    return {"starpu": [STARPU(policy=policy, samples=1, **arguments) for policy in policies(settings)]}


def everyone(settings: Settings, arguments: Arguments) -> dict[str, Run | list[Run]]:
    return starpu(settings, arguments) | {
        "openmp": OPENMP(samples=1, **arguments),
        "taskflow": TASKFLOW(rerun=0, **arguments),
        "tbb": TBB(**arguments),
        "rayon": RAYON(**arguments),
    }


def timed(graph: str) -> Arguments:
    return {"measure": "time", "graph": graph, "tasks": (GRAPHS | IRREGULAR_GRAPHS)[graph]}


def task_costs(settings: Settings) -> Iterator[Case]:
    for graph in GRAPHS:
        peers = everyone(settings, timed(graph))
        yield Case(f"submit/{graph}", "ns/task", OURS(**timed(graph)), peers, mean="submit")
    for engine, peer, rerun in (("views", "taskflow", 0), ("recorded", "taskflow-rerun", 1)):
        for graph in GRAPHS:
            ours, theirs = OURS(engine=engine, **timed(graph)), TASKFLOW(rerun=rerun, **timed(graph))
            yield Case(f"{engine}/{graph}", "ns/task", ours, {peer: theirs}, mean=engine)

    metg: Arguments = {"measure": "metg", "tasks": METG_TASKS}
    yield Case("metg/submit", "us", OURS(**metg), everyone(settings, metg))
    recorded = OURS(engine="recorded", **metg)
    yield Case("metg/recorded", "us", recorded, {"taskflow-rerun": TASKFLOW(rerun=1, **metg)})

    coarse: Arguments = {"measure": "efficiency", "length": 50e-6, "tasks": 1000 * settings.threads}
    yield Case(
        "efficiency/50us", "% lost", OURS(**coarse), everyone(settings, coarse), metric="lost", limit=20
    )


def irregular_graphs() -> Iterator[Case]:
    for graph in IRREGULAR_GRAPHS:
        theirs = TASKFLOW(rerun=0, **timed(graph))
        for engine in ("buffers", "views"):
            ours = OURS(engine=engine, **timed(graph))
            yield Case(f"{graph}/{engine}", "ns/task", ours, {"taskflow": theirs})


def flows(settings: Settings) -> Iterator[Case]:
    for width in (1, 64):
        passing: Arguments = {"measure": "passing", "width": width, "tasks": 200_000}
        tokio = [TOKIO(inside=inside, **passing) for inside in (0, 1)]
        yield Case(f"passing/{width}", "ns/task", OURS(**passing), {"tbb": TBB(**passing), "tokio": tokio})
        threads = min(settings.threads, STARPU_THREADS)
        commuting: Arguments = {"measure": "commuting", "width": width, "tasks": 50_000, "threads": threads}
        yield Case(f"commuting/{width}", "ns/task", OURS(**commuting), starpu(settings, commuting))


def growth() -> Iterator[Case]:
    for pattern, n in PATTERNS.items():
        small, large = (OURS(measure="growth", pattern=pattern, n=size) for size in (n, 10 * n))
        yield Case(f"growth/{pattern}", "ns/task", large, {"a-tenth-the-size": small})


def with_as_many_threads_as_starpu(settings: Settings) -> Iterator[Case]:
    label = f"{STARPU_THREADS}-threads"
    for graph in GRAPHS:
        arguments = timed(graph) | {"threads": STARPU_THREADS}
        yield Case(f"{label}/{graph}", "ns/task", OURS(**arguments), starpu(settings, arguments), mean=label)
    metg: Arguments = {"measure": "metg", "tasks": METG_TASKS, "threads": STARPU_THREADS}
    yield Case(f"{label}/metg", "us", OURS(**metg), starpu(settings, metg))


def footprint(settings: Settings) -> Iterator[Case]:
    for graph in ("chain", "stencil"):
        arguments = timed(graph) | {"measure": "bytes"}
        peers = starpu(settings, arguments) | {"taskflow": TASKFLOW(rerun=0, **arguments)}
        yield Case(f"waiting/{graph}", "bytes/task", OURS(**arguments), peers, metric="bytes", limit=240)
    yield Case("streamed/10-million", "MB", OURS(measure="streamed"), metric="megabytes", limit=64)
    yield Case("cpu-use/idle", "% of core", OURS(measure="idle"), metric="percent", limit=1)
    yield Case("cpu-use/10ms-tick", "% of core", OURS(measure="tick"), metric="percent", limit=5)
    yield Case("first-task", "ms", OURS(measure="start"), limit=1)


def on_gpu(settings: Settings) -> Iterator[Case]:
    # StarPU keeps a core to drive the device, and a chain has work for one CPU worker only.
    for name, alternate, tasks in (("chain", 0, 2000), ("alternating", 1, 500)):
        arguments: Arguments = {"tasks": tasks, "alternate": alternate, "threads": 1}
        peers: dict[str, Run | list[Run]] = {} if alternate else {"opencl": OPENCL(tasks=tasks)}
        peers["starpu"] = [STARPU_DEVICE(policy=policy, **arguments) for policy in policies(settings)]
        yield Case(f"gpu/{name}", "us/task", OURS(measure="device-chain", **arguments), peers, gpu=True)
    yield Case(
        "gpu/2s-kernel", "% of core", OURS(measure="long-kernel"), metric="percent", limit=10, gpu=True
    )


def cases(settings: Settings) -> Iterator[Case]:
    yield from task_costs(settings)
    yield from irregular_graphs()
    yield from flows(settings)
    yield from growth()
    yield from footprint(settings)
    yield from on_gpu(settings)
    if settings.threads > STARPU_THREADS:
        yield from with_as_many_threads_as_starpu(settings)
