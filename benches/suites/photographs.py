"""`cerium highpass` from 24-megapixel JPEGs to PNGs, against a script with OpenCV, SciPy and a process pool."""

from collections.abc import Iterator

from harness.model import Case, Pip, Python, Rust, Settings

COMMAND = Rust("cerium", manifest="cli/Cargo.toml")
DRIVER = Python("photographs.py", needs=(Pip("opencv-python-headless", module="cv2"), Pip("scipy")))
# The two JPEG decoders round differently, by a level here and there, and the edges are only a few levels high.
TOLERANCE = 0.2


def cases(settings: Settings) -> Iterator[Case]:
    for count in (1,) if settings.quick else (1, 32):
        ours, peers = DRIVER(count=count, program=COMMAND), {"script": DRIVER(count=count)}
        yield Case(f"highpass/{count}", "ms", ours, peers, tolerance=TOLERANCE)
        if count == 1:
            yield Case("file-size", "MB", ours, peers, metric="megabytes", tolerance=TOLERANCE)
