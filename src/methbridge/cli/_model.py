"""`methbridge train` and `methbridge predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import methbridge as mb
from methbridge._runtime.result_files import PREDICTION_FILES, TRAINING_FILES
from methbridge.classify import CLASSIFIERS
from methbridge.cli import _options as options
from methbridge.cli._cleaning import CellTypes, Clean, prepared, with_cell_types
from methbridge.cli._console import status
from methbridge.cli._ewas import _several
from methbridge.cli._options import grouped, option
from methbridge.select.registry import DEFAULT_METHOD

Tissue = Annotated[str | None, option("COL", "Also give the figures by this column.")]


@grouped
def train(
    cohort: options.Cohort,
    output: options.Output,
    case: Annotated[str | None, option("LABEL", "The label of the cases.")] = None,
    control: Annotated[str | None, option("LABEL", "The label of the controls.")] = None,
    classes: Annotated[
        str | None, option("A,B,C", "In place of case and control: more labels, or 'all'.")
    ] = None,
    target: Annotated[
        str | None, option("COL", "In place of labels: a number to predict, such as age.")
    ] = None,
    survival: Annotated[
        str | None, option("TIME,STATUS", "In place of labels: learn a risk score. It is given as for ewas.")
    ] = None,
    condition: options.Condition = "condition",
    subject: options.Subject = "subject",
    covariates: options.Covariates = "",
    join_replicates: options.JoinReplicates = True,
    clean: Clean = True,
    cell_types: CellTypes = None,
    method: Annotated[
        str | None, option("NAME", "The selector that chooses a fixed panel, or assay for windows.")
    ] = None,
    settings: options.Settings = None,
    top_k: Annotated[
        int | None, option("N", "The size of a fixed panel. By default the model chooses its size.")
    ] = None,
    sites: Annotated[str | None, option("LIST", "A fixed panel: a file of ids, or pan_cancer_cpgs.")] = None,
    promoters: Annotated[bool, typer.Option("--promoters", help="Work on promoter averages.")] = False,
    features: Annotated[str, option("A,B", "Columns, such as age, that the classifier also reads.")] = "",
    classifier: Annotated[
        str | None, option("NAME", f"For a fixed panel, one of {', '.join(CLASSIFIERS)}. By default mlp.")
    ] = None,
    classifier_settings: Annotated[
        list[str] | None,
        option("NAME=VALUE", "An option of the classifier, such as n_networks=1000.", "--classifier-set"),
    ] = None,
    specificity: Annotated[float | None, option("SHARE", "Set the threshold for this specificity.")] = None,
    max_missing: Annotated[
        float | None,
        option("SHARE", "A sample that lacks more markers gets no call. For a fixed panel, 0.2."),
    ] = None,
    background: options.Background = None,
    tissue: Tissue = None,
    hold_out: Annotated[str, option("NAME", "folds, or tissue to leave out one at a time.")] = "folds",
    folds: Annotated[int, option("N", "The folds of cross-validation.")] = 5,
    seed: options.Seed = 0,
) -> None:
    """Train a model of classes, a number or survival, and write model.npz with its held-out figures."""
    with output.reserved(
        TRAINING_FILES, cohort.inputs(sites=sites, cell_types=cell_types, background=background)
    ) as destination:
        selector: Any = None
        if method or settings:
            selector = {"method": method or DEFAULT_METHOD, **options.keywords(settings)}
            if selector["method"].lower() != "assay":
                selector = mb.select.make_selector(selector.pop("method"), seed=seed, **selector)
        estimator = None
        if classifier or classifier_settings:
            own = options.keywords(classifier_settings)
            estimator = mb.classify.make_classifier(classifier or "mlp", seed=seed, **own)
        if promoters:
            _require_gene_starts(cohort)
        adata = prepared(cohort.read(), clean=clean, cell_types=cell_types)
        adata = mb.pp.promoters(adata, clean=clean) if promoters else adata
        with status("Training"):
            model = mb.tl.train(
                adata,
                case=case,
                control=control,
                classes=options.names(classes) if classes and classes.lower() != "all" else classes,
                target=target,
                survival=_survival(survival),
                condition=condition,
                subject=options.column_or_none(subject),
                covariates=with_cell_types(options.names(covariates), cell_types),
                clean=clean,
                join_replicates=join_replicates,
                method=selector,
                background=options.read_plain(background),
                top_k=top_k,
                sites=sites,
                features=options.names(features),
                classifier=estimator,
                specificity=specificity,
                max_missing=max_missing,
                tissue=tissue,
                hold_out=hold_out,
                folds=folds,
                seed=seed,
            )
        with status("Writing the report"):
            report = mb.report.write_training(adata, model, **destination)
    typer.echo(f"{model!r}\nModel: {output.out / 'model.npz'}\nReport: {report.absolute()}")


def _survival(text: str | None) -> list[Any] | None:
    return [_several(entry) for entry in options.names(text)] if text else None


def _require_gene_starts(cohort: options.Cohort) -> None:
    """Before the reading, which may take long."""
    from methbridge.illumina.platforms import names_an_array

    first, sources = cohort.data[0], cohort.annotation or []
    is_stored = first.suffix.lower() in (".h5ad", ".zarr", ".rds")
    if not (cohort.genes or is_stored) and (sources or first.is_dir()) and all(map(names_an_array, sources)):
        raise mb.InputError(
            "--promoters needs to know where genes start, which the downloaded manifests do not say. Pass "
            "--genes with a GTF or BED file on the cohort's build, or Illumina's manifest as --annotation."
        )


@grouped
def predict(
    cohort: options.Cohort,
    model: Annotated[
        Path, option("FILE", "A saved model, the folder that train wrote, or a table of weights.", "--model")
    ],
    output: options.Output,
    condition: Annotated[
        str | None, option("COL", "The sheet's column of true labels or numbers, to judge the model by.")
    ] = None,
    survival: Annotated[
        str | None, option("TIME,STATUS", "The sheet's times and events, to judge a risk score by.")
    ] = None,
    tissue: Tissue = None,
    max_missing: Annotated[
        float | None,
        option("SHARE", "The largest share of markers that may be missing. By default the model's."),
    ] = None,
    call_unlike: Annotated[
        bool, typer.Option("--call-unlike", help="Also call samples that are unlike the training samples.")
    ] = False,
    clean: Clean = True,
) -> None:
    """Apply a saved model to a cohort, and write predictions.csv. For research only."""
    with output.reserved(PREDICTION_FILES, cohort.inputs(model=model)) as destination:
        import pandas as pd

        from methbridge.report.prediction_summary import prediction_summary
        from methbridge.study.columns import require_column
        from methbridge.study.survival import survival_outcome

        loaded, adata = mb.tl.load_model(model), cohort.read()
        truth, by = (
            None if name is None else adata.obs[require_column(adata.obs, name, role)]
            for role, name in (("condition", condition), ("tissue", tissue))
        )
        if times := _survival(survival):
            if loaded.outcome.kind != "survival":
                raise mb.InputError("--survival is for a model of survival. Judge this one with --condition.")
            truth = survival_outcome(adata.obs, times)
        elif condition and loaded.outcome.kind == "survival":
            raise mb.InputError("Judge a model of survival with --survival, in place of --condition.")
        predictions = mb.tl.predict(
            adata, model=loaded, max_missing=max_missing, call_unlike=call_unlike, clean=clean
        )
        report = mb.report.write_predictions(adata, loaded, predictions, truth=truth, by=by, **destination)
    path = report.with_name("evaluation.csv")
    figures = pd.read_csv(path, index_col=0) if path.exists() else None
    typer.echo(
        f"{prediction_summary(loaded, predictions, figures)} {loaded.decision_rule}\n"
        f"For research only; this is no diagnostic device.\nReport: {report.absolute()}"
    )
