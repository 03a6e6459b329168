#!/bin/sh
# Write both lock files from pyproject.toml, with uv. Pins are kept unless --upgrade is given.
set -eu
cd "$(dirname "$0")/.."
compile() {
    uv pip compile pyproject.toml --quiet --universal --all-extras --python-version 3.11 \
        --no-annotate --custom-compile-command scripts/lock.sh "$@"
}
compile --output-file requirements.txt "$@"
compile --output-file requirements-dev.txt --group dev --constraints requirements.txt "$@"
