"""The command line: choose cases, then list, pack or measure them."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from .build import build, importable, install
from .machine import BENCHES, PACKED, has_cuda, has_gpu, say
from .measure import Bench
from .model import Case, Failure, Pip, Program, Settings
from .pack import pack
from .table import Row, Table, geometric_means


def suite_modules() -> dict[str, list[str]]:
    suites: dict[str, list[str]] = {}
    for path in sorted((BENCHES / "suites").glob("[a-z]*.py")):
        suites.setdefault(path.stem.partition("_")[0], []).append(f"suites.{path.stem}")
    return suites


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser() -> argparse.ArgumentParser:
    about = "Measures Cerium against its peers. Lower is better."
    result = argparse.ArgumentParser(prog="compare", description=about, allow_abbrev=False)
    add = result.add_argument
    add("suite", choices=suite_modules())
    add("--quick", action="store_true", help="fewer and smaller cases, one round: under a minute once built")
    add("--json", action="store_true", help="print one object a line")
    add("--case", type=pattern, default="", metavar="REGEX", help="only cases whose name holds a match")
    add("--peer", type=pattern, default=".*", metavar="REGEX", help="only peers whose whole name matches")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)), help="default: every core")
    add("--rounds", type=count, help="starts of each program (default: 3, or 1 with --quick)")
    add("--seconds", type=float, help="sampling time of each start (default: 0.5, or 0.1 with --quick)")
    add("--any-device", action="store_true", help="run GPU cases on any OpenCL device, to try them")
    add("--list", action="store_true", help="print the cases and their peers")
    add("--build-only", action="store_true", help="install and compile, and measure nothing")
    add("--pack", type=Path, metavar="DIR", help="write a folder that runs this command on another machine")
    return result


def with_peers(case: Case, wanted: Callable[[str], object]) -> Case:
    return replace(case, peers={peer: runs for peer, runs in case.peers.items() if wanted(peer)})


def obstacle(program: Program) -> str | None:
    """Why this machine cannot run a program. Installs its Python packages where that is possible."""
    if program.cuda and not has_cuda():
        return "it needs an NVIDIA GPU"
    for package in program.needs:
        if isinstance(package, Pip):
            if PACKED and not importable(package):
                return f"{package.name} is not installed"
            install(package)
    return None


def runnable(cases: Sequence[Case], settings: Settings) -> list[Case]:
    """Leaves out, and names, the cases and peers that this machine cannot run."""
    on_gpu = [case for case in cases if case.gpu]
    if on_gpu and not settings.any_device and not has_gpu():
        peers = ", ".join(dict.fromkeys(peer for case in on_gpu for peer in case.peers)) or "none"
        say(f"no GPU: leaving out {len(on_gpu)} cases (their peers: {peers})")
        cases = [case for case in cases if not case.gpu]
    left_out: set[str] = set()
    for case in cases:
        for peer in case.peers.keys() - left_out:
            if reason := obstacle(case.variants(peer)[0].program):
                say(f"leaving out {peer}: {reason}")
                left_out.add(peer)
    return [with_peers(case, lambda peer: peer not in left_out) for case in cases]


def compare(case: Case, bench: Bench) -> tuple[list[Row], list[Failure]]:
    """Measures one case. A program that fails or is wrong gets no row."""
    bench.alternate(case)
    try:
        ours = bench.median(case, case.ours)
    except Failure as failure:
        return [], [failure]
    rows, failures = [], []
    for peer in case.peers:
        try:
            theirs = min(bench.median(case, run) for run in case.variants(peer))
            rows.append(Row(case.name, peer, ours, theirs, case.unit))
        except Failure as failure:
            failures.append(failure)
    if case.limit is not None:
        rows.append(Row(case.name, "limit", ours, case.limit, case.unit))
    elif not case.peers:
        rows.append(Row(case.name, None, ours, None, case.unit))
    return rows, failures


def measure(cases: Sequence[Case], bench: Bench, table: Table) -> bool:
    """Prints every row, and returns whether every program finished with the right result."""
    printed: list[Row] = []
    sound = True
    for case in cases:
        rows, failures = compare(case, bench)
        for row in rows:
            table.add(row)
        for failure in failures:
            say(f"FAILED {case.name}: {failure}")
        printed += rows
        sound &= not failures
    for row in geometric_means(cases, printed):
        table.add(row)
    return sound


def execute(options: argparse.Namespace) -> bool:
    rounds, seconds = (1, 0.1) if options.quick else (3, 0.5)
    seconds = seconds if options.seconds is None else options.seconds
    settings = Settings(options.quick, options.threads, options.rounds or rounds, seconds, options.any_device)
    cases = [
        with_peers(case, options.peer.fullmatch)
        for module in suite_modules()[options.suite]
        for case in importlib.import_module(module).cases(settings)
        if options.case.search(case.name)
    ]
    if not cases:
        raise Failure(f"no case of {options.suite} matches {options.case.pattern}; --list shows them")
    if options.list:
        for case in cases:
            print(f"{case.name}: {' '.join(case.peers)}")
        return True
    if not options.pack:
        cases = runnable(cases, settings)
    files = build(program for case in cases for run in case.runs() for program in run.programs())
    if options.pack:
        remover = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        remover.add_argument("--pack")
        pack(options.pack, files, remover.parse_known_args()[1])
    if options.pack or options.build_only:
        return True
    say(f"threads: {settings.threads}, rounds: {settings.rounds}")
    return measure(cases, Bench(settings, files), Table(cases, options.json))


def main() -> int:
    """Returns the exit status: 1 if anything failed or was wrong."""
    try:
        return 0 if execute(parser().parse_args(sys.argv[1:])) else 1
    except Failure as failure:
        say(str(failure))
        return 1
