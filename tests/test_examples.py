import doctest
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import matplotlib.pyplot as plt
import pytest
from public_calls import EVERY_CALL, examples

import methbridge as mb

# These load R packages that take seconds.
SLOW = {
    "pp.champ_filter",
    "pp.correct_batch",
    "r.as_class",
    "r.doctor",
    "r.from_r",
    "r.to_r",
    "select.RBumphunter",
    "select.RChampDmp",
    "select.RDiffVar",
    "select.RDmpFinder",
    "select.RDmrcate",
    "select.RDmrff",
    "select.RDmrseq",
    "select.RDss",
    "select.RVarSelRF",
    "tl.surrogate_variables",
}
# R cannot be ended once it has started in a process, so these get a process of their own.
STARTS_R_IN_PROCESS = {"r.from_r", "r.to_r"}
RUNNABLE = [
    pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else [])
    for name, call in EVERY_CALL.items()
    if not all(example.options.get(doctest.SKIP) for example in examples(call))
]


def run_example(name):
    test = doctest.DocTest(examples(EVERY_CALL[name]), {"mb": mb}, name, None, 0, None)
    try:
        doctest.DebugRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    except doctest.DocTestFailure as failure:
        example = failure.example
        raise AssertionError(f"{example.source}shows {example.want!r}, and gives {failure.got!r}") from None
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None
    finally:
        plt.close("all")


@pytest.mark.parametrize("name", RUNNABLE)
def test_an_example_runs_and_prints_what_it_shows(name, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    try:
        if name in STARTS_R_IN_PROCESS:
            request.getfixturevalue("r")
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                process.submit(run_example, name).result()
        else:
            run_example(name)
    except mb.RUnavailableError as error:
        # The fixture skips for a lack of R or of the package, unless CI must have it.
        request.getfixturevalue("needs")(error.package)
        raise
