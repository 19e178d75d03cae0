#!/bin/sh
# Run the tests that need no R on the lowest release of each library that pyproject.toml allows.
# Arguments go to pytest. The environment is kept in build/oldest.
set -eu

cd "$(dirname "$0")/.."
environment=build/oldest
"${PYTHON:-python3}" -m venv "$environment"
# torch stays at its pin, since its older releases bring gigabytes of GPU libraries.
"$environment/bin/python" - > "$environment/lowest.txt" <<'PYTHON'
import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["dask"]:
    name, lowest = re.match(r"([\w-]+)[^>]*>=([\d.]+)", requirement).groups()
    if name != "torch":
        print(f"{name}=={lowest}")
PYTHON
"$environment/bin/pip" install --quiet -c constraints.txt -c "$environment/lowest.txt" -e ".[dask,dev]"
[ $# -gt 0 ] || set -- --numprocesses=2 --dist=loadfile --ignore=tests/test_manual.py
env -u CI "$environment/bin/pytest" "$@"
