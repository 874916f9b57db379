"""The algorithms on buffers of 32-bit numbers, against rayon on the CPU and CuPy on a GPU."""

from collections.abc import Iterator

from harness.model import Case, Pip, Python, Rust, Settings

OURS, RAYON = Rust("algorithms"), Rust("algorithms_rayon")
CUPY = Python("algorithms_cupy.py", cuda=True, needs=(Pip("cupy-cuda13x", module="cupy"),))
NAMES = ["fill", "copy", "cast", "gather", "scatter", "reduce", "scan", "compact", "histogram", "sort"]


def cases(settings: Settings) -> Iterator[Case]:
    """Each program reports all its figures from one run."""
    count = 1 << (22 if settings.quick else 24)
    for name in NAMES:
        yield Case(f"cpu/{name}", "ms", OURS(on="cpu", len=count), {"rayon": RAYON(len=count)}, metric=name)
    for name in ("scan", "sort"):
        yield Case(
            f"gpu/{name}", "ms", OURS(on="gpu", len=count), {"cupy": CUPY(len=count)}, metric=name, gpu=True
        )
