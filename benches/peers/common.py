"""What the Python peers share: arguments, sampling, test data and the report."""

import json
import os
import site
import sys
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy

FEWEST_SAMPLES = 3
MOST_SAMPLES = 1000
PROBES = 64

# The harness installs packages in a plain folder, where Python would not run their .pth files. Numba's CUDA needs one.
for folder in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
    site.addsitedir(folder)


class Arguments:
    """The `key=value` words of the command line."""

    def __init__(self) -> None:
        self.values = dict(word.split("=", 1) for word in sys.argv[1:])
        self.threads = self.number("threads")

    def text(self, key: str) -> str:
        return self.values[key]

    def number(self, key: str) -> int:
        return int(self.values[key])

    def sample(self, work: Callable[[], object], prepare: Callable[[], object] = lambda: None) -> list[float]:
        """Warms up once, then times `work` until the sampling time is spent. `prepare` is not timed."""
        prepare()
        work()
        samples: list[float] = []
        end = time.perf_counter() + float(self.values["seconds"])
        while len(samples) < FEWEST_SAMPLES or (time.perf_counter() < end and len(samples) < MOST_SAMPLES):
            prepare()
            start = time.perf_counter()
            work()
            samples.append(time.perf_counter() - start)
        return samples


def uniform(count: int, arrays: ModuleType = numpy) -> Any:
    """The first `count` values of the sequence in [0, 1) that all programs use, as NumPy or CuPy f32."""
    bits = arrays.arange(1, count + 1, dtype=arrays.uint32)
    for _ in range(3):
        bits *= arrays.uint32(0x9E3779B1)
        bits ^= bits >> arrays.uint32(15)
    return (bits >> arrays.uint32(8)).astype(arrays.float32) / arrays.float32(1 << 24)


def probe(array: Any) -> list[float]:
    """Check values from all over an array of real numbers, at the same places in every language."""
    flat = array.reshape(-1)
    return [float(flat[index * 2654435761 % flat.size]) for index in range(1, PROBES + 1)]


def report(**fields: Sequence[float] | bool) -> None:
    """Prints the metrics, with `check` or `verified`, for the harness."""
    print(json.dumps(fields))


def positive_definite(side: int) -> Any:
    """A symmetric f64 matrix of noise, with a diagonal as heavy as that of the Cholesky example's."""
    lower = numpy.tril(uniform(side * side).astype(numpy.float64).reshape(side, side) - 0.5)
    return lower + lower.T + 2 * side**0.5 * numpy.eye(side)


def is_factor(lower: Any, matrix: Any) -> bool:
    """Whether the lower triangle of `lower` is the Cholesky factor of `matrix`."""
    lower, x = numpy.tril(lower), uniform(len(matrix)).astype(numpy.float64)
    return bool(numpy.allclose(lower @ (lower.T @ x), matrix @ x, rtol=1e-10))
