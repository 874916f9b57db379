"""Where things are, and what this machine has."""

import ctypes
import functools
import os
import sys
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
PEERS = BENCHES / "peers"
# Only a folder made by --pack has this; its programs are already built.
PREBUILT = BENCHES / "prebuilt"
PACKED = PREBUILT.is_dir()
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES.parent / "target")).resolve()
WORK = BENCHES / "work" if PACKED else TARGET / "compare"

CL_DEVICE_TYPE_GPU = 4


def say(message: str) -> None:
    """Writes a line that is not a result."""
    print(f"compare: {message}", file=sys.stderr, flush=True)


@functools.cache
def has_gpu() -> bool:
    """Whether an OpenCL platform offers a GPU."""
    try:
        opencl = ctypes.CDLL("libOpenCL.so.1")
    except OSError:
        return False
    platforms = (ctypes.c_void_p * 16)()
    count = ctypes.c_uint()
    if opencl.clGetPlatformIDs(len(platforms), platforms, ctypes.byref(count)) != 0:
        return False
    kind, found = ctypes.c_uint64(CL_DEVICE_TYPE_GPU), ctypes.c_uint()
    return any(
        opencl.clGetDeviceIDs(ctypes.c_void_p(platform), kind, 0, None, ctypes.byref(found)) == 0
        for platform in platforms[: count.value]
    )


@functools.cache
def has_cuda() -> bool:
    """Whether NVIDIA's driver is here and has a GPU."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False
