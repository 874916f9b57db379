"""The formula as one kernel made by cupy.fuse. Its result stays on the GPU, in memory from CuPy's pool."""

from typing import Any

import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import Arguments, probe, report, uniform


def formula(a: Any, b: Any) -> Any:
    return cupy.cosh(a) * 2 + cupy.sqrt(b) / (1 + a * b)


arguments = Arguments()
fused = cupy.fuse()(formula)
a = uniform(arguments.number("rows"), cupy).astype(cupy.float64)
b = a[::-1].copy()
times = arguments.sample(lambda: (fused(a, b), cupy.cuda.runtime.deviceSynchronize()))
report(time=times, check=probe(fused(a, b)))
