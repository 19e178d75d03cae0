import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import methbridge as mb
from methbridge.study.samples import resolve_samples
from methbridge.study.specification import Specification

pytestmark = pytest.mark.filterwarnings("ignore::methbridge.MethbridgeWarning")


@pytest.fixture(scope="module")
def sheet():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.uniform(20, 80, 36),
        "sex": ["F", "M", "m", "f"] * 9,
        "stage": ["stage I", "stage II", "stage III"] * 12,
        "braak": np.arange(36) % 7,
        "slide": 7800246024 + np.arange(36) // 6,
        "ill": rng.permutation(36) % 2,
    }
    return pd.DataFrame(columns, [f"s{number}" for number in range(36)])


def resolved(sheet, formula, **arguments):
    return resolve_samples(sheet, Specification(formula=formula, **arguments))


@pytest.mark.parametrize(
    "name", ["age (years)", "age.at.draw", "class", "C", "log", "1st age", "a+b", "âge", "x'y", "a^b"]
)
def test_an_awkward_name_is_a_column_like_any_other(sheet, name):
    renamed = sheet.rename(columns={"age": name})
    for formula, plain, test in (
        (f"~ `{name}` + sex", "~ age + sex", name),
        (f"~ log(`{name}`)", "~ log(age)", None),
    ):
        expected = resolved(sheet, plain, test=test and "age").design.tested
        np.testing.assert_allclose(resolved(renamed, formula, test=test).design.tested, expected)


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "I(open({path!r}, 'w').close())",
        "{{__import__('pathlib').Path({path!r}).touch()}}",
        "np.save({path!r}, age)",
        "age.to_csv({path!r})",
        "I(age.to_csv({path!r}))",
        "C(sex, open({path!r}, 'w'))",
        "C(sex, contr.treatment(base=open({path!r}, 'w')))",
        "ordered(sex, open({path!r}, 'w'))",
        "bs(age, df=[open({path!r}, 'w') for _ in [1]])",
        "I((lambda: open({path!r}, 'w'))())",
        "log(age, **open({path!r}, 'w'))",
        "I(`age`) + I(`) + open({path!r}, 'w') + (`)",
    ],
)
def test_a_formula_runs_no_code(sheet, tmp_path, code):
    text = code.format(path=str(tmp_path / "ran"))
    for arguments in ({"formula": f"~ age + {text}", "test": "age"}, {"formula": "~ age", "test": text}):
        with pytest.raises(mb.InputError):
            resolved(sheet, **arguments)
    assert not list(tmp_path.iterdir())


@given(
    st.lists(
        st.sampled_from([*"~+-*:^()`'|.,10 ", "age", "sex", "stage", "C(", "I(", "ns(", "ordered("]),
        max_size=8,
    )
)
def test_any_text_is_a_model_or_is_refused_in_words(sheet, parts):
    try:
        design = resolved(sheet, "~ age + " + "".join(parts), test="age").design
    except mb.InputError:
        return
    assert np.isfinite(design.model_matrix).all()


@pytest.mark.parametrize(
    ("formula", "arguments", "names"),
    [
        ("~ Sex", {}, ("M vs F",)),
        ("~ C(sex, contr.treatment('m'))", {}, ("F vs M",)),
        ("~ stage", {}, ("stage II vs stage I", "stage III vs stage I")),
        ("~ C(stage, contr.poly)", {}, ("stage II vs stage I", "stage III vs stage I")),
        ("~ braak + age", {"test": "braak"}, ("braak",)),
        ("~ braak", {"contrast": ("braak", 6, 0.0)}, ("6 vs 0",)),
        ("~ ill", {}, ("1 vs 0",)),
        ("~ I(age > 50)", {}, ("I(age > 50)",)),
        ("~ sex * age", {"test": "age:sex"}, ("sex[M]:age",)),
    ],
)
def test_effects_are_named_with_their_direction(sheet, formula, arguments, names):
    assert resolved(sheet, formula, **arguments).description.contrasts == names


def test_a_barcode_is_a_factor_unless_the_formula_says_otherwise(sheet):
    assert resolved(sheet, "~ slide").design.n_tested == 5
    assert resolved(sheet, "~ age + slide", test="age").design.nuisance_basis.shape[1] == 6
    assert resolved(sheet, "~ age + I(slide)", test="age").design.nuisance_basis.shape[1] == 2


def test_a_term_that_interacts_is_said_to_be_tested_at_the_reference(sheet):
    with pytest.warns(mb.MethbridgeWarning, match="age is tested where sex is F"):
        resolved(sheet, "~ sex * age", test="age", subject=None)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("~ age + sex", {}, "Say what to test"),
        ("~ age", {"test": "sex"}, "no term 'sex'"),
        ("~ 0 + age", {}, "always has an intercept"),
        ("~ age - 1", {}, "always has an intercept"),
        ("~ factor(sex, labels=c('F', 'M'))", {}, "only a column and its levels"),
        ("~ weight", {}, "no column 'weight'"),
        ("beta ~ age", {}, "one side"),
        ("~ age + (1 | slide)", {"test": "age"}, "subject="),
        ("~ ordered(stage)", {}, "from the lowest up"),
        ("~ ordered(stage, 'stage I', 'stage II')", {}, "does not name the levels 'stage III'"),
        ("~ log(braak)", {}, "no finite value for 's0'"),
        ("~ stage", {"contrast": ("stage", "IV", "stage I")}, "No sample has the level 'IV'"),
        ("~ stage", {"contrast": ("stage", "stage I")}, "A contrast is"),
        ("~ age", {"contrast": ("sex", "M", "F")}, "needs it as a plain term"),
        ("~ age + I(2 * age)", {"test": "age"}, "confounded"),
        ("~ age", {"survival": ("braak", "sex")}, "Name the one that is the event"),
        ("~ age", {"survival": ("stage", "ill")}, "must hold times"),
        ("~ age", {"survival": ("age", "ill")}, "is the outcome"),
        ("~ age", {"test": "age", "survival": ("braak", "ill")}, "only one of"),
    ],
)
def test_a_model_that_cannot_be_meant_is_refused(sheet, formula, arguments, message):
    with pytest.raises(mb.InputError, match=message):
        resolved(sheet, formula, **arguments)


@pytest.mark.parametrize(
    ("in_r", "plain"),
    [
        ("as.factor(braak)", "C(braak)"),
        ("as.numeric(ill)", "I(ill)"),
        ("as.ordered(braak)", "I(braak)"),
        ("as.integer(braak)", "I(braak)"),
        ("0 + stage", "stage"),
        ("relevel(as.factor(sex), ref = 'M')", "C(sex, contr.treatment('M'))"),
        ("factor(sex, levels = c('M', 'F'))", "C(sex, contr.treatment('M'))"),
        ("ordered(sex, levels = c('M', 'F'))", "I(sex == 'F')"),
        ("splines::ns(age, df = 3)", "ns(age, 3)"),
        ("poly(age, 2, raw = TRUE)", "poly(age, 2, raw=True)"),
        ("log(age, base = 2)", "log2(age)"),
    ],
)
def test_the_spellings_of_r_are_understood(sheet, in_r, plain):
    np.testing.assert_allclose(*(resolved(sheet, f"~ {text}").design.tested for text in (in_r, plain)))


def test_a_missing_code_is_seen_inside_a_function(sheet):
    coded = sheet.assign(age=sheet["age"].mask(sheet["braak"] == 6, 999))
    with pytest.raises(mb.InputError, match="has 999 for 5 samples"):
        resolved(coded, "~ log(age)")
    assert len(resolved(coded, "~ log(I(age))").rows) == 36


@pytest.mark.parametrize(("name", "arguments"), [("subject", {}), ("patient", {}), ("x", {"subject": "x"})])
def test_a_formula_that_blocks_on_subjects_needs_no_other_option(sheet, name, arguments):
    paired = sheet.assign(**{name: np.arange(36) // 2 * 17 + 1003, "visit": ["pre", "post"] * 18})
    samples = resolved(paired, f"~ {name} + visit", test="visit", **arguments)
    assert samples.design.nuisance_basis.shape[1] == 18
    assert (samples.description.subject, samples.description.contrasts) == (name, ("post vs pre",))


def test_an_effect_that_cannot_be_estimated_is_named(sheet, recwarn):
    nested = sheet.assign(batch=np.where(sheet["stage"] == "stage III", "b", "a"))
    resolved(nested, "~ stage + sex", test="stage")
    resolved(nested, "~ stage + batch", contrast=("stage", "stage II", "stage I"))
    assert not [each for each in recwarn if "no direct contrast" not in str(each.message)]
    with pytest.warns(mb.MethbridgeWarning, match="^'stage III vs stage I' cannot be estimated"):
        resolved(nested, "~ stage + batch", test="stage")
    with pytest.raises(mb.InputError, match="cannot be estimated"):
        resolved(
            nested, "~ stage + batch", contrast=[("stage", f"stage {n}", "stage I") for n in ("II", "III")]
        )


def test_a_level_of_one_sample_is_named(sheet):
    with pytest.warns(mb.MethbridgeWarning, match="Only sample 's0' has the level 'other' of 'sex'"):
        resolved(sheet.assign(sex=["other", *sheet["sex"][1:]]), "~ age + sex", test="age")


def test_effects_within_cell_types_are_named_as_such(sheet):
    mixed = sheet.assign(f_B=sheet["age"] / 100, f_T=1 - sheet["age"] / 100)
    within = resolved(mixed, "~ 0 + `f_*` + `f_*`:sex", test="`f_*`:sex")
    assert within.description.contrasts == ("M vs F in f_B", "M vs F in f_T")
    assert resolved(mixed, "~ f_B * sex", test="f_B:sex").description.contrasts == ("f_B:sex[M]",)


def test_a_genotype_is_one_group(sheet):
    typed = sheet.assign(condition=["AA", "Aa", "aa", "other"] * 9)
    assert len(resolve_samples(typed, Specification(labels=("other", "AA"))).rows) == 18


@pytest.mark.filterwarnings("error::methbridge.MethbridgeWarning")
@pytest.mark.parametrize("time", ["visit", "months"])
def test_a_trial_that_blocks_on_subjects_has_one_effect_however_it_is_written(time):
    columns = {
        "subject": [f"p{number % 12}" for number in range(24)],
        "arm": ["placebo", "drug"] * 12,
        "visit": np.repeat(["pre", "post"], 12),
        "months": np.repeat([0, 6.5], 12),
    }
    trial = pd.DataFrame(columns, [f"s{number}" for number in range(24)])
    short, full = (
        resolved(trial, f"~ subject + {terms}", test=f"arm:{time}")
        for terms in (f"{time} + arm:{time}", f"arm * {time}")
    )
    assert short.description.contrasts == full.description.contrasts
    np.testing.assert_array_equal(short.design.tested, full.design.tested)
