"""A wrong result must never get a row. Run with `python3 -m unittest` in benches/."""

import tempfile
import unittest
from pathlib import Path

from .command import compare
from .measure import Bench
from .model import Case, Python, Run, Settings
from .table import Row, geometric_means

ECHO = Python("echo.py")
ECHO_SOURCE = """
import sys
arguments = dict(word.split("=", 1) for word in sys.argv[1:])
print(arguments["says"])
sys.exit(int(arguments["status"]))
"""


def saying(fields: str, status: int = 0) -> Run:
    return ECHO(says="{" + fields + "}", status=status)


OURS = saying('"time": [0.001, 0.002, 0.009], "check": [3, 4]')


class Comparing(unittest.TestCase):
    def outcome(self, case: Case) -> tuple[list[Row], list[str]]:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder) / ECHO.name
            script.write_text(ECHO_SOURCE)
            settings = Settings(quick=True, threads=1, rounds=2, seconds=0, any_device=False)
            rows, failures = compare(case, Bench(settings, {ECHO: script}))
        return rows, [str(failure) for failure in failures]

    def test_a_row_holds_our_median_and_the_best_run_of_the_peer(self) -> None:
        runs = [saying(f'"time": [{time}], "check": [3, 4.004]') for time in (0.008, 0.004)]
        case = Case("case", "ms", OURS, {"peer": runs}, tolerance=1e-3)
        self.assertEqual(self.outcome(case), ([Row("case", "peer", 2, 4, "ms")], []))

    def test_a_peer_that_is_wrong_or_unchecked_gets_no_row(self) -> None:
        for run, complaint in [
            (saying('"time": [1], "check": [3, 4.006]'), "disagrees"),
            (saying('"time": [1], "check": [3, NaN]'), "disagrees"),
            (saying('"time": [1], "check": [3], "verified": true'), "disagrees"),
            (saying('"time": [1]'), "neither verified"),
            (saying('"verified": true'), "reported no time"),
            (saying('"time": [1], "verified": true', status=3), "status 3"),
            (saying("nonsense"), "no valid report"),
        ]:
            rows, failures = self.outcome(Case("case", "ms", OURS, {"peer": run}, tolerance=1e-3))
            self.assertEqual(rows, [])
            self.assertIn(complaint, failures[0])

    def test_each_metric_may_have_check_values_of_its_own(self) -> None:
        ours = saying('"a": [1], "a_check": [3], "b": [1], "b_check": [4]')
        peers = {"peer": saying('"a": [2], "a_check": [3], "b": [2], "b_check": [5]')}
        self.assertEqual(self.outcome(Case("a", "s", ours, peers, "a")), ([Row("a", "peer", 1, 2, "s")], []))
        rows, failures = self.outcome(Case("b", "s", ours, peers, "b"))
        self.assertEqual(rows, [])
        self.assertIn("disagrees", failures[0])

    def test_our_own_wrong_result_gets_no_row(self) -> None:
        rows, failures = self.outcome(Case("case", "ms", OURS, expect=(3, 5), limit=10))
        self.assertEqual(rows, [])
        self.assertIn("the expected values", failures[0])

    def test_a_mean_needs_every_one_of_its_cases(self) -> None:
        cases = [Case(name, "ms", OURS, mean="both") for name in "ab"]
        rows = [Row("a", "full", 1, 4, "ms"), Row("b", "full", 4, 16, "ms"), Row("a", "part", 1, 1, "ms")]
        (mean,) = geometric_means(cases, rows)
        self.assertEqual(mean.peer, "full")
        self.assertAlmostEqual(mean.ours, 2)
        self.assertAlmostEqual(mean.theirs or 0, 8)
