"""Plain transforms: one long signal on the CPU against FFTW and MKL, and many shapes on a GPU against cuFFT and VkFFT."""

from collections.abc import Iterator

from harness.model import Apt, Case, Cpp, Pip, Python, Rust, Settings

OURS = Rust("fft_transforms")
FFTW = Cpp(
    "fft_transforms_fftw.cpp", flags=("-fopenmp", "-lfftw3f_omp", "-lfftw3f"), needs=(Apt("libfftw3-dev"),)
)
MKL = Python("fft_transforms.py", needs=(Pip("torch"),))
CUFFT = Python("fft_transforms.py", cuda=True, needs=(Pip("cupy-cuda13x", module="cupy"),))
VKFFT = Cpp(
    "fft_transforms_vkfft.cpp",
    flags=("-O1", "-lOpenCL"),
    needs=(Apt("libvkfft-dev"), Apt("ocl-icd-opencl-dev")),
)
# Frames, and then their shape. Each has 2²⁴ points in all.
ON_GPU = ["1-16777216", "16-1048576", "16384-1024", "4096-64x64", "1-4096x4096", "1-256x256x256"]
# FFTW would measure plans for the longest signal for a quarter of an hour.
PLAN_SECONDS = 10


def cases(settings: Settings) -> Iterator[Case]:
    """Each program reports all its figures from one run."""
    names = [f"f32-1-{1 << power}" for power in ((20,) if settings.quick else (20, 24))]
    listed = ",".join(names)
    peers = {"fftw": FFTW(cases=listed, plan_seconds=PLAN_SECONDS), "mkl": MKL(library="mkl", cases=listed)}
    for name in names:
        yield Case(
            f"cpu/transform/{name}", "ms", OURS(on="cpu", cases=listed), peers, metric=name, tolerance=1e-5
        )

    for precision, tolerance in (("f32", 1e-4), ("f64", 1e-13)):
        names = [f"{precision}-{shape}" for shape in (ON_GPU[3:5] if settings.quick else ON_GPU)]
        listed = ",".join(names)
        peers = {"cufft": CUFFT(library="cufft", cases=listed), "vkfft": VKFFT(cases=listed)}
        for name in names:
            ours = OURS(on="gpu", cases=listed)
            yield Case(f"gpu/transform/{name}", "ms", ours, peers, metric=name, gpu=True, tolerance=tolerance)
