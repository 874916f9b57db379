"""The FFT filter on the CPU against FFTW and rustfft, and the tuned filter against the six staged tasks."""

from collections.abc import Iterator

from harness.model import Apt, Case, Cpp, Run, Rust, Settings

OURS = Rust("fft_cpu")
FFTW = Cpp("fft_fftw.cpp", flags=("-fopenmp", "-lfftw3f_omp", "-lfftw3f"), needs=(Apt("libfftw3-dev"),))
FFTW_DOUBLE = Cpp("fft_fftw.cpp", flags=("-DDOUBLE", "-fopenmp", "-lfftw3_omp", "-lfftw3"), needs=FFTW.needs)
RUSTFFT = Rust("fft_rustfft")
TOLERANCE = 1e-5


def cases(settings: Settings) -> Iterator[Case]:
    """FFTW takes minutes to plan the larger sizes, so a quick run leaves them out."""
    sizes = [(2048, 2048)] if settings.quick else [(2048, 2048), (4096, 4096), (1920, 1080), (1366, 768)]
    for width, height in sizes:
        size = str(width) if width == height else f"{width}x{height}"
        for kind in ("complex", "real"):
            ours = OURS(kind=kind, width=width, height=height, on="cpu")
            peers: dict[str, list[Run]] = {
                "fftw": [FFTW(kind=kind, width=width, height=height, plan_seconds=0)],
                "rustfft": [
                    RUSTFFT(kind=kind, width=width, height=height, strip=strip) for strip in (16, 32)
                ],
            }
            yield Case(f"cpu/{kind}/{size}", "ms", ours, peers, tolerance=TOLERANCE)
            if kind == "complex":
                yield Case(
                    f"cpu/plan/{size}", "ms", ours, peers, metric="plan", tolerance=TOLERANCE, limit=10.0
                )

    side = 2048 if settings.quick else 4096
    for kind in ("complex", "real"):
        ours = OURS(kind=kind, width=side, height=side, on="cpu", precision="f64")
        fftw = FFTW_DOUBLE(kind=kind, width=side, height=side, plan_seconds=0)
        yield Case(f"cpu/f64/{kind}/{side}", "ms", ours, {"fftw": fftw}, tolerance=1e-13)

    for place, on, side in (("cpu", "cpu", 2048), ("gpu", "device", 4096)):
        tuned, staged = (OURS(kind=kind, width=side, height=side, on=on) for kind in ("complex", "staged"))
        yield Case(
            f"{place}/tuned/{side}", "ms", tuned, {"staged": staged}, gpu=place == "gpu", tolerance=TOLERANCE
        )
