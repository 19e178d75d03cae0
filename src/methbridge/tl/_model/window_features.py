"""`train(method="assay")`: a model whose inputs are windows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.arrays import Index
from methbridge.classify.target import Target
from methbridge.cohort.genome import UNKNOWN
from methbridge.study.study import Study
from methbridge.tl._assay.search import ASSAY, AssayOptions, WindowSearch, measured_study
from methbridge.tl._assay.windows import WindowReader, Windows
from methbridge.tl._panel import Panel, Reads

# Weak windows would add only noise, which a classifier magnifies when it standardises its inputs.
_DEFAULT_WINDOWS, _LEAST_SHARE_OF_BEST = 10, 0.25


@dataclass(kw_only=True, eq=False)
class WindowPanel(Panel):
    """`windows` has for each marker its `chrom`, `sites` and `positions`."""

    windows: dict[str, dict[str, Any]] = field(default_factory=dict)

    def prepared(self, adata: AnnData) -> AnnData:
        # Whether the build matters depends on how the windows are found, which `reads` decides.
        return Panel.prepared(replace(self, genome=UNKNOWN), adata)

    def located(self) -> Windows:
        return Windows.from_records({name: self.windows[name] for name in self.markers}, self.genome)

    def reads(self, adata: AnnData) -> Reads:
        return _window_reads(WindowReader(adata), self.located())


def assay_options(method: Any) -> dict[str, Any] | None:
    """The options in `train`'s `method`, or None if that is not the assay."""
    given = dict(method) if isinstance(method, Mapping) else {"method": method}
    name = given.pop("method", None)
    return given if isinstance(name, str) and name.lower() == ASSAY else None


@dataclass(frozen=True, eq=False)
class WindowSource:
    """Gives each fold the windows that its own training samples choose."""

    search: WindowSearch
    study: Study
    reader: WindowReader

    @classmethod
    def of(
        cls, adata: AnnData, study: Study, options: Mapping[str, Any], background: AnnData | None, clean: bool
    ) -> Self:
        study = measured_study(adata, study)
        search = WindowSearch.of(adata, study, AssayOptions.checked(**options), background, clean=clean)
        return cls(search, study, WindowReader(adata, study.rows))

    def choose(self, rows: Index, size: int | None, target: Target) -> tuple[Panel, Reads, Target]:
        """The panel's members come first, since they catch different cases, and then the best of the rest."""
        ranked = self.search.rank(self.study.take_rows(rows))
        scores = ranked.figures["score"].to_numpy()
        others = np.flatnonzero(scores >= (0 if size else _LEAST_SHARE_OF_BEST * scores[0]))
        windows = ranked.windows.take(pd.unique(np.append(ranked.panel, others))[: size or _DEFAULT_WINDOWS])
        records = windows.records()
        panel = WindowPanel(markers=list(records), means=[], windows=records)
        return panel, _window_reads(self.reader, windows), target


def _window_reads(reader: WindowReader, windows: Windows) -> Reads:
    betas = reader.betas(windows).astype(np.float64)
    if reader.coverage is None:
        return Reads(betas)
    members = reader.members(windows)
    columns = np.unique(members.indices)
    return Reads(betas, np.nan_to_num(reader.coverage.take_sites(columns)) @ members[:, columns].T)
