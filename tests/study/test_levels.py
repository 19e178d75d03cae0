import anndata as ad
import pandas as pd
import pytest

import methbridge as mb
from methbridge.cohort.missing_words import is_missing_word
from methbridge.study.columns import subject_column, subject_ids
from methbridge.study.levels import as_factor, find_level


def levels_of(cells, dtype=object):
    return list(as_factor(pd.Series(cells, dtype=dtype, name="x")).cat.categories)


@pytest.mark.parametrize(
    "expected",
    [
        ["control", "case"],
        ["Solid Tissue Normal", "Metastatic", "Primary Tumor"],
        ["never", "current", "former"],
        ["wild-type", "KO"],
        ["non-cancer", "cancer"],
        ["pre", "post"],
        ["placebo", "10 mg", "20 mg"],
        ["normal", "abnormal"],
        ["luminal", "triple negative"],
        ["batch2", "Batch3", "batch10"],
        ["-1", "2", "10"],
    ],
)
def test_the_reference_comes_first_also_after_saving(expected, tmp_path):
    cells = expected[::-1] * 2
    ad.AnnData(obs=pd.DataFrame({"x": cells}).rename(index=str)).write_h5ad(tmp_path / "saved.h5ad")
    assert list(as_factor(ad.read_h5ad(tmp_path / "saved.h5ad").obs["x"]).cat.categories) == expected
    assert levels_of(cells) == levels_of(cells, "category") == expected


@pytest.mark.parametrize(("order", "ordered"), [(["tumor", "normal"], False), (["case", "control"], True)])
def test_an_order_that_the_user_chose_is_kept(order, ordered):
    assert levels_of(order * 2, pd.CategoricalDtype(order, ordered)) == order


@pytest.mark.parametrize(
    ("cells", "n_levels"),
    [
        (["AA", "Aa", "aa"], 3),
        (["AA", "aa"], 2),
        (["Ob/Ob", "Ob/ob", "ob/ob", "other"], 4),
        (["AaBb", "AABb", "aabb"], 3),
        (["Tumor", "tumor", "TUMOR ", "normal"], 2),
        (["M", "m", "F", "f"], 2),
        (["AA", "aa", "AG", "GG"], 3),
        (["I", "II", "ii", "III"], 3),
        (["yes", "no", "[Not Available]", "'--", "Unknown"], 2),
    ],
)
def test_letter_case_tells_only_genotypes_apart(cells, n_levels):
    assert len(levels_of(cells)) == n_levels


def test_a_genotype_is_found_by_its_exact_spelling():
    genotypes = as_factor(pd.Series(["AA", "Aa", "aa"], name="x"))
    assert find_level(genotypes, "aa") == "aa"
    with pytest.raises(mb.InputError, match="No sample has the level 'aA'"):
        find_level(genotypes, "aA")


def test_subjects_keep_their_case_and_unknown_is_nobody():
    sheet = pd.DataFrame({"subject": ["a1", "A1", "unknown", "Unknown", "-", 7.0, " 7"]})
    assert subject_ids(sheet["subject"]).tolist() == ["a1", "A1", None, None, None, "7", "7"]
    with pytest.warns(UserWarning, match="'a1', 'A1' differ only in letter case"):
        subject_column(sheet, "subject")


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_missing_words_leave_real_answers_alone(dtype):
    missing = ["[Not Available]", "'--", "not_reported", " N/A ", "(unknown)", "[Discrepancy]"]
    real = ["none", "-", "ND", "NAT", "no", "unknown primary", "pending", "0"]
    found = is_missing_word(pd.Series([*missing, *real, None], dtype=dtype))
    assert found.tolist() == [True] * len(missing) + [False] * (len(real) + 1)
