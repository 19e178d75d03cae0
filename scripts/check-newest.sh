#!/bin/sh
# Run the tests that need no R on Python 3.13, with the newest release of each library.
# Arguments go to pytest. The environment is kept in build/newest.
set -eu

cd "$(dirname "$0")/.."
environment=$PWD/build/newest
# Python and torch come from conda-forge, since torch on PyPI brings gigabytes of GPU libraries.
[ -x "$environment/bin/python" ] ||
    "${CONDA:-micromamba}" create --quiet --yes --prefix "$environment" --override-channels --channel conda-forge \
        python=3.13 pip pytorch-cpu
"$environment/bin/python" -m pip install --quiet --no-compile --upgrade -e ".[dask,dev]"
[ $# -gt 0 ] || set -- --numprocesses=2 --dist=loadfile --ignore=tests/test_manual.py -m "not slow"
env -u CI "$environment/bin/pytest" "$@"
