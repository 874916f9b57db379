"""Installs what programs need and compiles them."""

import hashlib
import importlib.machinery
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from .machine import BENCHES, PACKED, PEERS, PREBUILT, WORK, say
from .model import Apt, Conda, Cpp, Failure, Pip, Program, Rust

PYTHON_PACKAGES = WORK / "python"


def output_of(command: Sequence[str | Path]) -> str:
    """Runs a tool, whose complaints go to standard error, and returns what it printed."""
    try:
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    except FileNotFoundError as error:
        raise Failure(f"{command[0]} is needed and is not installed") from error
    except subprocess.CalledProcessError as error:
        raise Failure(f"{shlex.join(map(str, command))} failed") from error


def importable(package: Pip) -> bool:
    """Whether a peer's script would find the package."""
    importlib.invalidate_caches()
    path = [str(PYTHON_PACKAGES), *sys.path]
    return importlib.machinery.PathFinder.find_spec(package.module or package.name, path) is not None


def conda_prefix(package: Conda) -> Path:
    return WORK / "conda" / package.name


def install(package: Apt | Conda | Pip) -> None:
    """Installs a package unless it is here. Only Debian's go outside the build folder."""
    commands: list[list[str | Path]]
    match package:
        case Apt(name):
            query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", name]
            if subprocess.run(query, capture_output=True, check=False).stdout == b"installed":
                return
            apt: list[str | Path] = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
            commands = [[*apt, "update"], [*apt, "install", "--yes", "--no-install-recommends", name]]
        case Conda(name):
            prefix = conda_prefix(package)
            if (prefix / "include").is_dir():
                return
            commands = [["micromamba", "create", "-y", "--no-deps", "-p", prefix, "-c", "conda-forge", name]]
        case Pip(name):
            if importable(package):
                return
            commands = [[sys.executable, "-m", "pip", "install", "--target", PYTHON_PACKAGES, name]]
    say(f"installing {package.name}")
    for command in commands:
        output_of(command)


def file_name(program: Program) -> str:
    """A name that differs between two builds of one source."""
    return f"{Path(program.name).stem}-{hashlib.sha256(repr(program).encode()).hexdigest()[:8]}"


def compile_cpp(program: Cpp) -> Path:
    source, binary = PEERS / program.name, WORK / "peers" / file_name(program)
    newest = max(path.stat().st_mtime for path in [source, *PEERS.rglob("*.hpp")])
    if binary.exists() and binary.stat().st_mtime > newest:
        return binary
    say(f"compiling {program.name}")
    binary.parent.mkdir(parents=True, exist_ok=True)
    flags = [f"-I{conda_prefix(need)}/include" for need in program.needs if isinstance(need, Conda)]
    if program.packages:
        flags += shlex.split(output_of(["pkg-config", "--cflags", "--libs", *program.packages]))
    common = ["-O3", "-DNDEBUG", "-std=c++20", "-pthread", f"-I{PEERS}"]
    output_of([program.compiler, *common, source, "-o", binary, *flags, *program.flags])
    return binary


def compile_rust(manifest: str, programs: Sequence[Rust]) -> dict[Program, Path]:
    command: list[str | Path] = [os.environ.get("CARGO", "cargo"), "build", "--release"]
    command += ["--message-format=json-render-diagnostics", "--manifest-path", BENCHES.parent / manifest]
    for program in programs:
        command += ["--example" if program.example else "--bin", program.name]
    messages = [json.loads(line) for line in output_of(command).splitlines()]
    built = {each["target"]["name"]: Path(each["executable"]) for each in messages if each.get("executable")}
    return {program: built[program.name] for program in programs}


def build(programs: Iterable[Program]) -> dict[Program, Path]:
    """Makes the programs ready, and returns each one's executable or script."""
    files: dict[Program, Path] = {}
    by_manifest: dict[str, list[Rust]] = {}
    for program in dict.fromkeys(programs):
        for package in program.needs:
            # A Python peer's packages are installed only where it runs.
            if not PACKED and not isinstance(package, Pip):
                install(package)
        if not isinstance(program, Rust | Cpp):
            files[program] = PEERS / program.name
        elif PACKED:
            files[program] = PREBUILT / file_name(program)
        elif isinstance(program, Cpp):
            files[program] = compile_cpp(program)
        else:
            by_manifest.setdefault(program.manifest, []).append(program)
    for manifest, members in by_manifest.items():
        files |= compile_rust(manifest, members)
    return files
