#!/bin/sh
# claude-mail from a checkout. It installs what it needs into .venv, the first time and when a lock changes.
#
#   ./run.sh          one pass
#   ./run.sh test     the tests
#   ./run.sh ARGS     claude-mail ARGS
#
# Once installed, only shell builtins run before Python does.
set -eu

self=$0
[ ! -L "$self" ] || self=$(readlink -f "$self")
case $self in */*) root=${self%/*} ;; *) root=. ;; esac
case $root in /*) ;; *) root=$PWD/$root ;; esac
python=$root/.venv/bin/python

[ $# -gt 0 ] || set -- poll
lock=requirements.txt
[ "$1" != test ] || lock=requirements-dev.txt

# The stamp names the checkout that was installed, which differs after a move or a copy.
installed() {
    stamp=$root/.venv/$lock.stamp
    [ -x "$python" ] && [ "$stamp" -nt "$root/$lock" ] && IFS= read -r home <"$stamp" && [ "$home" -ef "$root" ]
}

find_python() {
    PATH=$PATH:/opt/homebrew/bin:/usr/local/bin:${HOME-}/.local/bin:${HOME-}/.pyenv/shims # cron's is short
    for name in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$name" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' </dev/null >/dev/null 2>&1; then
            command -v "$name"
            return
        fi
    done
    echo "claude-mail needs Python 3.11 or later. Get it with 'brew install python' (macOS)," \
        "'sudo apt install python3 python3-venv' (Debian, Ubuntu) or from https://www.python.org/downloads/" >&2
    return 1
}

if ! installed; then
    base=$(find_python)
    "$base" -I "$root/scripts/install.py" "$lock" </dev/null >&2
fi

if [ "$1" = test ]; then
    shift
    cd "$root"
    exec "$python" -m pytest --numprocesses=auto --dist=worksteal "$@"
fi
exec "$python" "$root/scripts/launch.py" "$@"
