import ast
import inspect
import subprocess
import sys
from pathlib import Path

import methbridge as mb
from methbridge.report import _methods

SOURCE = Path(mb.__file__).parent
LAYERS = [{"core"}, {"r"}, {"io", "pp", "select", "classify"}, {"tl", "pl", "datasets"}, {"report", "cli"}]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down_the_layers_and_only_r_imports_rpy2():
    for path in SOURCE.glob("*/**/*.py"):
        layer = path.relative_to(SOURCE).parts[0]
        for parts in (name.split(".") for name in imports(path)):
            assert parts[0] != "rpy2" or layer == "r", path
            if parts[0] == "methbridge":
                target = LEVEL.get(parts[1], 0) if len(parts) > 1 else len(LAYERS) - 1
                assert target <= LEVEL[layer], f"{path} imports {'.'.join(parts)}"


def test_import_and_help_load_nothing_heavy():
    code = "import sys, methbridge, methbridge.cli; print({'torch', 'rpy2', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_workflows_take_data_first_and_the_rest_by_keyword():
    for function in [mb.read, *(getattr(mb.tl, name) for name in mb.tl.__all__)]:
        if inspect.isfunction(function):
            _, *rest = inspect.signature(function).parameters.values()
            assert all(each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) for each in rest), function
            assert function.__doc__


def test_every_method_is_public_and_described():
    assert set(_methods._METHODS) == set(mb.select.METHODS)
    assert {path.partition(":")[2] for path in mb.select.METHODS.values()} <= set(mb.select.__all__)
