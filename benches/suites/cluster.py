"""What it costs to run on two ranks, both on this machine."""

from collections.abc import Iterator

from harness.model import Apt, Case, Cpp, Run, Rust, Settings
from suites.scheduler import STARPU_NEEDS, policies

MPI = (Apt("libopenmpi-dev"), Apt("openmpi-bin"), Apt("libclang-dev"), Apt("pkg-config"))
OURS = Rust("measure", MPI, manifest="cluster/Cargo.toml", example=True)
STARPU = Cpp("cluster_starpu.cpp", MPI + STARPU_NEEDS, packages=("starpumpi-1.3",), compiler="mpicxx")


def on_two_ranks(run: Run, binding: str) -> Run:
    launcher = f"mpirun -n 2 --allow-run-as-root --use-hwthread-cpus --bind-to {binding} --mca btl self,vader"
    return run.under(*launcher.split())


def cases(settings: Settings) -> Iterator[Case]:
    side, tile = (2304, 192) if settings.quick else (4608, 192)
    ranks = on_two_ranks(OURS(mpi=1, threads=1, side=side, tile=tile), "core")
    yield Case(f"cholesky/{side}", "ms", ranks, {"one-process": OURS(mpi=0, threads=2, side=side, tile=tile)})

    # Bound to a core, a rank's worker shares it with the thread that calls MPI.
    for binding in ("core", "none"):
        for size in (8, 65_536):
            chain = {"threads": 1, "bytes": size, "hops": 100 if settings.quick else 1000}
            theirs = [on_two_ranks(STARPU(policy=policy, **chain), binding) for policy in policies(settings)]
            ours = on_two_ranks(OURS(mpi=1, **chain), binding)
            yield Case(f"dependency/{size}B/bind-{binding}", "us", ours, {"starpu-mpi": theirs})
