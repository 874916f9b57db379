"""COSH(A2)*2+SQRT(B2)/(1+A2*B2) in f64, on columns that are already where it is computed."""

from collections.abc import Iterator

from harness.model import Case, Pip, Python, Rust, Settings

OURS = Rust("formula")
NUMEXPR = Python("formula_numexpr.py", needs=(Pip("numexpr"),))
CUPY = Python("formula_cupy.py", cuda=True, needs=(Pip("cupy-cuda13x", module="cupy"),))


def cases(settings: Settings) -> Iterator[Case]:
    rows = 1 << (24 if settings.quick else 26)
    numexpr = NUMEXPR(rows=rows).with_environment(NUMEXPR_MAX_THREADS=str(settings.threads))
    yield Case("cpu/formula", "ms", OURS(on="cpu", rows=rows), {"numexpr": numexpr}, tolerance=1e-12)
    cupy = {"cupy-fuse": CUPY(rows=rows)}
    yield Case("gpu/formula", "ms", OURS(on="gpu", rows=rows), cupy, gpu=True, tolerance=1e-12)
