"""Eight tasks written once in Rust: on a GPU, on the CPU, and their cost to a debug build."""

from collections.abc import Iterator

from harness.model import Apt, Case, Cpp, Pip, Python, Rust, Settings

OURS = Rust("kernels")
OPENCL = Cpp("kernels_opencl.cpp", needs=(Apt("ocl-icd-opencl-dev"),), flags=("-fopenmp", "-lOpenCL"))
NUMBA = Python("kernels_numba.py", cuda=True, needs=(Pip("numba-cuda[cu13]", module="numba"),))
BUILD = Python("kernels_build.py")

# Numba contracts products and sums, so its last bits differ. At the edge of the Mandelbrot set that changes a count.
TOLERANCES = {
    "triad": 1e-6,
    "jacobi": 1e-6,
    "csr": 1e-12,
    "nbody": 1e-4,
    "mandelbrot": 1e-2,
    "sobel": 0.0,
    "histogram": 0.0,
    "black-scholes": 1e-5,
}


def cases(settings: Settings) -> Iterator[Case]:
    side, bodies = (1024, 2048) if settings.quick else (8192, 65536)
    sizes = {"side": side, "bodies": bodies, "launches": 20}
    ours = OURS(on="gpu", **sizes)
    for name, tolerance in TOLERANCES.items():
        peers = {"opencl": OPENCL(only="kernels", **sizes), "numba": NUMBA(**sizes)}
        if name == "triad":
            peers["copy"] = OPENCL(only="copy", **sizes)
        yield Case(f"gpu/{name}", "us", ours, peers, name, gpu=True, tolerance=tolerance, mean="gpu")

    sizes = {"side": side // 2, "bodies": bodies // 8, "launches": 1}
    ours, rayon = OURS(on="cpu", **sizes), OURS(on="rayon", **sizes)
    for name in TOLERANCES:
        yield Case(f"cpu/{name}", "us", ours, {"rayon": rayon}, name, mean="cpu")

    yield Case("build/twenty-tasks", "s", BUILD(kernel="yes"), {"no-kernel": BUILD(kernel="no")}, limit=1.0)
