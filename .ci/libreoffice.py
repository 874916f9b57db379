"""Compares `cerium calc` with LibreOffice Calc, whose `soffice` must be on the path."""

import argparse
import csv
import itertools
import math
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

VALUES = ["", "0", "1", "-1", "2", "3", "0.5", "-0.25", "2.5", "-7.5", "2.675", "1000", "710", "none"]
HEADER = ["x", "y", "z"]
ROWS = [[x, y, str(index % 7 - 3)] for index, (x, y) in enumerate(itertools.product(VALUES, repeat=2))]

ONE_ARGUMENT = "ABS SIGN SQRT EXP LN LOG10 INT ROUND SIN COS TAN ASIN ACOS ATAN SINH COSH TANH COTH NOT"
ONE_ARGUMENT += " RADIANS DEGREES LOG ISBLANK ISNUMBER TRUNC ROUNDUP ROUNDDOWN"
TOTALS = ["SUM", "AVERAGE", "MIN", "MAX", "COUNT", "AND", "OR", "COUNTA", "PRODUCT", "SUMSQ"]
TOTALS += ["VAR", "VARP", "STDEV", "STDEVP"]
CRITERIA = ['">0"', '"<>2"', "2.5", '"<="&C2', "C2", '"<>"&C2', '">"&AVERAGE(B:B)']
PAIRS = ["B$2:B$197;C$2:C$197", "B$2:B20;C$2:C20"]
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
    *("AND(A2;1)", "OR(A2;B2)", "IF(C2;;1)", "IF(C2;1;)", "ROUND(A2;)", "AVERAGE(C2;)", "(-8)^(1/C2)"),
    *(f"{name}(A2*1.1;C2)" for name in ("ROUNDUP", "ROUNDDOWN", "TRUNC", "MROUND")),
    *(f"{name}(A2*1;ABS(C2/10)*SIGN(A2))" for name in ("CEILING", "FLOOR")),
    *("ISEVEN(A2*1)", "ISODD(A2*1)"),
    *("QUOTIENT(A2*1;C2+0.1)", "LOG(A2*1;C2+3.5)", "NORMSDIST(A2/50+C2)", "NORMDIST(C2;B2/99;2;C2>0)"),
    *(
        "NORMINV((C2+3)/7;A2*1;B2*1)",
        "PMT(C2/100;12;A2*1;B2*1;C2>0)",
        "PV(C2/9;5;A2*1;B2*1)",
        "FV(C2/9;5;A2*1;B2*1;1)",
    ),
    *(f"{name}(B$2:B$150;{criterion})" for name in ("SUMIF", "COUNTIF") for criterion in CRITERIA),
    *(f"AVERAGEIF(B:B;{criterion};A:A)" for criterion in CRITERIA),
    *(f"{name}(B2:B9;{criterion})" for name in ("SUMIF", "COUNTIF") for criterion in CRITERIA),
    *("COUNTIF(C$2:C2;C2)", 'SUMIFS(A:A;C:C;C2;B:B;">"&C2)', 'COUNTIFS(A2:A50;"<1";C2:C50;C2)'),
    'AVERAGEIFS(B$2:B$99;A$2:A$99;">=0";C$2:C$99;"<"&C2)',
    *(f"{name}({pair})" for name in ("CORREL", "SLOPE", "INTERCEPT") for pair in PAIRS),
    *(f"FORECAST(C2;{pair})" for pair in PAIRS),
    *("NPV(0.05;B$2:B2)", "NPV(C2/10;B2:B9;4)", "NPV(0.01;A$2:A$197)", "NPV(0.1;A2:B4)"),
    *(
        "SUMPRODUCT(C2:C20*C3:C21+1)",
        "SUMPRODUCT((C$2:C$99>0)*ABS(C$3:C$100);B$2:B$99)",
        "SUMPRODUCT(--(C2:C9<C2))",
    ),
    *("SUMPRODUCT(C2:C5*C$2:C$5)", "SUMPRODUCT(A2:A9*2)", "SUMPRODUCT(ISNUMBER(A$2:B2)*1)"),
]

# As docs/formulas.md lists them: the formula, our result and theirs. A2 is empty and B15 is text.
DIFFERENT = [
    ("ROUND(0.145*100)", "15", "14"),
    ("MOD(1e17;3)", "1", "0"),
    ("SUM(1e20;1;-1e20)", "1", "0"),
    ("0.5^2000", "0", "#NUM!"),
    ("SIN(1e20)", "-0.645251285265781", "#VALUE!"),
    ("B15>1", "#VALUE!", "1"),
    ("B15", "#VALUE!", "none"),
    ("B15+1/0", "#VALUE!", "#DIV/0!"),
    ("CEILING(-2.5;2)", "-2", "#NUM!"),
    ("QUOTIENT(1;0)", "#DIV/0!", "#NUM!"),
]


def rounded(x: Decimal, digits: int) -> Decimal:
    return x.quantize(Decimal(1).scaleb(-digits), ROUND_HALF_UP)


# On a price, a fee and their total. Each result must be LibreOffice's, or else that of exact decimals.
MONEY: dict[str, Callable[[Decimal, Decimal], Decimal | int]] = {
    "ROUND(A2*1.5;2)": lambda price, _: rounded(price * Decimal("1.5"), 2),
    "ROUND(-A2*0.15;2)": lambda price, _: rounded(price * Decimal("-0.15"), 2),
    "ROUND((A2+B2)*1.075;1)": lambda price, fee: rounded((price + fee) * Decimal("1.075"), 1),
    "ROUND(A2*50)": lambda price, _: rounded(price * 50, 0),
    "INT(A2*100)": lambda price, _: math.floor(price * 100),
    "INT(-A2/0.05)": lambda price, _: math.floor(price * -20),
    "INT((C2-B2)*100)": lambda price, _: math.floor(price * 100),
    "MOD(A2;0.05)": lambda price, _: price % Decimal("0.05"),
    "MOD(C2*10;0.1)": lambda *_: 0,
    "A2+B2=C2": lambda *_: 1,
    "A2+B2>C2": lambda *_: 0,
    "C2-B2>=A2": lambda *_: 1,
    "A2+B2-C2": lambda *_: 0,
    "SUM(A2;B2;-C2)": lambda *_: 0,
    "A2*12": lambda price, _: price * 12,
}
PRICES = 10_000
Table = list[list[str]]


def filled_down(formula: str, rows: int) -> str:
    return re.sub(r"(?<![A-Z])([A-C])(\d+)", lambda cell: f"{cell[1]}{int(cell[2]) + rows}", formula)


def write(path: Path, rows: list[list[str]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def libreoffice(folder: Path, table: Table, formulas: list[str]) -> Table:
    """The column of results of each formula."""
    rows = [
        row + [f"={filled_down(formula, index)}" for formula in formulas] for index, row in enumerate(table)
    ]
    write(folder / "sheet.csv", [HEADER, *rows])
    # Commas, quotes, UTF-8, English and dates. The last field of the import evaluates formulas; that of the export
    # writes values in full, not as they are shown.
    read, save = (
        "CSV:44,34,76,1,,1033,false,true,false,false,false,0,true",
        "44,34,76,1,,1033,false,false,false",
    )
    command = ["soffice", f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless"]
    command += [f"--infilter={read}", "--convert-to", f"csv:Text - txt - csv (StarCalc):{save}"]
    subprocess.run([*command, "--outdir", "out", "sheet.csv"], cwd=folder, check=True, capture_output=True)
    with (folder / "out" / "sheet.csv").open(newline="") as file:
        results = [row[len(HEADER) :] for row in csv.reader(file)][1:]
    return [list(column) for column in zip(*results, strict=True)]


def cerium(binary: str, folder: Path, table: Table, formula: str, on: str = "cpu") -> list[str]:
    write(folder / "table.csv", [HEADER, *table])
    command = [binary, "calc", str(folder / "table.csv"), f"={formula}", "--on", on]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [row[-1] for row in csv.reader(printed.splitlines())][1:]


def value(text: str) -> float | str:
    text = {"TRUE": "1", "FALSE": "0", "Err:502": "#NUM!"}.get(text, text)
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return text


def agree(first: str, second: str, tolerance: float = 1e-12) -> bool:
    a, b = value(first), value(second)
    return math.isclose(a, b, rel_tol=tolerance) if isinstance(a, float) and isinstance(b, float) else a == b


def differences(formula: str, table: Table, ours: list[str], theirs: list[str]) -> Iterator[str]:
    pairs = zip(table, ours, theirs, strict=True)
    if wrong := [f"{row}: {a} here, {b} there" for row, a, b in pairs if not agree(a, b)]:
        yield f"{formula} differs in {len(wrong)} rows, such as {'; '.join(wrong[:3])}"


def functions(binary: str, folder: Path) -> Iterator[str]:
    theirs = libreoffice(folder, ROWS, SAME + [formula for formula, _, _ in DIFFERENT])
    for formula, column in zip(SAME, theirs, strict=False):
        yield from differences(formula, ROWS, cerium(binary, folder, ROWS, formula), column)
    for (formula, here, there), column in zip(DIFFERENT, theirs[len(SAME) :], strict=True):
        ours = cerium(binary, folder, ROWS, formula)[0]
        # Another version of LibreOffice may give our result.
        if not (agree(ours, here) and (agree(column[0], there) or agree(column[0], here))):
            yield f"{formula} is {ours} here and {column[0]} there, not {here} and {there}"
    print(f"{len(SAME)} formulas on {len(ROWS)} rows, and {len(DIFFERENT)} known differences")


def prices(binary: str, folder: Path, draw: random.Random, workers: list[str]) -> Iterator[str]:
    amounts = [Decimal(draw.randrange(1, 10 ** draw.randint(2, 8))).scaleb(-2) for _ in range(2 * PRICES)]
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    table = [[str(price), str(fee), str(price + fee)] for price, fee in pairs]
    for (formula, exact), theirs in zip(MONEY.items(), libreoffice(folder, table, list(MONEY)), strict=True):
        right = [str(exact(*pair)) for pair in pairs]
        for on in workers:
            ours = cerium(binary, folder, table, formula, on)
            # Where LibreOffice is right, so must every printed digit be here.
            wrong = [
                f"{row}: {a} here, {b} there"
                for row, a, b, c in zip(table, ours, theirs, right, strict=True)
                if not (agree(a, c, 0) or (agree(a, b, 1e-3) and not agree(b, c, 0)))
            ]
            if wrong:
                yield f"{formula} on {on} is wrong in {len(wrong)} rows, such as {'; '.join(wrong[:3])}"
            here, there = (
                sum(not agree(*pair, 0) for pair in zip(got, right, strict=True)) for got in (ours, theirs)
            )
            print(f"{formula} on {on}: inexact in {here} of {PRICES} rows here, {there} there")


def dates(binary: str, folder: Path, draw: random.Random) -> Iterator[str]:
    days = [date(1930, 1, 1) + timedelta(draw.randrange(36_500)) for _ in range(300)]
    table = [[str(day), f"{day:%m/%d/%y}", f"{draw.randrange(48)}:{draw.randrange(60):02}"] for day in days]
    # ABS keeps LibreOffice from writing a result as a date.
    formulas = [f"ABS({cell}*1)" for cell in ("A2", "B2", "C2")]
    for formula, column in zip(formulas, libreoffice(folder, table, formulas), strict=True):
        yield from differences(formula, table, cerium(binary, folder, table, formula), column)
    print(f"{len(table)} dates in two forms, and times")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--prices-on", nargs="*", default=[], metavar="WORKER", help="beside the CPU")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    options = parser.parse_args()
    print(f"--seed {options.seed}")
    with tempfile.TemporaryDirectory() as name:
        binary, folder, draw = options.binary, Path(name), random.Random(options.seed)
        faults = [
            *functions(binary, folder),
            *prices(binary, folder, draw, ["cpu", *options.prices_on]),
            *dates(binary, folder, draw),
        ]
    print(*faults, f"{len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
