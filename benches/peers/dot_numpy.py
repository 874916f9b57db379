"""NumPy's dot product of a vector and its reversed copy."""

from common import Arguments, report, uniform

arguments = Arguments()
a = uniform(arguments.number("terms"))
b = a[::-1].copy()
report(time=arguments.sample(lambda: a @ b), check=[float(a @ b)])
