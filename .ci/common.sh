# Sourced by every step: strict mode, the repository's root as the working folder, and the shared settings.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Builds outside the checkout use the same folder, so that dependencies are compiled once.
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
export CARGO_INCREMENTAL="${CARGO_INCREMENTAL:-0}" CARGO_PROFILE_DEV_DEBUG=0 CARGO_PROFILE_TEST_DEBUG=0
export CERIUM_REQUIRE_OPENCL=1
tools="$CARGO_TARGET_DIR/ci-tools"

scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "error: $*" >&2
    exit 1
}

# from_conda PACKAGE... installs these from conda-forge, unless an earlier run has, and prints their folder.
from_conda() {
    local folder="$CARGO_TARGET_DIR/ci-conda/${1%%=*}"
    if [[ "$(cat "$folder/packages" 2>/dev/null)" != "$*" ]]; then
        command -v micromamba >/dev/null || fail "this step needs micromamba"
        rm -rf "$folder"
        micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 ||
            fail "could not install $*"
        echo "$*" >"$folder/packages"
    fi
    echo "$folder"
}
