"""numexpr on the formula, into an array that exists already."""

import numexpr  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy
from common import Arguments, probe, report, uniform

arguments = Arguments()
numexpr.set_num_threads(arguments.threads)
a = uniform(arguments.number("rows")).astype(numpy.float64)
columns, result = {"a": a, "b": a[::-1].copy()}, numpy.empty_like(a)
times = arguments.sample(lambda: numexpr.evaluate("cosh(a)*2 + sqrt(b)/(1 + a*b)", columns, out=result))
report(time=times, check=probe(result))
