"""Runs the programs of a case in turn, checks their results and takes medians."""

import json
import math
import os
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .build import PYTHON_PACKAGES
from .machine import PACKED, PEERS, PREBUILT, WORK
from .model import Case, Failure, Program, Python, Run, Settings

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "µs": 1e6, "ns": 1e9}


@dataclass(frozen=True)
class Report:
    """What one start of a program printed."""

    metrics: Mapping[str, Sequence[float]]
    check: Sequence[float] | None
    verified: bool
    complaints: str = ""

    def check_of(self, metric: str) -> Sequence[float] | None:
        """A program that measures several things has check values for each."""
        return self.metrics.get(f"{metric}_check", self.check)

    @staticmethod
    def parse(output: str, complaints: str = "") -> "Report":
        fields = json.loads(output.strip().rpartition("\n")[2])
        check, verified = fields.pop("check", None), fields.pop("verified", False)
        return Report(fields, check and [float(value) for value in check], verified, complaints)


def agree(values: Sequence[float], reference: Sequence[float], tolerance: float) -> bool:
    """Whether the relative L2 distance is within the tolerance. NaN agrees with nothing."""
    return len(values) == len(reference) and math.dist(values, reference) <= tolerance * math.hypot(
        *reference
    )


def check(case: Case, run: Run, report: Report, ours: Report) -> None:
    """Fails unless the result is confirmed by the program itself, by `expect` or by ours."""
    values, reference = report.check_of(case.metric), case.expect or ours.check_of(case.metric)
    if values and reference:
        if not agree(values, reference, case.tolerance):
            other = "the expected values" if case.expect else "ours"
            raise Failure(f"{run} disagrees with {other}: {values[:4]} against {reference[:4]}")
    elif not report.verified:
        raise Failure(f"{run} neither verified its result nor gave check values that can be compared")


class Bench:
    """Starts programs and remembers their reports, or why they failed."""

    def __init__(self, settings: Settings, files: Mapping[Program, Path]) -> None:
        self.settings = settings
        self.files = files
        self.reports: dict[Run, list[Report]] = {}
        self.failures: dict[Run, Failure] = {}

    def start(self, run: Run) -> Report:
        cache = WORK / "cache"
        cache.mkdir(parents=True, exist_ok=True)
        arguments = {
            "threads": str(self.settings.threads),
            "seconds": str(self.settings.seconds),
            "device": "any" if self.settings.any_device else "gpu",
            "cache": str(cache),
        }
        for key, value in run.arguments:
            arguments[key] = str(self.files[value] if isinstance(value, Program) else value)
        environment = os.environ | dict(run.environment)
        folders = [("PYTHONPATH", PEERS), ("PYTHONPATH", PYTHON_PACKAGES)]
        for variable, folder in folders + ([("LD_LIBRARY_PATH", PREBUILT)] if PACKED else []):
            environment[variable] = os.pathsep.join(filter(None, [str(folder), environment.get(variable)]))
        interpreter = [sys.executable] if isinstance(run.program, Python) else []
        command = [*run.launcher, *interpreter, str(self.files[run.program])]
        command += [f"{key}={value}" for key, value in arguments.items()]
        try:
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
            return Report.parse(done.stdout, done.stderr[-2000:])
        except subprocess.CalledProcessError as error:
            raise Failure(f"{run} ended with status {error.returncode}\n{error.stderr[-2000:]}") from error
        except OSError as error:
            raise Failure(f"{run} could not start: {error}") from error
        except (ValueError, TypeError) as error:
            raise Failure(f"{run} printed no valid report: {error}") from error

    def alternate(self, case: Case) -> None:
        """Starts each program once a round, so that a change in the machine's load hits them all."""
        for finished in range(self.settings.rounds):
            for run in case.runs():
                reports = self.reports.setdefault(run, [])
                if len(reports) == finished and run not in self.failures:
                    try:
                        reports.append(self.start(run))
                    except Failure as failure:
                        self.failures[run] = failure

    def median(self, case: Case, run: Run) -> float:
        """The median of a run's samples in the case's unit, once every result has been checked."""
        if run in self.failures:
            raise self.failures[run]
        samples: list[float] = []
        for report in self.reports[run]:
            if not report.metrics.get(case.metric):
                raise Failure(f"{run} reported no {case.metric}\n{report.complaints}")
            check(case, run, report, self.reports[case.ours][0])
            samples += report.metrics[case.metric]
        return statistics.median(samples) * PER_SECOND.get(case.unit.partition("/")[0], 1.0)
