"""Box maximum and the long dot product, on data that is already where it is computed."""

from collections.abc import Iterator

from harness.model import Case, Pip, Python, Rust, Settings

OURS = Rust("box_dot")
OPENCV = Python("box_opencv.py", needs=(Pip("opencv-python-headless", module="cv2"),))
NUMPY = Python("dot_numpy.py", needs=(Pip("numpy"),))
CUDA = Python("box_dot_cuda.py", cuda=True, needs=(Pip("cupy-cuda13x", module="cupy"),))


def box(settings: Settings, on: str) -> Iterator[Case]:
    gpu, side = on == "gpu", 2048 if settings.quick else 4096
    name, peer = ("cupy", CUDA) if gpu else ("opencv", OPENCV)
    for radius in (4, 64):
        ours, theirs = OURS(on=on, side=side, radius=radius), peer(side=side, radius=radius)
        yield Case(f"{on}/box/radius-{radius}", "ms", ours, {name: theirs}, gpu=gpu)
    # The two results differ, so each only verifies itself.
    wide, narrow = (OURS(on=on, side=side, radius=radius, probe=0) for radius in (200, 64))
    yield Case(f"{on}/box/radius-200", "ms", wide, {"radius-64": narrow}, gpu=gpu)


def cases(settings: Settings) -> Iterator[Case]:
    terms = 1 << (26 if settings.quick else 28)
    yield from box(settings, "cpu")
    numpy = NUMPY(terms=terms).with_environment(OPENBLAS_NUM_THREADS=str(settings.threads))
    # OpenBLAS adds long runs of terms in f32, and drifts. Ours is verified against f64.
    yield Case("cpu/dot", "ms", OURS(on="cpu", terms=terms), {"numpy": numpy}, tolerance=0.05)
    yield from box(settings, "gpu")
    cublas = {"cublas": CUDA(terms=terms)}
    yield Case("gpu/dot", "ms", OURS(on="gpu", terms=terms), cublas, gpu=True, tolerance=1e-4)
