"""Data of any size: bounded memory, and transfers that overlap."""

from collections.abc import Iterator

from harness.model import Apt, Case, Cpp, Rust, Settings

OURS = Rust("stream")
COMMAND = Rust("cerium", manifest="cli/Cargo.toml")
WORD_COUNT = Rust("word_count", manifest="Cargo.toml", example=True)
TRANSFERS = Cpp("stream_transfers.cpp", needs=(Apt("ocl-icd-opencl-dev"),), flags=("-lOpenCL",))


def cases(settings: Settings) -> Iterator[Case]:
    # Every size is in MiB.
    mib = 256 if settings.quick else 1024
    polynomial = OURS(measure="polynomial", mib=mib, program=COMMAND)
    yield Case(f"polynomial/{mib}MiB", "MB", polynomial, metric="megabytes", limit=256)

    ours, wc = (OURS(measure="count", mib=mib, threads=2, program=each) for each in (WORD_COUNT, "wc"))
    yield Case(f"word-count/{mib}MiB", "ms", ours, {"wc": wc})

    # The input and the output together are ten times the budget.
    crowded = OURS(measure="device", mib=320, block=5, budget=64, pinned="false")
    yield Case("gpu/ten-budgets", "MiB", crowded, metric="peak", limit=64, gpu=True)

    mib, block = 4 * mib, 16
    ours, in_turn = (
        OURS(measure="device", mib=mib, block=block, budget=512, overlap=each) for each in ("true", "false")
    )
    peers = {"two-way-copy": TRANSFERS(mib=mib, block=block), "in-turn": in_turn}
    yield Case(f"gpu/pinned/{mib}MiB", "ms", ours, peers, gpu=True)
