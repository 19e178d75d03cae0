"""`mb.tl.assay_markers` and `mb.tl.window_betas`."""

import math

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Index
from methbridge._runtime.compat import check_constraints, interval
from methbridge._runtime.errors import InputError, count, warn
from methbridge.cohort.contract import check_cohort
from methbridge.cohort.record import with_record
from methbridge.pp.studies import build_study, study_record
from methbridge.study.specification import Specification
from methbridge.study.splits import SubjectSplitter
from methbridge.study.study import Study
from methbridge.tl._analysis import statement
from methbridge.tl._assay.search import (
    MOST_WINDOWS,
    AssayOptions,
    RankedWindows,
    WindowSearch,
    measured_study,
)
from methbridge.tl._assay.validation import RATES, held_out_figures
from methbridge.tl._assay.windows import WindowReader, Windows
from methbridge.tl._dilution import Dilution
from methbridge.tl._held_out.fold import Experiment, Split
from methbridge.tl._held_out.leaks import require_unseen_labels

# A small cohort's folds are drawn several times, so that its figures depend less on one draw.
_HELD_OUT_SUBJECTS, _MOST_ROUNDS = 100, 3
_JUDGED_TOGETHER, _MIXTURES = 5, 2000
_LEVELS = ["cutoff", "case_level", "control_level", "background_level", "panel_cutoff"]
_COLUMNS = [
    *(
        "rank",
        "genome",
        "chrom",
        "start",
        "end",
        "sites",
        "positions",
        "gene",
        "n_sites",
        "score",
        "selected",
    ),
    *(*RATES, "cutoff", "case_level", "control_level", "background_level", "background_sites", "quiet"),
    *("apparent_sensitivity", "stability", "panel", "panel_cutoff", *(f"panel_{name}" for name in RATES)),
    *("panel_limit", "island", "promoter"),
]


def assay_markers(
    adata: AnnData,
    *,
    case: object,
    control: object,
    background: AnnData | None = None,
    direction: str = AssayOptions.direction,
    width: int = AssayOptions.width,
    min_sites: int = AssayOptions.min_sites,
    specificity: float = AssayOptions.specificity,
    max_level: float = AssayOptions.max_level,
    panel_size: int = AssayOptions.panel_size,
    n_windows: int = 100,
    depth: int = 1000,
    condition: str = "condition",
    subject: str | None = "subject",
    join_replicates: bool = True,
    clean: bool = True,
    folds: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Rank amplicon-sized windows for a PCR test: quiet in controls, and clearly positive in many cases.

    A window is a run of neighbouring sites, or a single site where the array is sparse. Its beta is the mean
    of its sites, or for sequencing of their reads. `adata` is not changed.

    Parameters
    ----------
    adata
        Betas in `X`, the sample sheet in `obs`, and `chrom`, `pos` and `gene` in `var` where known.
    case, control
        Two labels in `obs[condition]`. Samples with another label are left out.
    background
        A cohort in which the windows must be quiet too, such as blood for a test of plasma. All its samples
        count, and it may be from another platform.
    direction
        `"hyper"` for windows that are methylated in cases, or `"hypo"` for those that lose methylation.
    width
        The most base pairs that a window may span.
    min_sites
        The fewest sites that a window may hold.
    specificity
        Each cut-off is set so that at least this share of new controls is expected to test negative.
    max_level
        A window is quiet if the mean beta of the controls, and that of the background, is at most this. For
        `"hypo"` it is at least one minus this.
    panel_size
        The most windows in the panel, whose members are chosen to catch different cases.
    n_windows
        How many of the best windows to return, at most 1,000. The panel's members are always returned.
    depth
        The reads a window for which the panel's limit of detection is simulated.
    condition
        The column of `obs` that holds the labels.
    subject
        The column of `obs` that names each sample's subject, or None if the samples are unrelated. A subject
        counts once in each group, and its samples are held out together.
    join_replicates
        Count samples whose values show them to be replicates as one subject.
    clean
        Clean the cohorts as `mb.tl.select` does. No window then holds or spans a flagged probe.
    folds
        The folds of cross-validation, or 0 to go without held-out figures.
    seed
        Seeds the folds and the simulation. The ranking draws no random numbers.

    Returns
    -------
    One row a window, best first. No two overlap. The notes list its columns.

    Notes
    -----
    - `rank`, `score`, `genome`, `chrom`, `start`, `end` (the first and last site, counted from 1), `sites`,
      `positions`, `gene` and `n_sites`, with `island` and `promoter` where the annotation has them.
    - `sensitivity` and `specificity` that this window is expected to have in new samples, with 95% intervals
      such as `sensitivity_low`. They are its own figures, less what windows like it lose in held-out samples
      when each fold repeats the whole search. `apparent_sensitivity` is the figure before that, and
      `stability` is the share of folds that put the window near its rank.
    - `cutoff`, beyond which a sample is positive, and the mean betas `case_level`, `control_level` and
      `background_level`. `background_sites` counts the background's sites in the window.
    - `quiet`, which is false for a window that the background does not measure, and `selected`, for quiet
      windows that detect held-out cases more often than chance explains.
    - `panel`, the order in which a window joins the panel, with its `panel_cutoff`. `panel_sensitivity` and
      `panel_specificity` are the figures of the members up to this one. A sample is positive if any member
      is. The last member has `panel_limit`, the simulated share of tumour DNA that the folds' panels detect
      in 95% of mixtures, as `detection_limit` defines it.
    - `contrast`, `variable`, `direction` and `effect_scale` say what was compared, and that levels are betas.

    See Also
    --------
    window_betas : The windows' methylation in any cohort.
    train : With `method="assay"`, a classifier that reads such windows.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> adata.obs["condition"] = ["tumor", "normal"] * 20
    >>> adata.X[:, 1] = [0.6, 0.03] * 20
    >>> windows = mb.tl.assay_markers(adata, case="tumor", control="normal")
    >>> windows.index[0], float(windows["sensitivity"].iloc[0])
    ('site0000001', 1.0)
    """
    options = AssayOptions.checked(
        direction=direction,
        width=width,
        min_sites=min_sites,
        specificity=specificity,
        max_level=max_level,
        panel_size=panel_size,
    )
    check_constraints(
        {
            "n_windows": [interval(1, MOST_WINDOWS, whole=True)],
            "folds": [interval(2, None, whole=True), None],
        },
        {"n_windows": n_windows, "folds": folds or None},
        "assay",
    )
    dilution = Dilution(depth=depth, specificity=specificity, n_mixtures=_MIXTURES, seed=seed)
    specification = Specification(
        labels=(control, case),
        condition=condition,
        subject=subject,
        join_replicates=join_replicates,
        clean=clean,
    )
    adata, study = build_study(adata, specification)
    measured = measured_study(adata, study)
    search = WindowSearch.of(adata, measured, options, background, clean=clean)
    ranked = search.rank(measured)
    shown = np.union1d(np.arange(min(n_windows, len(ranked.windows))), ranked.panel)
    table, splits = _window_table(adata, search, ranked, shown), list[Split]()
    curve = None
    try:
        if folds:
            splits = _splits(adata, study, folds, seed)
            windows, panels, tests = held_out_figures(search, measured, splits, ranked, shown)
            table = table.join([windows.set_axis(shown), panels.set_axis(ranked.panel).add_prefix("panel_")])
            curve = dilution.run(tests) if tests else None
            table.loc[ranked.panel[-1], "panel_limit"] = np.nan if curve is None else curve["limit"].iloc[0]
    except InputError as error:
        splits = []
        warn(f"There are no held-out figures, so no window is selected. {error}")
    table = table.reindex(columns=[name for name in _COLUMNS if name in table or _is_judged(name)])
    false_positives = 1 - table["specificity"].clip(upper=specificity)
    table["selected"] = table["quiet"] & (table["sensitivity_low"] > false_positives)
    table.index = pd.Index(list(ranked.windows.take(shown).records()), name="window")
    table = table.assign(**statement(measured, "beta", len(table)), direction=options.direction)
    if measured.exclusions:
        measured.exclusions.warn()
    _warn_of_doubts(table, options, is_judged=bool(splits))
    record = {
        **search.describe(),
        **study_record(adata, measured),
        "folds": folds,
        "held_out_fits": len(splits),
        "seed": seed,
        "detection_limit": None if curve is None else curve.to_dict("list"),
        "chosen_on": adata.obs_names[study.rows].tolist(),
    }
    return with_record(table, record)


def window_betas(adata: AnnData, *, windows: pd.DataFrame, clean: bool = True) -> pd.DataFrame:
    """Read windows from a cohort of any platform, for instance to validate them in new samples.

    A window is read from its own probes if the cohort has any, and otherwise from the sites that lie in it.

    Parameters
    ----------
    adata
        The cohort to read. To be read by position, it must be on the windows' genome build.
    windows
        Rows of what `mb.tl.assay_markers` returned. The columns `chrom`, `sites` and `positions` are enough.
    clean
        Pass over undetected values, and over flagged probes other than the windows' own.

    Returns
    -------
    Samples by windows, NaN where a window was not measured.

    Examples
    --------
    >>> adata = mb.datasets.blood_cohort(40)
    >>> adata.obs["condition"] = ["tumor", "normal"] * 20
    >>> adata.X[:, 1] = [0.6, 0.03] * 20
    >>> windows = mb.tl.assay_markers(adata, case="tumor", control="normal")
    >>> mb.tl.window_betas(mb.datasets.blood_cohort(10, seed=1), windows=windows.head(3)).shape
    (10, 3)
    """
    check_cohort(adata)
    betas = WindowReader(adata, clean=clean).betas(Windows.from_table(windows))
    return pd.DataFrame(betas, adata.obs_names.rename("sample"), windows.index)


def _is_judged(column: str) -> bool:
    """Such a column is there, though empty, even if nothing could be held out."""
    return column.removeprefix("panel_") in (*RATES, "stability", "selected", "limit")


def _splits(adata: AnnData, study: Study, folds: int, seed: int) -> list[Split]:
    experiment = Experiment.of(adata, study, classifiers={}, sizes=[None])
    require_unseen_labels(adata, study, "the cohort")
    experiment.samples.require_enough()
    n_rounds = min(math.ceil(_HELD_OUT_SUBJECTS / study.design.n_subjects), _MOST_ROUNDS)
    return experiment.splits(SubjectSplitter(folds, n_rounds=n_rounds, random_state=seed))


def _window_table(adata: AnnData, search: WindowSearch, ranked: RankedWindows, shown: Index) -> pd.DataFrame:
    """All that needs no held-out samples, indexed by `shown`."""
    windows, table = ranked.windows.take(shown), ranked.figures.iloc[shown]
    records = windows.records().values()
    table = table.assign(
        rank=shown + 1,
        genome=search.genome,
        chrom=windows.sites["chrom"].array[windows.bounds[:-1]],
        start=windows.sites["pos"].array[windows.bounds[:-1]],
        end=windows.sites["pos"].array[windows.bounds[1:] - 1],
        n_sites=[len(window["sites"]) for window in records],
        quiet=(table.filter(["control_level", "background_level"]) <= search.options.max_level).all(axis=1),
        panel=pd.Series(np.arange(1, len(ranked.panel) + 1), ranked.panel, dtype="Int64"),
        panel_cutoff=pd.Series(ranked.panel_cutoffs, ranked.panel),
        sites=[";".join(window["sites"]) for window in records],
        positions=[";".join(str(pos) for pos in window["positions"] if pos) or None for window in records],
        gene=None,
    )
    columns = [search.line.columns[first:stop] for first, stop in ranked.spans[:, shown].T]
    if "end" in adata.var:
        table["end"] = adata.var["end"].array[[each[-1] for each in columns]]
    for name in adata.var.columns.intersection(["gene", "island", "promoter"]):
        table[name] = [_joined(adata.var[name].iloc[each]) for each in columns]
    if search.background is not None:
        table["background_sites"] = np.diff(search.background.members(windows).indptr)
    levels = table.columns.intersection(_LEVELS)
    table[levels] = search.options.oriented(table[levels].to_numpy())
    return table


def _joined(annotations: pd.Series) -> str | None:
    names = (name.strip() for each in annotations.dropna() for name in str(each).split(";"))
    return ";".join(dict.fromkeys(filter(None, names))) or None


def _warn_of_doubts(table: pd.DataFrame, options: AssayOptions, *, is_judged: bool) -> None:
    if "background_level" in table and (unmeasured := int(table["background_level"].isna().sum())):
        warn(
            f"The background does not measure {unmeasured:,} of the {count(len(table), 'window')} listed. "
            "They do not count as quiet, and rank low."
        )
    if table["start"].isna().all():
        warn("No site has a position, so each window is a single site. An annotation would give positions.")
    if not table["quiet"].any():
        warn(
            f"No window is quiet: none stays within {options.max_level:g} of "
            f"{'no' if options.direction == 'hyper' else 'full'} methylation where it should. These are the "
            "nearest, and would need a quantitative assay."
        )
    # Twice the false positives that were aimed at.
    if (best := table.head(_JUDGED_TOGETHER))["specificity"].mean() < 2 * options.specificity - 1:
        warn(
            f"In held-out controls the best windows reach a specificity of {best['specificity'].mean():.0%}, "
            f"short of the {options.specificity:.0%} that their cut-offs aim at."
        )
    if table["quiet"].any() and is_judged and not table["selected"].any():
        warn("No quiet window detects held-out cases more often than chance explains, so none is selected.")
