"""What twenty of the suite's tasks add to the debug build of an empty program, with or without `kernel`.

The eight tasks are compiled three times over by rustc, with no incremental cache, and the time is scaled to twenty.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
COPIES = 3
SAMPLES = 3


def library() -> Path:
    """Builds the `cerium` library for debugging, and returns its file."""
    command = [os.environ.get("CARGO", "cargo"), "build", "--package", "cerium-rs", "--message-format=json"]
    lines = subprocess.run(
        command, cwd=BENCHES.parent, check=True, stdout=subprocess.PIPE
    ).stdout.splitlines()
    files = [name for line in lines for name in json.loads(line).get("filenames", [])]
    return next(Path(name) for name in files if name.endswith("libcerium.rlib"))


def seconds(program: str, cerium: Path) -> float:
    """How long rustc takes to compile and link a program, with the flags of cargo's `dev` profile."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "main.rs")
        source.write_text(program)
        command = [
            "rustc",
            "--edition=2024",
            "-Cdebuginfo=2",
            "-Ccodegen-units=256",
            "-Awarnings",
            str(source),
        ]
        command += [f"--out-dir={folder}", f"--extern=cerium={cerium}", f"-Ldependency={cerium.parent}/deps"]
        start = time.perf_counter()
        subprocess.run(command, check=True)
        return time.perf_counter() - start


tasks = (BENCHES / "src/bin/kernels/tasks.rs").read_text()
scale = 20 / (COPIES * tasks.count("#[cerium::task"))
if "kernel=no" in sys.argv:
    tasks = tasks.replace(", kernel)]", ")]").replace("#[cerium::kernel]", "")
empty = "fn main() { cerium::start().unwrap(); }\n"
full = empty + "".join(f"mod copy{copy} {{\n{tasks}}}\n" for copy in range(COPIES))
cerium = library()
added = [(seconds(full, cerium) - seconds(empty, cerium)) * scale for _ in range(SAMPLES)]
print(json.dumps({"time": added, "verified": True}))
