"""Whole programs: divided against undivided, against their peers, and placed automatically."""

from collections.abc import Iterator
from functools import partial

from harness.model import Case, Pip, Python, Run, Rust, Settings

OURS = Rust("applications")
RAYON = Rust("applications_rayon")
OPENBLAS = Python("applications_openblas.py", needs=(Pip("scipy"),))
JAX = Python("applications_jax.py", cuda=True, needs=(Pip("jax[cuda13]", module="jax"),))
CUPY = Python("applications_cupy.py", cuda=True, needs=(Pip("cupy-cuda13x", module="cupy"),))

ROUNDS = 200
# Sums of many f32 values, grouped in different ways.
TOLERANCE = 2e-3


def cases(settings: Settings) -> Iterator[Case]:
    bodies, side, large = (4096, 2048, 2**22) if settings.quick else (65536, 8192, 2**26)
    programs = {
        "nbody": (bodies, 16, "ms"),
        "jacobi": (side, 512, "us"),
        "cg-small": (256, ROUNDS, "us"),
        "cg-large": (side // 4, ROUNDS, "us"),
        "chain-small": (4096, 10, "us"),
        "chain-large": (large, 10, "us"),
        "logistic-pinned": (large, 1, "ms"),
        "logistic-ordinary": (large, 0, "ms"),
        "cholesky": (side, 512, "ms"),
    }
    # The `detail` that makes a program one task.
    undivided = {"nbody": 1, "jacobi": side, "chain": 1}

    for name, (size, detail, unit) in programs.items():
        program = name.partition("-")[0]
        run = partial(OURS, program=program, size=size, detail=detail)
        ours = {on: run(on=on, warm=2) for on in ("cpu", "gpu", "auto")}
        cpu: dict[str, Run] = {}
        gpu: dict[str, Run] = {}
        if program in undivided:
            cpu["one-task"] = run(on="cpu", detail=undivided[program])
            gpu["one-task"] = run(on="gpu", detail=undivided[program])
        if program in ("jacobi", "cholesky"):
            gpu["cupy"] = CUPY(program=program, side=size)
        if program == "jacobi":
            gpu["copy"] = CUPY(program="copy", side=size)
        if program == "cg":
            cpu["rayon"], gpu["jax"] = (peer(side=size, rounds=detail) for peer in (RAYON, JAX))
        if program == "cholesky":
            cpu["openblas"] = OPENBLAS(side=size).with_environment(OPENBLAS_NUM_THREADS=str(settings.threads))
        fixed = {"cpu-only": ours["cpu"], "gpu-only": ours["gpu"]}
        for on, peers in {"cpu": cpu, "gpu": gpu, "auto": fixed}.items():
            if peers:
                yield Case(f"{on}/{name}", unit, ours[on], peers, gpu=on != "cpu", tolerance=TOLERANCE)

        # A quarter of a second is about 1,000 rounds of the small solver on the CPU.
        cold = partial(run, cold=0.25 if name == "cg-small" else 2)
        auto, alone = (cold(on=on).with_environment(CUDA_CACHE_DISABLE="1") for on in ("auto", "cpu"))
        yield Case(f"cold/{name}", unit, auto, {"cpu-only": alone}, gpu=True, tolerance=TOLERANCE)
