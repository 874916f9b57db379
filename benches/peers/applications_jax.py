"""Conjugate gradients as one jitted `while_loop`. Each row of the matrix is padded to five entries."""

from typing import Any

import jax  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy
from common import Arguments, probe, report


def poisson(side: int) -> tuple[Any, Any]:
    """The columns and the values of the example's matrix, with one of each row's entries in each row of theirs."""
    y, x = numpy.divmod(numpy.arange(side * side, dtype=numpy.int32), side)
    ys, xs = numpy.stack([y, y - 1, y, y, y + 1]), numpy.stack([x, x, x - 1, x + 1, x])
    inside = (numpy.minimum(ys, xs) >= 0) & (numpy.maximum(ys, xs) < side)
    weights = numpy.array([[4], [-1], [-1], [-1], [-1]], dtype=numpy.float32)
    return numpy.where(inside, ys * side + xs, 0), weights * inside


def solve(columns: Any, values: Any, b: Any, rounds: int) -> Any:
    def round_(state: Any) -> Any:
        made, x, r, p, squared = state
        q = (values * p[columns]).sum(axis=0)
        step = squared / (p @ q)
        x, r = x + step * p, r - step * q
        following = r @ r
        return made + 1, x, r, r + following / squared * p, following

    start = (0, jax.numpy.zeros_like(b), b, b, b @ b)
    return jax.lax.while_loop(lambda state: (state[0] < rounds) & (state[4] > 0), round_, start)[1]


arguments = Arguments()
if jax.default_backend() != "gpu":
    raise SystemExit("JAX found no GPU")
columns, values = jax.device_put(poisson(arguments.number("side")))
problem = (columns, values, values.sum(axis=0), arguments.number("rounds"))
compiled = jax.jit(solve)
times = [time / problem[3] for time in arguments.sample(lambda: compiled(*problem).block_until_ready())]
report(time=times, check=probe(numpy.asarray(compiled(*problem))))
