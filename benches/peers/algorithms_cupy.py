"""CuPy's scan, and its sort by key: `argsort`, and then both arrays in that order."""

import cupy  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import Arguments, probe, report, uniform

arguments = Arguments()
count, mixer, wait = arguments.number("len"), cupy.uint32(0x9E3779B1), cupy.cuda.Device().synchronize
keys = (uniform(count, cupy) * cupy.float32(1 << 24)).astype(cupy.uint32) * mixer
values = cupy.arange(count, dtype=cupy.uint32) * mixer % cupy.uint32(count)
sums, sorted_keys, sorted_values = (cupy.empty_like(keys) for _ in range(3))


def scan() -> None:
    cupy.cumsum(keys, dtype=cupy.uint32, out=sums)
    wait()


def sort() -> None:
    order = cupy.argsort(keys)
    cupy.take(keys, order, out=sorted_keys)
    cupy.take(values, order, out=sorted_values)
    wait()


times = {"scan": arguments.sample(scan), "sort": arguments.sample(sort)}
report(**times, scan_check=probe(sums), sort_check=probe(sorted_values))
