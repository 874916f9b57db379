"""The eight kernels in Numba's CUDA with its defaults, which check no index and contract products and sums."""

# mypy: allow-untyped-decorators

import math
from typing import Any

import numpy
from common import Arguments, probe, report, uniform
from numba import cuda, float32, int32, uint32  # type: ignore[import-not-found, import-untyped, unused-ignore]

# Numba's CUDA target still looks this name up, which NumPy 2.5 no longer has.
vars(numpy).setdefault("row_stack", numpy.vstack)


@cuda.jit
def triad(a: Any, b: Any, c: Any, scale: Any) -> None:
    i = cuda.grid(1)
    if i < a.size:
        a[i] = b[i] + scale * c[i]


@cuda.jit
def jacobi(result: Any, grid: Any) -> None:
    x, y = cuda.grid(2)
    if y < result.shape[0] and x < result.shape[1]:
        around = grid[y, x + 1] + grid[y + 2, x + 1] + grid[y + 1, x] + grid[y + 1, x + 2]
        result[y, x] = float32(0.25) * around


@cuda.jit
def csr(y: Any, starts: Any, columns: Any, values: Any, x: Any) -> None:
    row = cuda.grid(1)
    if row < y.size:
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total


@cuda.jit
def nbody(accelerations: Any, bodies: Any) -> None:
    i = cuda.grid(1)
    if i < bodies.shape[0]:
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax, ay, az = float32(0), float32(0), float32(0)
        for j in range(bodies.shape[0]):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            squared = dx * dx + dy * dy + dz * dz + float32(0.01)
            pull = bodies[j, 3] / (squared * float32(math.sqrt(squared)))
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        accelerations[i, 0] = ax
        accelerations[i, 1] = ay
        accelerations[i, 2] = az
        accelerations[i, 3] = 0


@cuda.jit
def mandelbrot(counts: Any, step: Any) -> None:
    x, y = cuda.grid(2)
    if y < counts.shape[0] and x < counts.shape[1]:
        real, imaginary = float32(x) * step - float32(2), float32(y) * step - float32(1.5)
        a, b, count = float32(0), float32(0), 0
        while count < 256 and a * a + b * b <= float32(4):
            a, b = a * a - b * b + real, float32(2) * a * b + imaginary
            count += 1
        counts[y, x] = count


@cuda.jit(device=True)
def weigh(first: Any, middle: Any, last: Any) -> Any:
    return int32(int32(first) + 2 * int32(middle) + int32(last))


@cuda.jit
def sobel(edges: Any, p: Any) -> None:
    x, y = cuda.grid(2)
    if y < edges.shape[0] and x < edges.shape[1]:
        left = weigh(p[y, x], p[y + 1, x], p[y + 2, x])
        right = weigh(p[y, x + 2], p[y + 1, x + 2], p[y + 2, x + 2])
        above = weigh(p[y, x], p[y, x + 1], p[y, x + 2])
        below = weigh(p[y + 2, x], p[y + 2, x + 1], p[y + 2, x + 2])
        across, down = int32(right - left), int32(below - above)
        edges[y, x] = min(math.sqrt(float32(int32(across * across + down * down))), float32(255))


@cuda.jit
def histogram(counts: Any, values: Any) -> None:
    bins = cuda.shared.array(256, uint32)
    bins[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(bins, int32(values[i]), 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, cuda.threadIdx.x, bins[cuda.threadIdx.x])


@cuda.jit(device=True)
def normal(d: Any) -> Any:
    k = float32(1) / (float32(1) + float32(0.2316419) * abs(d))
    series = float32(1.781478) + k * (float32(-1.821256) + k * float32(1.330274))
    series = k * (float32(0.3193815) + k * (float32(-0.3565638) + k * series))
    tail = float32(0.3989423) * math.exp(float32(-0.5) * d * d) * series
    return float32(1) - tail if d > 0 else tail


@cuda.jit
def black_scholes(prices: Any, spots: Any, strikes: Any, years: Any) -> None:
    i = cuda.grid(1)
    if i < prices.size:
        rate, volatility = float32(0.02), float32(0.3)
        spread = volatility * math.sqrt(years[i])
        drift = (rate + float32(0.5) * volatility * volatility) * years[i]
        d = (math.log(spots[i] / strikes[i]) + drift) / spread
        prices[i] = spots[i] * normal(d) - strikes[i] * math.exp(-rate * years[i]) * normal(d - spread)


arguments = Arguments()
side, launches = arguments.number("side"), arguments.number("launches")
fields: dict[str, list[float]] = {}


def measure(name: str, kernel: Any, threads: tuple[int, ...], output: Any, *inputs: Any) -> None:
    """Times a kernel on arrays that are on the device. Its first run gives the check."""
    block = (256,) if len(threads) == 1 else (32, 8)
    launch = kernel[tuple(-(-count // size) for count, size in zip(threads, block, strict=True)), block]
    resident = [
        cuda.to_device(each) if isinstance(each, numpy.ndarray) else each for each in (output, *inputs)
    ]
    launch(*resident)
    first = resident[0].copy_to_host()
    fields[f"{name}_check"] = first.tolist() if name == "histogram" else probe(first)

    def work() -> None:
        for _ in range(launches):
            launch(*resident)
        cuda.synchronize()

    fields[name] = [time / launches for time in arguments.sample(work)]


n, half, width, bodies = side * side, side // 2, side // 4, arguments.number("bodies")
noise = uniform(max((side + 2) ** 2, 4 * bodies))
padded = noise[: (side + 2) ** 2].reshape(side + 2, side + 2)
measure("triad", triad, (n,), numpy.zeros(n, "f4"), noise[:n], noise[1 : n + 1], numpy.float32(3))
measure("jacobi", jacobi, (side, side), numpy.zeros((side, side), "f4"), padded)

rows = width * width
starts = 5 * numpy.arange(rows + 1, dtype="u4")
offsets = numpy.array([rows - width, rows - 1, 0, 1, width], "u4")
columns = ((numpy.arange(rows, dtype="u4")[:, None] + offsets) % rows).reshape(-1)
values, vector = noise[: 5 * rows].astype("f8"), noise[1 : rows + 1].astype("f8")
measure("csr", csr, (rows,), numpy.zeros(rows, "f8"), starts, columns, values, vector)

measure("nbody", nbody, (bodies,), numpy.zeros((bodies, 4), "f4"), noise[: 4 * bodies].reshape(-1, 4))
measure("mandelbrot", mandelbrot, (half, half), numpy.zeros((half, half), "u4"), numpy.float32(3 / half))
measure("sobel", sobel, (side, side), numpy.zeros((side, side), "u1"), (padded * 64).astype("u1"))

# Eight blocks of 256 fill a multiprocessor. Numba's simulator has no device to ask.
units = cuda.get_current_device().MULTIPROCESSOR_COUNT if hasattr(cuda, "get_current_device") else 1
measure("histogram", histogram, (units * 8 * 256,), numpy.zeros(256, "u4"), (noise[:n] * 256).astype("u1"))

options = [noise[first : first + n // 4] + numpy.float32(0.5) for first in range(3)]
measure("black-scholes", black_scholes, (n // 4,), numpy.zeros(n // 4, "f4"), *options)
report(**fields)
