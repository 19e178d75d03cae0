"""A trained model, its file, and its predictions."""

import json
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, listing, warn
from methbridge._runtime.output import plain_json
from methbridge._runtime.results import written_files
from methbridge.classify import CLASSIFIERS, Classifier, make_classifier
from methbridge.cohort.contract import FAILED, KEY, check_cohort
from methbridge.cohort.quality import failure_causes
from methbridge.cohort.record import Record
from methbridge.cohort.sites import marked
from methbridge.io.files import reading
from methbridge.pp.cleaning import for_prediction, warn_of_failures
from methbridge.tl._model.calibration import Calibration
from methbridge.tl._model.window_features import WindowPanel
from methbridge.tl._panel import Panel, lacks_too_many

# Format 3 adds panels of windows. A panel without `windows`, as in all earlier files, is one of sites.
FORMAT_VERSION = 3
MODEL_FILE = "model.npz"
MAX_MISSING = 0.2
_MAX_BYTES = 2**32


@dataclass(kw_only=True, eq=False, repr=False)
class Model:
    """What `mb.tl.train` returns. It is for research, and no diagnostic device.

    Attributes
    ----------
    labels
        The classes. Of two, the control comes first.
    panel
        `panel.markers` lists the sites, promoters or windows that the model reads.
    classifier
        The fitted estimator of `mb.classify`.
    calibration
        What turns the classifier's scores into probabilities. `calibration.threshold` is the probability
        above which a sample is called a case.
    evaluation
        The model's figures on held-out samples, overall and by tissue.
    run
        How the model was trained.
    held_out
        Each training sample's prediction by the model of a fold that had not seen it. This is not saved.
    record
        The training study, as `attrs["methbridge"]` of a marker table describes it. This is not saved.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> model.labels, len(model.panel.markers)
    (['control', 'case'], 25)
    """

    labels: list[str]
    panel: Panel
    classifier: Classifier
    calibration: Calibration
    evaluation: pd.DataFrame
    run: dict[str, Any]
    held_out: pd.DataFrame | None = None
    record: Record | None = None

    def __repr__(self) -> str:
        table = self.evaluation[["samples", "auroc", "accuracy", "sensitivity", "specificity", "mcc"]].round(
            3
        )
        for rate in ("sensitivity", "specificity"):
            if f"{rate}_low" in self.evaluation:
                figures = self.evaluation[[rate, f"{rate}_low", f"{rate}_high"]].dropna()
                table[rate] = pd.Series(
                    ["{:.3f} ({:.2f}-{:.2f})".format(*row) for row in figures.to_numpy()], figures.index
                )
        lines = [
            f"{self.run['classifier']} on {len(self.panel.markers):,} markers; {self.run['design']}",
            table.to_string(index_names=False),
        ]
        if len(self.labels) == 2:
            lines.append(self.decision_rule)
        if self.run["covariates"]:
            lines.append(f"These figures are the skill beyond {', '.join(self.run['covariates'])}.")
        if (alone := self.run["covariates_auroc"]) is not None:
            lines.append(f"The covariates and features alone reach an AUROC of {alone:.3f}.")
        return "\n".join(lines)

    @property
    def decision_rule(self) -> str:
        """How a probability becomes a call, as a sentence."""
        if len(self.labels) > 2:
            return "A sample is called as its most probable class."
        aim = f", set for a specificity of {100 * share:g}%" if (share := self.run["specificity"]) else ""
        return (
            f"A sample is called {self.labels[1]} if its probability of {self.labels[1]} is above the "
            f"threshold of {self.calibration.threshold:.4g}{aim}."
        )

    def cleans(self, clean: bool) -> bool:
        """A model from before the default cleaning goes on reading values as they are.

        :meta private:
        """
        return clean and "cleaning" in self.run

    def probabilities(self, inputs: Array) -> Array:
        """Samples by classes, from samples by `panel.input_names`. For a cohort, use `mb.tl.predict`.

        :meta private:
        """
        return self.calibration.probabilities(self.classifier.logits(inputs))

    def save(self, path: str | Path, *, force: bool = False) -> Path:
        """Write the model as a NumPy archive of plain arrays and one JSON text.

        Parameters
        ----------
        path
            The file to write, such as `model.npz`.
        force
            Replace the file if it exists.

        Returns
        -------
        The path of the file, which `mb.tl.load_model` opens.

        Examples
        --------
        >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
        >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="svm")
        >>> model.save("ttest_model.npz", force=True).name
        'ttest_model.npz'
        """
        path = Path(path).expanduser()
        description = {
            "name": CLASSIFIERS.name_of(type(self.classifier)),
            "options": self.classifier.get_params(),
        }
        record = {
            "format_version": FORMAT_VERSION,
            "labels": self.labels,
            "panel": asdict(self.panel),
            "classifier": description,
            "calibration": asdict(self.calibration),
            "evaluation": self.evaluation.to_dict("tight"),
            "run": self.run,
        }
        contents: dict[str, Any] = {
            "record": np.frombuffer(json.dumps(record, default=plain_json).encode(), np.uint8),
            **self.classifier.to_arrays(),
        }
        with (
            written_files(path.parent, [path.name], force=force) as stage,
            (stage / path.name).open("wb") as file,
        ):
            np.savez_compressed(file, **contents)
        return path


def load_model(path: str | Path) -> Model:
    """Open a model that this or any earlier release has saved. Nothing in the file is run.

    Parameters
    ----------
    path
        A file that `Model.save` wrote, or the folder that `methbridge train` wrote.

    Returns
    -------
    The model, without the held-out predictions of its training samples.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> mb.tl.load_model(model.save("model.npz", force=True)).labels
    ['control', 'case']
    """
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise InputError(f"{path} unpacks to over 4 GB, which is too large for a model.")
            arrays = dict(np.load(path, allow_pickle=False))
        record = json.loads(arrays.pop("record").tobytes())
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"The format version of {path} is {record['format_version']}; upgrade methbridge to open it."
            )
        if record["format_version"] == 1:
            _migrate_format_1(record, path)
        model = Model(
            labels=record["labels"],
            panel=(WindowPanel if "windows" in record["panel"] else Panel)(**record["panel"]),
            classifier=make_classifier(
                record["classifier"]["name"], **record["classifier"]["options"]
            ).with_arrays(arrays),
            calibration=Calibration(**record["calibration"]),
            evaluation=pd.DataFrame.from_dict(record["evaluation"], "tight"),
            run=record["run"],
        )
        _require_usable(model, arrays)
        return model
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
        raise InputError(
            f"{path} is no methbridge model, or is damaged ({type(error).__name__}: {error})."
        ) from None


def _require_usable(model: Model, arrays: dict[str, np.ndarray]) -> None:
    """Raise ValueError unless the model's parts fit together. One prediction shows any that is missing."""
    if broken := [name for name, each in arrays.items() if each.dtype.kind == "f" and np.isnan(each).any()]:
        raise ValueError(f"its array {broken[0]!r} holds NaN")
    panel, calibration = model.panel, model.calibration
    if len(panel.means) != len(panel.markers) or not 0 <= calibration.threshold <= 1:
        raise ValueError("its panel or its threshold is not whole")
    if isinstance(panel, WindowPanel) and not np.diff(panel.located().bounds).all():
        raise ValueError("one of its windows has no site")
    inputs = np.zeros((1, len(panel.input_names)))
    inputs[0, : len(panel.means)] = panel.means
    with np.errstate(all="ignore"):
        logits = model.classifier.logits(inputs)
        probabilities = calibration.probabilities(logits)
    if probabilities.shape != (1, len(model.labels)) or not np.isfinite([logits, probabilities]).all():
        raise ValueError("it gives no probability for each class")


def _migrate_format_1(record: dict[str, Any], path: Path) -> None:
    """Such a model predicts what it always did."""
    record["run"] = {"max_missing": MAX_MISSING, "covariates_auroc": None, "replicates": [], **record["run"]}
    warn(
        f"{path.name} was saved by methbridge 0.1.0, whose threshold may not give the sensitivity and "
        "specificity that it reported. Train it again for figures that hold."
    )


def prediction_table(
    labels: list[str], probabilities: Array, calls: np.ndarray, threshold: float | Array, samples: pd.Index
) -> pd.DataFrame:
    """A call of -1 is none. Of two classes the call follows from the threshold, which so stands beside it."""
    columns = {
        f"p_{label}": np.where(calls < 0, np.nan, column)
        for label, column in zip(labels, probabilities.T, strict=True)
    }
    if len(labels) == 2:
        columns["threshold"] = np.broadcast_to(threshold, len(calls))
    return pd.DataFrame(
        {"prediction": pd.Categorical.from_codes(calls, labels), **columns}, samples.rename("sample")
    )


def predict(
    adata: AnnData, *, model: Model | str | Path, max_missing: float | None = None, clean: bool = True
) -> pd.DataFrame:
    """Apply a model to a cohort of any platform. A sample's result does not depend on the others.

    Parameters
    ----------
    adata
        The new cohort. Its markers are found by id, and windows also by position.
    model
        What `mb.tl.train` returned, or the path of a saved model.
    max_missing
        The largest share of the markers that may be missing. A cohort that lacks more is refused, and a
        sample that lacks more gets no prediction. By default it is the share that the model was judged with.
    clean
        Mask undetected values, and give no prediction for a sample that fails the quality checks.

    Returns
    -------
    One row a sample: its `prediction`, a probability `p_<label>` for each class, and `missing_markers`. With
    two classes there is also the `threshold`. A sample is called a case if its probability of being one is
    above that, and a threshold that was set for a specificity can lie far from 0.5.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> list(mb.tl.predict(adata, model=model).columns)
    ['prediction', 'p_control', 'p_case', 'threshold', 'missing_markers']
    """
    check_cohort(adata)
    model = model if isinstance(model, Model) else load_model(model)
    max_missing = model.run["max_missing"] if max_missing is None else max_missing
    if clean and not model.cleans(clean):
        warn_of_failures(adata)
    adata = model.panel.prepared(for_prediction(adata, clean=model.cleans(clean)))
    betas = model.panel.betas(adata)
    missing = np.isnan(betas).sum(axis=1)
    unfit = lacks_too_many(missing, betas.shape[1], max_missing) | marked(adata.obs, FAILED)
    model.panel.require(betas, max_missing)
    probabilities = model.probabilities(model.panel.inputs(betas, adata.obs))
    if unfit.any():
        warn(
            f"No prediction for {listing(adata.obs_names[unfit])}: too many markers are missing, or "
            "normalising failed."
        )
    calls = np.where(unfit | failure_causes(adata.obs).notna(), -1, model.calibration.calls(probabilities))
    table = prediction_table(model.labels, probabilities, calls, model.calibration.threshold, adata.obs_names)
    table["missing_markers"] = missing
    table.attrs[KEY] = {"clean": model.cleans(clean)}
    return table
