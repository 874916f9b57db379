"""High-pass filters a folder of JPEGs into PNGs: with the command, if `program` names it, or else as a script would."""

import multiprocessing
import subprocess
import tempfile
from pathlib import Path

import cv2  # type: ignore[import-not-found, unused-ignore]
import numpy
import scipy.fft  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import Arguments, probe, report

WIDTH, HEIGHT = 6000, 4000


def photograph(cache: Path) -> Path:
    """Clouds at every scale, with sharp edges and a sensor's noise. It takes about as many bytes as a camera's."""
    path = cache / "photograph.jpg"
    if not path.exists():
        random, picture = numpy.random.default_rng(1), numpy.zeros((2, 3, 3), "f4")
        for side in (12, 48, 188, 750, 3000, WIDTH):
            picture = cv2.resize(picture, (side, side * 2 // 3), interpolation=cv2.INTER_CUBIC)
            picture += random.standard_normal(picture.shape, "f4") * (70 / side**0.36)
            if side == 3000:
                picture += numpy.where(picture[..., :1] > 10, 25, -25)
        cv2.imwrite(str(path), (picture + 128).clip(0, 255).astype("u1"), [cv2.IMWRITE_JPEG_QUALITY, 90])
    return path


def filter_file(source: Path, folder: Path, threads: int) -> None:
    cv2.setNumThreads(threads)
    planes = [plane.astype("f4") for plane in cv2.split(cv2.imread(str(source)))]
    down, across = numpy.fft.fftfreq(HEIGHT)[:, None], numpy.fft.rfftfreq(WIDTH)
    is_kept = down**2 + across**2 >= (WIDTH // 8 / WIDTH) ** 2
    for index, plane in enumerate(planes):
        spectrum = scipy.fft.rfft2(plane, workers=threads)
        spectrum *= is_kept
        planes[index] = scipy.fft.irfft2(spectrum, plane.shape, overwrite_x=True, workers=threads)
    largest = max(cv2.norm(plane, cv2.NORM_INF) for plane in planes)
    edges = cv2.merge([cv2.convertScaleAbs(plane, alpha=255 / largest) for plane in planes])
    cv2.imwrite(str(folder / f"{source.stem}.png"), edges)


def main() -> None:
    arguments = Arguments()
    cache, count, threads = Path(arguments.text("cache")), arguments.number("count"), arguments.threads
    with tempfile.TemporaryDirectory(dir=cache) as name:
        sources, folder = [Path(name, f"{index}.jpg") for index in range(count)], Path(name, "edges")
        folder.mkdir()
        for source in sources:
            source.symlink_to(photograph(cache).resolve())

        def script() -> None:
            processes = min(count, threads)
            # OpenCV's threads do not survive a fork.
            with multiprocessing.get_context("spawn").Pool(processes) as pool:
                pool.starmap(filter_file, [(source, folder, threads // processes) for source in sources], 1)

        def command() -> None:
            words = [
                arguments.text("program"),
                "highpass",
                *map(str, [*sources, folder, "--threads", threads]),
            ]
            subprocess.run(words, check=True)

        alone = count == 1 and "program" not in arguments.values
        work = command if "program" in arguments.values else script
        times = arguments.sample((lambda: filter_file(sources[0], folder, threads)) if alone else work)
        last = folder / f"{count - 1}.png"
        report(time=times, megabytes=[last.stat().st_size / 1e6], check=probe(cv2.imread(str(last))))


if __name__ == "__main__":
    main()
