"""CuPy's maximum filter, or with `terms=` cuBLAS's dot product. Results stay on the GPU."""

from collections.abc import Callable

import cupy  # type: ignore[import-not-found, unused-ignore]
from common import Arguments, probe, report, uniform
from cupy import cublas
from cupyx.scipy import ndimage  # type: ignore[import-not-found, unused-ignore]

arguments = Arguments()


def sample(launch: Callable[[], object]) -> list[float]:
    return arguments.sample(lambda: (launch(), cupy.cuda.runtime.deviceSynchronize()))


if "terms" in arguments.values:
    a = uniform(arguments.number("terms"), cupy)
    b, total = a[::-1].copy(), cupy.zeros((), cupy.float32)
    report(time=sample(lambda: cublas.dot(a, b, out=total)), check=[float(total)])
else:
    side, window = arguments.number("side"), 2 * arguments.number("radius") + 1
    picture = uniform(side * side * 4, cupy).reshape(side, side, 4)
    result = cupy.empty_like(picture)
    times = sample(
        lambda: ndimage.maximum_filter(picture, (window, window, 1), output=result, mode="nearest")
    )
    report(time=times, check=probe(result))
