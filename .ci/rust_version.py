"""Compares the Rust version that Cargo.toml and the README state with the `cargo metadata` on standard input."""

import json
import sys
from pathlib import Path


def minor(version: str | None) -> int:
    return int((version or "1.0").split(".")[1])


def main() -> None:
    metadata = json.load(sys.stdin)
    packages = {package["id"]: package for package in metadata["packages"]}
    edges = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    ours = {member for member in metadata["workspace_members"] if packages[member]["publish"] != []}

    # What a user compiles: everything but development dependencies.
    built, waiting = set(ours), list(ours)
    while waiting:
        for edge in edges[waiting.pop()]:
            if edge["pkg"] not in built and any(use["kind"] != "dev" for use in edge["dep_kinds"]):
                built.add(edge["pkg"])
                waiting.append(edge["pkg"])

    oldest, name = max((minor(packages[key]["rust_version"]), packages[key]["name"]) for key in built - ours)
    reason = f"the dependencies allow Rust 1.{oldest} or later ({name} asks for it)"
    for member in ours:
        if minor(packages[member]["rust_version"]) != oldest:
            sys.exit(f"{packages[member]['name']} states {packages[member]['rust_version']}, but {reason}")
    if f"Rust 1.{oldest}" not in " ".join(Path(sys.argv[1]).read_text(encoding="utf-8").split()):
        sys.exit(f"{sys.argv[1]} does not say that {reason}")
    print(reason)


if __name__ == "__main__":
    main()
