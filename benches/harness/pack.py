"""Makes a folder that measures on a machine with no compiler and no network."""

import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from .build import file_name, output_of
from .machine import BENCHES, PREBUILT
from .model import Failure, Program, Python

# These must be the other machine's own: they belong with its loader and its drivers.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|OpenCL)\.so")


def pack(folder: Path, files: Mapping[Program, Path], arguments: Sequence[str]) -> None:
    """Writes the harness, the programs, their libraries and a run.sh that passes `arguments`."""
    prebuilt = folder / PREBUILT.name
    if folder.exists() and any(folder.iterdir()) and not prebuilt.is_dir():
        raise Failure(f"{folder} holds other files; name an empty folder or one that --pack made")
    prebuilt.mkdir(parents=True, exist_ok=True)
    unwanted = shutil.ignore_patterns("__pycache__", "*.rs", "*.cpp", "*.hpp")
    for part in ("harness", "suites", "peers"):
        shutil.copytree(BENCHES / part, folder / part, ignore=unwanted, dirs_exist_ok=True)
    shutil.copy(BENCHES / "compare", folder)
    for program, file in files.items():
        if isinstance(program, Python):
            continue
        output_of(["strip", "-o", prebuilt / file_name(program), file])
        for name, path in re.findall(r"(\S+) => (/\S+)", output_of(["ldd", file])):
            if not SYSTEM_LIBRARY.match(name):
                shutil.copy(path, prebuilt / name)
    script = folder / "run.sh"
    script.write_text(f'#!/bin/sh\ncd "$(dirname "$0")"\npython3 compare {shlex.join(arguments)} "$@"\n')
    script.chmod(0o755)
