import gc
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, assert_close, in_r, m_values, run, select, with_holes

import methbridge as mb


def test_eval_has_its_inputs_as_variables_for_one_call(r, capsys):
    table = pd.DataFrame({"x": [1.0, 2.0, 4.0]}, index=["a", "b", "c"])
    code = 'cat("é\\n"); total <- sum(table$x * more$weights); list(total = total, text = text)'
    result = r.eval(code, table=table, more={"weights": np.array([1, 0, 2])}, text='stop("ran")')
    assert result == {"total": 9, "text": 'stop("ran")'}
    assert capsys.readouterr().out == "é\n"
    assert not r.eval('exists("total")')
    with pytest.raises(mb.RError, match="unexpected"):
        r.eval("1 +* 2")
    with pytest.raises(mb.InputError, match="function cannot be passed"):
        r.eval("f", f=lambda: 1)


def test_limma_step_by_step_gives_what_the_wrapper_gives(r, needs, cohort):
    needs("limma")
    cohort.obs["condition"] = pd.Categorical(cohort.obs["condition"], ["control", "case"])
    design = r.call("stats::model.matrix", r.Formula("~ condition + age"), data=cohort.obs)
    fit = r.call("limma::eBayes", r.call("limma::lmFit", r.Matrix(m_values(cohort)), design))
    table = r.eval("limma::topTable(fit, 2, number = Inf)", fit=fit)
    markers = select(cohort, "r.limma", subject=None, covariates="age")
    assert_close(table["t"], markers["t"], rtol=1e-5)
    assert (fit.r_class, "MArrayLM" in repr(fit)) == ("MArrayLM", True)
    assert_close(fit["t"]["conditioncase"], table["t"])
    assert_close(fit.to_python()["t"]["conditioncase"], table["t"])
    assert markers.attrs["methbridge"]["versions"] == {name: r.versions()[name] for name in ("R", "limma")}


@pytest.mark.parametrize(
    "code",
    [
        "matrix(c(1.5, NA, 3, 4), 2, dimnames = list(c('a', 'b'), c('x', 'y')))",
        "matrix(c('u', 'v'), 1, dimnames = list(NULL, c('x', 'y')))",
        "structure(data.frame(a = 1:2), class = c('DMLtest', 'data.frame'))",
        "list(a = 1.5, b = list(f = sum, d = dist(1:3)))",
        "list(1, 2, a = 3)",
        "t.test(c(1, 2, 4))",
        "globalenv()",
        "quote(y + x)",
    ],
)
def test_a_result_goes_back_as_it_came(r, code):
    assert r.eval(f"identical(x, {code})", x=r.eval(code))


def test_a_matrix_stays_one_when_sliced_and_is_a_table_once_it_has_text(r):
    matrix = r.eval("matrix(1:6 / 2, 3, dimnames = list(letters[1:3], c('x', 'y')))")
    assert r.call("is.matrix", matrix.iloc[:2].T)
    assert r.call("is.data.frame", matrix.assign(gene="A"))
    assert r.eval("x[2]", x=r.eval("c(1, 5)", as_handle=True)) == 5
    assert r.eval("coef(lm(f))", f=r.Formula("y ~ x"), x=[1, 2, 3], y=[2, 4, 6])["x"] == pytest.approx(2)
    with pytest.raises(mb.InputError, match="not an R formula"):
        r.call("identity", r.Formula("stop('ran')"))


def test_r_frees_an_object_when_its_handle_goes(r):
    handle = r.eval("e <- new.env(); reg.finalizer(e, function(e) options(freed = TRUE)); e")
    is_freed = "invisible(gc()); getOption('freed', FALSE)"
    assert not r.eval(is_freed)
    del handle
    gc.collect()
    assert r.eval(is_freed)


def test_depends_are_attached_and_methods_never_see_the_users_session(r, needs):
    needs("glmnet")
    assert "package:Matrix" in r.eval("glmnet::glmnet; search()")
    r.eval("options(mine = 1)")
    assert in_r("getOption('mine')") is None


def test_plots_come_back_and_paths_start_at_the_users_folder(r, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plot = r.eval("plot(1:3); hist(x)", x=[1, 2, 2])
    assert plot._repr_png_().startswith(b"\x89PNG")
    assert [page == plot for page in r.plots()] == [False, True]
    assert r.eval("plot(1); 5") == 5
    assert r.call("graphics::plot", [1, 2]) == r.plots()[0]
    assert not list(tmp_path.iterdir())
    r.eval("pdf('mine.pdf'); plot(1); dev.off()")
    assert not r.plots()
    assert sorted(tmp_path.iterdir()) == [tmp_path / "mine.pdf"]
    assert plot.save("plot.png").read_bytes() == plot.png


def test_an_export_runs_in_plain_r_and_fails_if_a_number_differs(r, needs, cohort, tmp_path):
    needs("limma")
    with r.export(tmp_path / "made"):
        markers = mb.tl.select(cohort, method="r.limma", **CONTRAST, subject=None)
        draws = r.eval("cbind(f(runif(2)))", f=r.eval("function(x) 2 * x"), seed=5)
    folder = (tmp_path / "made").rename(tmp_path / "moved")
    replay = subprocess.run(["Rscript", "script.R"], cwd=folder, capture_output=True, text=True)
    assert replay.returncode == 0, replay.stderr
    *_, tests, numbers = (pd.read_csv(path, index_col=0) for path in sorted(folder.glob("results/*.csv")))
    assert len(tests) == len(markers)
    assert_close(markers, tests[["t", "p_value"]])
    np.testing.assert_allclose(numbers, draws)
    assert json.loads((folder / "run.json").read_text())["versions"]["limma"] == r.versions()["limma"]
    r.eval("x <- readRDS(path); x$seed <- 6; saveRDS(x, path)", path=max(folder.glob("calls/*.rds")))
    assert subprocess.run(["Rscript", "script.R"], cwd=folder, capture_output=True).returncode


def test_a_command_can_be_exported_and_nothing_is_left_if_it_used_no_r(r, needs, cohort, tmp_path):
    needs("impute")
    with pytest.raises(mb.InputError, match="nothing to export"), r.export(tmp_path / "none"):
        select(cohort, "ttest")
    assert not list(tmp_path.iterdir())
    path = mb.write(with_holes(cohort), tmp_path / "cohort.h5ad")
    options = ["--impute", "r.knn", "-o", tmp_path / "clean"]
    result = run("r", "export", tmp_path / "review", "preprocess", path, *options)
    assert result.exit_code == 0, result.output
    assert (tmp_path / "review/script.R").exists()


def test_handles_from_two_threads_meet_and_end_with_their_worker(r):
    together = Barrier(2)

    def function(number):
        together.wait()
        return r.eval("Sys.sleep(0.2); function() number", number=number)

    with ThreadPoolExecutor(2) as pool:
        one, two = pool.map(function, (1, 2))
    assert r.eval("f() + g()", f=one, g=two) == 3
    r.shutdown()
    with pytest.raises(mb.RError, match="object is gone"):
        r.eval("f()", f=one)
