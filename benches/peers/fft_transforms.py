"""Plain forward transforms with `library=cufft`, through CuPy, or `library=mkl`, through PyTorch."""

import importlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy
from common import Arguments, probe, report, uniform

QUEUED = 10


def inputs(arguments: Arguments, arrays: Any) -> Iterator[tuple[str, Any]]:
    """Each case's frames, whose first axis counts them."""
    for case in arguments.text("cases").split(","):
        precision, frames, sides = case.split("-")
        shape = (int(frames), *map(int, sides.split("x")))
        parts = uniform(2 * math.prod(shape), arrays) - arrays.float32(0.5)
        yield case, parts.view("c8").astype("c16" if precision == "f64" else "c8").reshape(shape)


def cufft(arguments: Arguments, source: Any) -> tuple[list[float], Any]:
    cupy, plans = importlib.import_module("cupy"), importlib.import_module("cupyx.scipy.fft")
    result, plan = cupy.empty_like(source), plans.get_fft_plan(source, axes=tuple(range(1, source.ndim)))

    def run() -> None:
        for _ in range(QUEUED):
            plan.fft(source, result, cupy.cuda.cufft.CUFFT_FORWARD)
        cupy.cuda.Device().synchronize()

    return [seconds / QUEUED for seconds in arguments.sample(run)], result


def mkl(arguments: Arguments, source: Any) -> tuple[list[float], Any]:
    """PyTorch allocates the result in each call, also where it is given one to copy that to."""
    torch = importlib.import_module("torch")
    torch.set_num_threads(arguments.threads)
    tensor, axes = torch.from_numpy(source), tuple(range(1, source.ndim))
    return arguments.sample(lambda: torch.fft.fftn(tensor, dim=axes)), torch.fft.fftn(
        tensor, dim=axes
    ).numpy()


def main() -> None:
    arguments = Arguments()
    on_gpu = arguments.text("library") == "cufft"
    fields: dict[str, Sequence[float]] = {}
    for case, source in inputs(arguments, importlib.import_module("cupy") if on_gpu else numpy):
        fields[case], result = (cufft if on_gpu else mkl)(arguments, source)
        fields[f"{case}_check"] = probe(result.reshape(-1).view(result.real.dtype))
    report(**fields)


if __name__ == "__main__":
    main()
