"""Compares `cerium calc` with LibreOffice Calc, which Debian has in libreoffice-calc-nogui.

Usage: python3 .ci/libreoffice.py target/release/cerium [--on opencl]
"""

import csv
import itertools
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

VALUES = ["", "0", "1", "-1", "2", "3", "0.5", "-0.25", "2.5", "-7.5", "2.675", "1000", "710", "none"]
HEADER = ["x", "y", "z"]
ROWS = [[x, y, str(index % 7 - 3)] for index, (x, y) in enumerate(itertools.product(VALUES, repeat=2))]

ONE_ARGUMENT = "ABS SIGN SQRT EXP LN LOG10 INT ROUND SIN COS TAN ASIN ACOS ATAN SINH COSH TANH COTH NOT"
TOTALS = ["SUM", "AVERAGE", "MIN", "MAX", "COUNT"]
RANGES = ["A2", "A2:B2", "B2:B4", "A1:C30", "B$2:B2", "B2:B$100", "$A$5:$B$60", "B:B", "A2;B3:B5;-C2;4"]

# Every row must agree.
SAME = [
    *(f"{name}(A2)" for name in ONE_ARGUMENT.split()),
    *(f"A2{operator}B2" for operator in "+-*/"),
    *(f"A2+0{operator}B2+0" for operator in ("=", "<>", "<", ">", "<=", ">=")),
    *("A2^MIN(B2+0;99)", "POWER(B2;C2)", "MOD(7.5;B2)", "IFERROR(MOD(A2;B2);99)", "ATAN2(A2;B2)"),
    *(f"{name}({cells})" for name in TOTALS for cells in RANGES),
    *(
        "-A2",
        "A2%",
        "-A2^2",
        "2^C2^2",
        "2^-C2",
        "C2*50%^2",
        "1-C2-2",
        "8/C2/2",
        "1<C2<2",
        "PI()*C2",
        "TRUE+FALSE()",
    ),
    *("ROUND(A2;C2)", "ROUND(A2*1.1;C2/2)", "AND(A2+0;B2+0)", "OR(A2+0;B2+0;C2)", "B3-B2", "C2/$B$5", "C1+0"),
    *("IF(A2;1/A2;7)", "IF(C2>0;C2)", "IF(C2;1;1/0)", "IFERROR(A2/B2;C2)", "IFERROR(SQRT(A2);1/C2)"),
    *(
        "SUM(1/C2;1)",
        "COUNT(1/C2;1)",
        "MAX(SQRT(C2);1)",
        "SUMPRODUCT(A2:A5;B3:B6)",
        "SUMPRODUCT(A$2:A2;C$2:C2)",
    ),
    *("SUMPRODUCT(B2:B4;C$2:C$4)", "SUMPRODUCT(A2:B3;B2:C3)", "SUMPRODUCT(B2:B9)", "SUMPRODUCT(C2;2)"),
]

# As docs/formulas.md lists them: the formula, our result and theirs. A2 is empty and B15 is text.
DIFFERENT = [
    ("0.1+0.2=0.3", "0", "1"),
    ("0.1+0.2-0.3", "5.551115123125783e-17", "0"),
    ("INT(0.3/0.1)", "2", "3"),
    ("MOD(0.3;0.1)", "0.09999999999999998", "0"),
    ("MOD(1e17;3)", "1", "0"),
    ("ROUND(1.15*3;1)", "3.4", "3.5"),
    ("(-8)^(1/3)", "#NUM!", "-2"),
    ("0.5^2000", "0", "#NUM!"),
    ("SIN(1e20)", "-0.6452512852657808", "#VALUE!"),
    ("B15", "#VALUE!", "none"),
    ("B15>1", "#VALUE!", "1"),
    ("AND(A2;1)", "0", "1"),
    ("OR(B15;1)", "#VALUE!", "1"),
    ("B15+1/0", "#VALUE!", "#DIV/0!"),
]


def filled_down(formula: str, rows: int) -> str:
    return re.sub(r"(?<![A-Z])([A-C])(\d+)", lambda cell: f"{cell[1]}{int(cell[2]) + rows}", formula)


def write(path: Path, rows: list[list[str]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def libreoffice(folder: Path, formulas: list[str]) -> list[list[str]]:
    """The column of results of each formula."""
    rows = [
        row + [f"={filled_down(formula, index)}" for formula in formulas] for index, row in enumerate(ROWS)
    ]
    write(folder / "sheet.csv", [HEADER, *rows])
    # Commas, quotes, UTF-8 and English. The last field of the import evaluates formulas; that of the export
    # writes values in full, not as they are shown.
    read, save = (
        "CSV:44,34,76,1,,1033,false,false,false,false,false,0,true",
        "44,34,76,1,,1033,false,false,false",
    )
    command = ["soffice", f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
    command += [f"--infilter={read}", "--convert-to", f"csv:Text - txt - csv (StarCalc):{save}"]
    subprocess.run([*command, "--outdir", "out", "sheet.csv"], cwd=folder, check=True, capture_output=True)
    with (folder / "out" / "sheet.csv").open(newline="") as file:
        results = [row[len(HEADER) :] for row in csv.reader(file)][1:]
    return [list(column) for column in zip(*results, strict=True)]


def cerium(table: Path, formula: str) -> list[str]:
    command = [sys.argv[1], "calc", str(table), f"={formula}", *sys.argv[2:]]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [row[-1] for row in csv.reader(printed.splitlines())][1:]


def value(text: str) -> float | str:
    text = {"TRUE": "1", "FALSE": "0", "Err:502": "#NUM!"}.get(text, text)
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return text


def agree(first: str, second: str) -> bool:
    a, b = value(first), value(second)
    return math.isclose(a, b, rel_tol=1e-12) if isinstance(a, float) and isinstance(b, float) else a == b


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    faults = []
    with tempfile.TemporaryDirectory() as name:
        table = Path(name) / "table.csv"
        write(table, [HEADER, *ROWS])
        theirs = libreoffice(table.parent, SAME + [formula for formula, _, _ in DIFFERENT])
        for formula, column in zip(SAME, theirs, strict=False):
            pairs = zip(ROWS, cerium(table, formula), column, strict=True)
            wrong = [f"{row}: {a} here, {b} there" for row, a, b in pairs if not agree(a, b)]
            if wrong:
                faults.append(f"{formula} differs in {len(wrong)} rows, such as {'; '.join(wrong[:3])}")
        for (formula, here, there), column in zip(DIFFERENT, theirs[len(SAME) :], strict=True):
            ours = cerium(table, formula)[0]
            if not (agree(ours, here) and agree(column[0], there)):
                faults.append(f"{formula} is {ours} here and {column[0]} there, not {here} and {there}")
    summary = (
        f"{len(SAME)} formulas on {len(ROWS)} rows, {len(DIFFERENT)} known differences: {len(faults)} faults"
    )
    print(*faults, summary, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
