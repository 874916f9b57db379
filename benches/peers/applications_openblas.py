"""LAPACK's Cholesky factorisation in place, by the threaded OpenBLAS that SciPy's wheels carry."""

import numpy
import scipy  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import Arguments, is_factor, positive_definite, report

if "openblas" not in scipy.show_config(mode="dicts")["Build Dependencies"]["lapack"]["name"]:
    raise SystemExit("this SciPy is not built on OpenBLAS")

arguments = Arguments()
matrix = positive_definite(arguments.number("side"))
factor = numpy.empty_like(matrix, order="F")
times = arguments.sample(
    lambda: scipy.linalg.lapack.dpotrf(factor, lower=True, clean=False, overwrite_a=True),
    prepare=lambda: numpy.copyto(factor.T, matrix),
)
report(time=times, verified=is_factor(factor, matrix))
