#!/bin/sh
# Would a Mac with no compiler install everything? A dry run with uv, from the lock and from pyproject.toml.
set -eu
cd "$(dirname "$0")/.."
nowhere=$(mktemp -d)
trap 'rm -rf "$nowhere"' EXIT
for platform in x86_64-apple-darwin aarch64-apple-darwin; do
    for python in 3.11 3.14; do
        for source in requirements.txt "pyproject.toml --all-extras"; do
            echo "$platform, Python $python, $source"
            # authres and dkimpy have no wheel, but are plain Python.
            uv pip install --quiet --dry-run --target "$nowhere" --python-platform $platform --python-version $python \
                --only-binary :all: --no-binary authres --no-binary dkimpy --requirements $source
        done
    done
done
