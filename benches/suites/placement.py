"""Automatic placement against the CPU alone, the GPU alone and StarPU's dmda."""

from collections.abc import Iterator

from harness.model import Case, Cpp, Run, Rust, Settings

from .scheduler import STARPU_NEEDS, STARPU_THREADS

OURS = Rust("placement")
COMMAND = Rust("cerium", manifest="cli/Cargo.toml")
STARPU = Cpp("placement_starpu.cpp", STARPU_NEEDS, packages=("starpu-1.3",), flags=("-lOpenCL",))


def cases(settings: Settings) -> Iterator[Case]:
    warm = 0.5 if settings.quick else 1.5

    def against_either(learning: float = warm, /, **arguments: str | float) -> tuple[Run, dict[str, Run]]:
        alone = {f"{on}-only": OURS(on=on, **arguments) for on in ("cpu", "gpu")}
        return OURS(on="auto", warm=learning, **arguments), alone

    # One start of the program measures a group of sides. The small ones learn quickly, and need many rounds.
    groups = [("64,128,256,512,1024", warm / 10), ("2048,4096,8192", warm)]
    for sides, learning in [("64,512,4096", warm)] if settings.quick else groups:
        ours, peers = against_either(learning, measure="filter", sides=sides)
        for side in sides.split(","):
            yield Case(f"filter/{side}", "ms", ours, peers, metric=side, gpu=True, tolerance=1e-4)

    mib = 256 if settings.quick else 1024
    yield Case(f"stream/{mib}MiB", "ms", *against_either(measure="stream", mib=mib, block=16), gpu=True)
    yield Case("tiny/100000", "ns/task", *against_either(measure="tiny", tasks=100_000), gpu=True)

    ours, peers = against_either(measure="mix")
    yield Case(
        "mix/all-threads",
        "ms",
        ours,
        peers | {"by-hand": OURS(measure="mix", on="gpu", split="true")},
        gpu=True,
    )
    threads = min(settings.threads, STARPU_THREADS)
    ours, _ = against_either(measure="mix", threads=threads)
    yield Case(
        f"mix/{threads}-threads",
        "ms",
        ours,
        {"starpu": STARPU(policy="dmda", threads=threads, warm=warm)},
        gpu=True,
    )

    auto, cpu = (OURS(measure="first-run", on=on, program=COMMAND) for on in ("auto", "cpu"))
    yield Case("first-run/512", "ms", auto, {"cpu-only": cpu})
