"""The high-pass filter with cuFFT: forward transform, one kernel for mask and scale, inverse transform."""

import time

import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]
import cupyx  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import Arguments, probe, report, uniform
from cupy.cuda import cufft  # type: ignore[import-not-found, import-untyped, unused-ignore]
from cupyx.scipy.fft import get_fft_plan  # type: ignore[import-not-found, import-untyped, unused-ignore]

QUEUED = 20
# Each thread takes four rows, so that enough loads are in flight.
MASK = """
extern "C" __global__ void mask(COMPLEX *spectrum) {
    const int u = blockIdx.x * blockDim.x + threadIdx.x, top = blockIdx.y * 4;
    if (u >= BINS) return;
    COMPLEX z[4];
    for (int k = 0; k < 4; k++) z[k] = spectrum[(top + k) * BINS + u];
    for (int k = 0; k < 4; k++) {
        const long long du = min(u, W - u) * H, dv = min(top + k, H - top - k) * W;
        const REAL gain = du * du + dv * dv < BOUND ? 0 : (REAL)1 / (W * H);
        spectrum[(top + k) * BINS + u] = {z[k].x * gain, z[k].y * gain};
    }
}
"""


def main() -> None:
    arguments = Arguments()
    width, height, real = (
        arguments.number("width"),
        arguments.number("height"),
        arguments.text("kind") == "real",
    )
    if height % 4:
        raise SystemExit("the height must be a multiple of 4")
    bins = width // 2 + 1 if real else width
    name, part, pair = (
        ("double", "f8", "c16") if arguments.values.get("precision") == "f64" else ("float", "f4", "c8")
    )
    values = uniform(width * height * (1 if real else 2), cupy).astype(part)
    source = (values if real else values.view(pair)).reshape(height, width)
    result = cupy.empty_like(source)
    spectrum = cupy.empty((height, bins), pair) if real else result
    bound = (max(width, height) // 8 * min(width, height)) ** 2
    macros = {
        "W": width,
        "H": height,
        "BINS": bins,
        "BOUND": f"{bound}LL",
        "REAL": name,
        "COMPLEX": f"{name}2",
    }
    mask = cupy.RawKernel(MASK, "mask", tuple(f"-D{macro}={value}" for macro, value in macros.items()))
    mask.compile()
    wait = cupy.cuda.Device().synchronize
    cupy.fft.fft(cupy.ones(8, cupy.complex64))  # Loads the library.
    wait()

    start = time.perf_counter()
    forward = get_fft_plan(source, axes=(0, 1), value_type="R2C" if real else "C2C")
    inverse = get_fft_plan(spectrum, shape=source.shape, axes=(0, 1), value_type="C2R") if real else forward

    def run(count: int) -> None:
        for _ in range(count):
            forward.fft(source, spectrum, cufft.CUFFT_FORWARD)
            mask((-(-bins // 128), height // 4), (128,), (spectrum,))
            inverse.fft(spectrum, result, cufft.CUFFT_INVERSE)
        wait()

    run(1)
    plan = time.perf_counter() - start
    times = [seconds / QUEUED for seconds in arguments.sample(lambda: run(QUEUED))]

    before, after = (cupyx.empty_like_pinned(source) for _ in range(2))
    source.get(out=before)

    def host_to_host() -> None:
        source.set(before, cupy.cuda.get_current_stream())
        run(1)
        result.get(out=after)

    host = arguments.sample(host_to_host)
    report(time=times, plan=[plan], host=host, check=probe(after.view(part)))


if __name__ == "__main__":
    main()
