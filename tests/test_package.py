import ast
import inspect
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from helpers import run

import methbridge as mb
from methbridge.cli._methods import registries

SOURCE = Path(mb.__file__).parent
LAYERS = [
    {"_runtime"},
    {"matrix"},
    {"cohort"},
    {"study", "illumina"},
    {"stats", "r"},
    {"io"},
    {"pp", "classify"},
    {"select"},
    {"tl", "datasets", "_read"},
    {"pl"},
    {"report"},
    {"cli"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = [path for path in SOURCE.rglob("*.py") if path.parent != SOURCE or path.stem == "_read"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def package_of(path):
    return path.relative_to(SOURCE).with_suffix("").parts[0]


def test_imports_point_strictly_down_and_never_into_another_packages_private_modules():
    assert set(map(package_of, MODULES)) == set(LEVEL)
    for path in MODULES:
        own = package_of(path)
        for name in imports(path):
            top, target, *rest = [*name.split("."), ""]
            assert top != "rpy2" or own == "r", path
            if top == "methbridge" and target not in (own, "", "__version__"):
                assert LEVEL[target] < LEVEL[own], f"{path} imports {name}"
                assert not any(part.startswith("_") for part in rest), f"{path} imports {name}"


def test_other_libraries_private_names_are_used_in_one_module():
    trees = {path: ast.parse(path.read_text()) for path in MODULES if path.name != "compat.py"}
    nodes = [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]
    ours = {getattr(node, "name", None) or getattr(node, "id", None) for _, node in nodes}
    ours |= {
        node.attr
        for _, node in nodes
        if isinstance(getattr(node, "ctx", None), ast.Store) and hasattr(node, "attr")
    }
    documented = {"_replace", "_asdict", "_make", "_fields", "_exit"}  # of named tuples, and `os._exit`
    for path, node in nodes:
        name = (
            node.attr
            if isinstance(node, ast.Attribute)
            else node.arg
            if isinstance(node, ast.keyword)
            else ""
        )
        if name and re.fullmatch("_[a-z].*", name):
            assert name in ours | documented, f"{path} uses {name}"
    for path in trees:
        foreign = [name for name in imports(path) if not name.startswith(("methbridge", "__future__"))]
        assert not [name for name in foreign if "._" in name], path


def test_every_imported_library_is_declared():
    project = tomllib.loads((SOURCE.parents[1] / "pyproject.toml").read_text())["project"]
    listed = [
        *project["dependencies"],
        *project["optional-dependencies"]["r"],
        *project["optional-dependencies"]["dask"],
    ]
    declared = {re.match(r"[\w-]+", each)[0].replace("-", "_") for each in listed}
    imported = {name.partition(".")[0] for path in MODULES for name in imports(path)}
    # IPython is imported only inside a notebook.
    assert imported - declared - set(sys.stdlib_module_names) == {"methbridge", "sklearn", "IPython"}


def test_import_and_help_load_nothing_heavy():
    code = "import sys, methbridge, methbridge.cli; print({'torch', 'rpy2', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_workflows_take_data_first_and_the_rest_by_keyword():
    for function in [mb.read, *(getattr(mb.tl, name) for name in mb.tl.__all__)]:
        if inspect.isfunction(function):
            _, *rest = inspect.signature(function).parameters.values()
            rest = [each for each in rest if each.name != "formula"]
            assert all(each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) for each in rest), function
            assert function.__doc__


def test_every_method_has_a_record_and_every_estimator_is_public():
    listed = run("methods").output
    for registry in registries().values():
        assert all(
            record.description and record.estimator and f"`{name}`" in listed
            for name, record in registry.items()
        )
    for package, registry in ((mb.select, mb.select.METHODS), (mb.classify, mb.classify.CLASSIFIERS)):
        for name, record in registry.items():
            assert getattr(package, record.estimator.__name__) is record.estimator
            assert bool(record.r_packages) == name.startswith("r.")


def test_the_names_of_the_manual_are_still_there():
    assert mb.io.read is mb.read
