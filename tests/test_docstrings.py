import doctest
import inspect
import re

import pytest
from public_calls import CLASSES, EVERY_CALL, METHODS, examples

from methbridge.cli._methods import registries
from methbridge.pp.batch import BATCH_CORRECTIONS
from methbridge.report._bibliography import entries


def sections(call):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(call) or "", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described(call, section):
    """The names that have an indented description below them."""
    lines = re.findall(r"^(\S.*)\n {4}\S", sections(call).get(section, ""), re.MULTILINE)
    return {name.strip(" *") for line in lines for name in line.split(",")}


def parameters(call):
    return set(inspect.signature(call).parameters) - {"self", "cls"}


def with_public_bases(call):
    return [cls for cls in getattr(call, "__mro__", ()) if cls in CLASSES]


@pytest.mark.parametrize("name", EVERY_CALL)
def test_a_call_describes_its_parameters_and_no_others(name):
    call = EVERY_CALL[name]
    known = described(call, "Parameters")
    assert known <= parameters(call)
    for cls in with_public_bases(call):
        # The fields of a result are described once, as its attributes.
        known |= described(cls, "Parameters") | described(cls, "Attributes")
    assert parameters(call) <= known


@pytest.mark.parametrize("name", EVERY_CALL)
def test_a_call_says_what_it_returns_or_writes(name):
    call = EVERY_CALL[name]
    assert inspect.getdoc(call).split("\n\n")[0].endswith(".")
    if not inspect.isclass(call):
        assert sections(call).keys() & {"Returns", "Yields"}
    elif hasattr(call, "fit"):
        assert any(described(cls, "Attributes") for cls in with_public_bases(call))


@pytest.mark.parametrize("name", EVERY_CALL)
def test_a_call_has_an_example_that_uses_it(name):
    """A method may be shown in the example of a class that has it."""
    call, last = EVERY_CALL[name], name.rpartition(".")[2]
    owners = [cls for cls in CLASSES if name in METHODS and hasattr(cls, last)]
    code = "".join(example.source for each in (call, *owners) for example in examples(each))
    assert code if inspect.isclass(call) else f".{last}(" in code


def test_only_the_examples_that_download_are_skipped():
    skipped = {
        name
        for name, call in EVERY_CALL.items()
        if any(example.options.get(doctest.SKIP) for example in examples(call))
    }
    assert skipped == {"io.fetch", "r.install"}


def test_methods_cite_the_bibliography():
    records = [*BATCH_CORRECTIONS.values()]
    records += [record for registry in registries().values() for record in registry.values()]
    assert {record.citation for record in records} - {None} <= set(entries())
    assert all(record.citation for record in records if record.r_packages)
