"""What a suite is written in: packages, programs, runs and cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace


class Failure(Exception):
    """A program could not be built, did not finish, or gave a wrong result."""


@dataclass(frozen=True)
class Settings:
    """What the command line asked for."""

    quick: bool
    threads: int
    rounds: int
    seconds: float
    any_device: bool


@dataclass(frozen=True)
class Apt:
    """A Debian package."""

    name: str


@dataclass(frozen=True)
class Conda:
    """A conda-forge package of C++ headers."""

    name: str


@dataclass(frozen=True)
class Pip:
    """A Python package, and the module it provides if that has another name."""

    name: str
    module: str | None = None


@dataclass(frozen=True)
class Program:
    """Something that measures one case and prints a report. Calling it gives a `Run`."""

    name: str
    needs: tuple[Apt | Conda | Pip, ...] = ()
    cuda: bool = False

    def __call__(self, **arguments: str | float | Program) -> Run:
        """An argument that is itself a program is built too, and arrives as its path."""
        return Run(self, tuple(arguments.items()))

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Rust(Program):
    """A binary or an example of the package whose manifest is given from the repository's root."""

    manifest: str = "benches/Cargo.toml"
    example: bool = False


@dataclass(frozen=True)
class Cpp(Program):
    """A source file in peers/. `packages` are names for pkg-config."""

    flags: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    compiler: str = "g++"


@dataclass(frozen=True)
class Python(Program):
    """A script in peers/."""


@dataclass(frozen=True)
class Run:
    """A program with its arguments. Cases that name equal runs share their reports."""

    program: Program
    arguments: tuple[tuple[str, str | float | Program], ...]
    launcher: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()

    def programs(self) -> list[Program]:
        """Everything that must be built for this run."""
        return [self.program, *(value for _, value in self.arguments if isinstance(value, Program))]

    def under(self, *launcher: str) -> Run:
        """The same run, started by another command such as `mpirun`."""
        return replace(self, launcher=launcher)

    def with_environment(self, **variables: str) -> Run:
        """The same run with more environment variables."""
        return replace(self, environment=self.environment + tuple(variables.items()))

    def __str__(self) -> str:
        words = [self.program.name, *(f"{key}={value}" for key, value in self.arguments)]
        return " ".join(words)


@dataclass(frozen=True)
class Case:
    """One figure, ours beside each peer's. Lower is better."""

    name: str
    unit: str
    ours: Run
    # Of several runs of one peer, the best counts.
    peers: Mapping[str, Run | Sequence[Run]] = field(default_factory=dict)
    # The entry of the programs' reports that holds the samples.
    metric: str = "time"
    gpu: bool = False
    # The relative L2 distance allowed between two programs' check values.
    tolerance: float = 0.0
    # The check values, where they are known beforehand.
    expect: Sequence[float] | None = None
    # A fixed target in `unit`, shown as the peer `limit`.
    limit: float | None = None
    # Cases with the same label also get a row with their geometric mean.
    mean: str | None = None

    def variants(self, peer: str) -> Sequence[Run]:
        """The runs of one peer."""
        runs = self.peers[peer]
        return [runs] if isinstance(runs, Run) else runs

    def runs(self) -> list[Run]:
        """Ours first, then every peer's."""
        return [self.ours, *(run for peer in self.peers for run in self.variants(peer))]
