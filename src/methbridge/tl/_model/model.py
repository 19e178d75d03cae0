"""A trained model and its file."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from methbridge._runtime.arrays import Array
from methbridge._runtime.errors import InputError, count, warn
from methbridge._runtime.output import plain_json
from methbridge._runtime.result_files import MODEL_FILE
from methbridge._runtime.results import written_files
from methbridge.classify import CLASSIFIERS, make_classifier
from methbridge.classify.blend import BLEND, Blend
from methbridge.classify.learner import Learner
from methbridge.cohort.record import Record
from methbridge.io.files import reading, suffix
from methbridge.io.weights import read_weights
from methbridge.tl._model.limits import Likeness, Limits
from methbridge.tl._model.reference import Reference
from methbridge.tl._model.window_features import WindowPanel
from methbridge.tl._outcomes.kinds import KINDS
from methbridge.tl._outcomes.number import ErrorMargin, Number
from methbridge.tl._outcomes.outcome import Outcome, with_interval
from methbridge.tl._panel import Panel, Reads

# Format 3 adds panels of windows. Format 4 adds the kind of outcome, and the context, reference and limits.
FORMAT_VERSION = 4
MAX_MISSING = 0.2
_MAX_BYTES, _REFERENCE = 2**32, "reference/"
_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")


@dataclass(kw_only=True, eq=False, repr=False)
class Model:
    """What `mb.tl.train` returns. It is for research, and no diagnostic device.

    Attributes
    ----------
    outcome
        What the model predicts. `outcome.kind` is `"classes"`, `"number"` or `"survival"`.
    panel
        `panel.markers` lists the sites, promoters or windows that a prediction rests on.
    classifier
        The fitted estimator of `mb.classify`, or the blend of regressions.
    calibration
        What turns its scores into predictions. For two classes, `calibration.threshold` is the probability
        above which a sample is called a case.
    context, reference, limits
        Further sites, a summary of the training samples there and at the panel, and how far from those a
        sample may be. They stand in for missing markers, and tell when to make no call.
    evaluation
        The model's figures on held-out samples, overall and by tissue.
    run
        How the model was trained.
    panel_sizes
        If the model has chosen its own size, the held-out figures of each size that it has tried.
    held_out
        Each training sample's prediction by the model of a fold that had not seen it. This is not saved.
    differences
        Each marker's `direction` and `delta_beta` in the training samples. This is not saved.
    record
        The training study, as `attrs["methbridge"]` of a marker table describes it. This is not saved.

    Examples
    --------
    >>> adata = mb.datasets.confounded_cohort(n_pairs=20, n_unpaired=0, effect=2)
    >>> model = mb.tl.train(adata, case="case", control="control", method="ttest", classifier="logistic")
    >>> model.labels, len(model.panel.markers)
    (['control', 'case'], 25)
    """

    outcome: Outcome
    panel: Panel
    classifier: Learner
    calibration: Any
    context: Panel = field(default_factory=lambda: Panel(markers=[], means=[]))
    reference: Reference | None = None
    limits: Limits | None = None
    evaluation: pd.DataFrame
    run: dict[str, Any]
    panel_sizes: pd.DataFrame | None = None
    held_out: pd.DataFrame | None = None
    differences: pd.DataFrame | None = None
    record: Record | None = None

    def __repr__(self) -> str:
        lines = [
            f"{self.run['classifier']} on {count(len(self.panel.markers), 'marker')}; {self.run['design']}"
        ]
        if len(self.evaluation):
            shown = [
                name for name in self.outcome.titles if name in self.evaluation and name not in ("ppv", "npv")
            ]
            table = self.evaluation[["samples", *shown]].round(3)
            for rate in {"sensitivity", "specificity"} & set(shown):
                texts = (with_interval(row, rate, ".3f") for row in self.evaluation.to_dict("records"))
                table[rate] = [text.replace("95% interval ", "").replace("nan", "") for text in texts]
            lines += [table.to_string(index_names=False), self.verdict]
        lines.append(self.decision_rule)
        if self.labels and self.run["covariates"]:
            lines.append(f"These figures are the skill beyond {', '.join(self.run['covariates'])}.")
        if (alone := self.run["covariates_auroc"]) is not None:
            lines.append(f"The covariates and features alone reach an AUROC of {alone:.3f}.")
        return "\n".join(lines)

    @property
    def labels(self) -> list[str]:
        """The classes, if the model predicts any. Of two, the control comes first."""
        return self.outcome.labels

    @property
    def beats_chance(self) -> bool:
        """Whether the held-out figure's 95% interval lies above chance."""
        return self.evaluation.empty or self.outcome.beats_chance(self.evaluation.iloc[0])

    @property
    def verdict(self) -> str:
        """What the held-out figures say, in a sentence or two."""
        doubt = "" if self.beats_chance else "The model is not shown to do better than chance. "
        return f"{doubt}On held-out samples, {self.outcome.verdict(self.evaluation.iloc[0])}"

    @property
    def decision_rule(self) -> str:
        """What a prediction means, as a sentence."""
        return self.outcome.rule(self.calibration, self.run["specificity"])

    def cleans(self, clean: bool) -> bool:
        """A model from before the default cleaning goes on reading values as they are.

        :meta private:
        """
        return clean and "cleaning" in self.run

    def probabilities(self, inputs: Array) -> Array:
        """Samples by classes, from samples by `panel.input_names`. For a cohort, use `mb.tl.predict`.

        :meta private:
        """
        return self.calibration.outputs(self.classifier.scores(inputs))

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
        name = CLASSIFIERS.name_of(type(self.classifier)) or BLEND
        record = {
            "format_version": FORMAT_VERSION,
            "outcome": {"kind": self.outcome.kind, **asdict(self.outcome)},
            "panel": vars(self.panel),
            "context": vars(self.context),
            "classifier": {"name": name, "options": self.classifier.get_params()},
            "calibration": asdict(self.calibration),
            "limits": self.limits and asdict(self.limits),
            "evaluation": self.evaluation.to_dict("tight"),
            "panel_sizes": None if self.panel_sizes is None else self.panel_sizes.to_dict("tight"),
            "run": self.run,
        }
        contents: dict[str, Any] = {
            "record": np.frombuffer(json.dumps(record, default=plain_json).encode(), np.uint8),
            **self.classifier.to_arrays(),
            **{
                _REFERENCE + key: values
                for key, values in (vars(self.reference) if self.reference else {}).items()
            },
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
        A file that `Model.save` wrote, or the folder that `methbridge train` wrote. A text table or a
        workbook is read as a published table of sites and weights.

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
    if suffix(path) in _TABLES:
        return _published(path)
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
        model = _from_record(_migrated(record, path), arrays)
        _require_usable(model, arrays)
        return model
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
        raise InputError(
            f"{path} is no methbridge model, or is damaged ({type(error).__name__}: {error})."
        ) from None


def _from_record(record: dict[str, Any], arrays: dict[str, Any]) -> Model:
    outcome, limits = KINDS[record["outcome"].pop("kind")](**record["outcome"]), record["limits"]
    name, options = record["classifier"]["name"], record["classifier"]["options"]
    learner = Blend(**options) if name == BLEND else make_classifier(name, **options)
    reference = {
        key.removeprefix(_REFERENCE): each for key, each in arrays.items() if key.startswith(_REFERENCE)
    }
    if limits:
        limits["calibrations"] = [outcome.calibration_type(**each) for each in limits["calibrations"]]
        limits["likeness"] = Likeness(**limits["likeness"])
    return Model(
        outcome=outcome,
        panel=(WindowPanel if "windows" in record["panel"] else Panel)(**record["panel"]),
        classifier=learner.with_arrays(arrays),
        calibration=outcome.calibration_type(**record["calibration"]),
        context=Panel(**record["context"]),
        reference=limits and Reference(**reference),
        limits=limits and Limits(**limits),
        evaluation=pd.DataFrame.from_dict(record["evaluation"], "tight"),
        panel_sizes=record["panel_sizes"] and pd.DataFrame.from_dict(record["panel_sizes"], "tight"),
        run=record["run"],
    )


def _require_usable(model: Model, arrays: dict[str, np.ndarray]) -> None:
    """Raise ValueError unless the model's parts fit together. One prediction shows any that is missing."""
    if broken := [name for name, each in arrays.items() if each.dtype.kind == "f" and np.isnan(each).any()]:
        raise ValueError(f"its array {broken[0]!r} holds NaN")
    panel, n_markers = model.panel, len(model.panel.markers)
    if len(panel.means) != n_markers or not 0 <= getattr(model.calibration, "threshold", 0) <= 1:
        raise ValueError("its panel or its threshold is not whole")
    if isinstance(panel, WindowPanel) and not np.diff(panel.located().bounds).all():
        raise ValueError("one of its windows has no site")
    inputs = np.full((1, len(panel.input_names)), 0.5)
    with np.errstate(all="ignore"):
        outputs = model.probabilities(inputs)
        if model.reference and model.limits:
            examined = model.reference.examine(
                Reads(np.full((1, n_markers + len(model.context.markers)), 0.5))
            )
            inputs[:, :n_markers], scores = examined.betas, model.classifier.scores(inputs)
            model.reference.recognises(examined.fingerprints), model.limits.likeness.is_unlike(examined)
            outputs = model.limits.outputs(model.calibration, scores, examined.seen)
    if not np.isfinite(outputs[:, 0]).all():
        raise ValueError("it gives no prediction")
    model.outcome.columns(outputs, model.calibration)


def _migrated(record: dict[str, Any], path: Path) -> dict[str, Any]:
    """A model of an earlier format predicts what it always did."""
    if record["format_version"] == 1:
        record["run"] = {
            "max_missing": MAX_MISSING,
            "covariates_auroc": None,
            "replicates": [],
            **record["run"],
        }
        warn(
            f"{path.name} was saved by methbridge 0.1.0, whose threshold may not give the sensitivity and "
            "specificity that it reported. Train it again for figures that hold."
        )
    if record["format_version"] <= 3:
        outcome = {"kind": "classes", "name": record["run"]["condition"], "labels": record["labels"]}
        record |= {
            "outcome": outcome,
            "context": {"markers": [], "means": []},
            "limits": None,
            "panel_sizes": None,
        }
    return record


def _published(path: Path) -> Model:
    """Where the table gives no mean for a site, `predict` finds a stand-in."""
    weights, intercept = read_weights(path)
    run: dict[str, Any] = {
        "classifier": "a table of weights",
        "method": None,
        "design": f"read from {path.name}",
        "settings": {},
    }
    return Model(
        outcome=Number(f"{path.stem} score"),
        panel=Panel(markers=list(weights.index), means=weights["mean"].tolist()),
        classifier=Blend.of_weights(weights["weight"].to_numpy(), intercept),
        calibration=ErrorMargin(np.nan),
        evaluation=pd.DataFrame(),
        run=run
        | {"max_missing": MAX_MISSING, "cleaning": None, "specificity": None, "covariates_auroc": None},
    )
