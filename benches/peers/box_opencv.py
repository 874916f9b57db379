"""OpenCV's dilation by a square, into an output that already exists."""

import cv2  # type: ignore[import-not-found, unused-ignore]
import numpy
from common import Arguments, probe, report, uniform

arguments = Arguments()
side, window = arguments.number("side"), 2 * arguments.number("radius") + 1
cv2.setNumThreads(arguments.threads)
picture = uniform(side * side * 4).reshape(side, side, 4)
square, result = numpy.ones((window, window), numpy.uint8), numpy.empty_like(picture)
report(time=arguments.sample(lambda: cv2.dilate(picture, square, result)), check=probe(result))
