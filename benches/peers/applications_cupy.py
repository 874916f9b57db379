"""CuPy's side of the programs, and a copy of Jacobi's grid."""

from collections.abc import Callable
from typing import Any

import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import Arguments, is_factor, positive_definite, probe, report, uniform

STEPS = 20
Measured = tuple[list[float], list[float]]


def time_steps(step: Callable[[int], object]) -> list[float]:
    def work() -> None:
        for index in range(STEPS):
            step(index)
        cupy.cuda.runtime.deviceSynchronize()

    return [time / STEPS for time in arguments.sample(work)]


def copy(side: int) -> Measured:
    grid = uniform(side * side, cupy)
    other = cupy.empty_like(grid)
    times = time_steps(lambda _: cupy.copyto(other, grid))
    if not cupy.array_equal(grid, other):
        raise SystemExit("the copy differs")
    return times, []


def jacobi(side: int) -> Measured:
    def relax(above: Any, below: Any, left: Any, right: Any, result: Any) -> None:
        result[...] = 0.25 * (above + below + left + right)

    def sweep(index: int) -> None:
        grid, following = grids[index % 2], grids[1 - index % 2]
        fused(grid[:-2, 1:-1], grid[2:, 1:-1], grid[1:-1, :-2], grid[1:-1, 2:], following[1:-1, 1:-1])

    fused = cupy.fuse()(relax)
    grids = [uniform((side + 2) ** 2, cupy).reshape(side + 2, -1) for _ in range(2)]
    for index in range(STEPS):
        sweep(index)
    check = probe(grids[0])
    return time_steps(sweep), check


def cholesky(side: int) -> Measured:
    matrix = positive_definite(side)
    factor = matrix.copy()
    times = arguments.sample(lambda: cupy.linalg.cholesky(cupy.asarray(matrix)).get(out=factor))
    if not is_factor(factor, matrix):
        raise SystemExit("the factor is wrong")
    return times, []


arguments = Arguments()
program = {"copy": copy, "jacobi": jacobi, "cholesky": cholesky}[arguments.text("program")]
times, check = program(arguments.number("side"))
report(time=times, check=check, verified=True)
