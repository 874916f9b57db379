"""The FFT filter on a GPU against cuFFT and VkFFT, and a stream of frames against the bare transfers."""

from collections.abc import Iterator
from functools import partial

from harness.model import Apt, Case, Cpp, Pip, Python, Rust, Settings

OURS = Rust("fft_gpu")
OPENCL = (Apt("ocl-icd-opencl-dev"),)
CUFFT = Python("fft_cufft.py", cuda=True, needs=(Pip("cupy-cuda13x", module="cupy"),))
VKFFT = Cpp("fft_vkfft.cpp", flags=("-O1", "-lOpenCL"), needs=(Apt("libvkfft-dev"), *OPENCL))
TRANSFERS = Cpp("stream_transfers.cpp", needs=OPENCL, flags=("-lOpenCL",))
TOLERANCE = 1e-4
FRAMES, FRAME_MIB = 24, 64


def cases(settings: Settings) -> Iterator[Case]:
    """Each program reports all its figures from one run."""
    case = partial(Case, unit="ms", gpu=True, tolerance=TOLERANCE)
    sizes = [(4096, 4096)]
    if not settings.quick:
        sizes += [(2048, 2048), (8192, 8192), (1920, 1080), (4000, 3000)]
    for width, height in sizes:
        size = str(width) if width == height else f"{width}x{height}"
        for kind in ("complex", "real"):
            ours, cufft, vkfft = (run(kind=kind, width=width, height=height) for run in (OURS, CUFFT, VKFFT))
            peers = {"cufft": cufft, "vkfft": vkfft}
            yield case(f"gpu/{kind}/{size}", ours=ours, peers=peers)
            if width != 4096:
                continue
            yield case(f"gpu/host-to-host/{kind}/{size}", ours=ours, peers={"cufft": cufft}, metric="host")
            # The first round fills the caches, so the median is warm only from three rounds on.
            if settings.rounds >= 3:
                yield case(f"gpu/plan/{kind}/{size}", ours=ours, peers=peers, metric="plan", limit=50.0)

    for kind in ("complex", "real"):
        ours, cufft = (run(kind=kind, width=4096, height=4096, precision="f64") for run in (OURS, CUFFT))
        yield case(f"gpu/f64/{kind}/4096", ours=ours, peers={"cufft": cufft}, tolerance=1e-13)

    stream = OURS(kind="stream", width=4096, height=4096, frames=FRAMES)
    copy = TRANSFERS(mib=FRAMES * FRAME_MIB, block=FRAME_MIB)
    yield case(f"gpu/stream/{FRAMES}-frames/4096", ours=stream, peers={"two-way-copy": copy})
