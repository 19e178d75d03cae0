"""One matrix from several files, each with some of its samples or some of its sites."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from methbridge._runtime.errors import InputError
from methbridge.cohort.contract import metadata, new_cohort
from methbridge.cohort.genome import agreed
from methbridge.cohort.state import merged_state, set_state, state_of
from methbridge.io._samples.cells import typed_columns
from methbridge.io._spool import Spool
from methbridge.matrix.assembly import Arrays, assemble
from methbridge.matrix.blocks import BLOCK_CELLS, MatrixView, spans
from methbridge.matrix.disk import stays_on_disk
from methbridge.matrix.layers import layers_of


class _Piece(NamedTuple):
    """A file's values of a sample, as numbers in the spool. Without `places` they are the first sites'."""

    file: str
    arrays: dict[str, int]
    places: int | None


def join_parts(parts: Iterable[tuple[str, AnnData]], on_disk: bool | None) -> AnnData:
    """Join files' cohorts by sample and by site. A value that none has is missing, and none may be twice."""
    var, spool, builds = pd.DataFrame(), Spool(on_disk), dict[str, str]()
    pieces, sheets, states = defaultdict[str, list[_Piece]](list), list[pd.DataFrame](), []
    for file, part in parts:
        builds.setdefault(metadata(part)["genome"], file)
        places = None
        if not sheets:
            var = part.var
        elif not part.var_names.equals(var.index):
            var = pd.concat([var, part.var[~part.var_names.isin(var.index)]])
            places = spool.append(var.index.get_indexer(part.var_names).astype(np.int32))
        sheets.append(part.obs)
        states.append(state_of(part))
        views = {"X": MatrixView.of(part), **{name: MatrixView.of(part, name) for name in layers_of(part)}}
        for rows in spans(part.n_obs, max(8 * BLOCK_CELLS // part.n_vars, 1)):
            blocks = {name: view.read_samples(rows) for name, view in views.items()}
            for row, sample in enumerate(part.obs_names[rows]):
                arrays = {name: spool.append(block[row]) for name, block in blocks.items()}
                pieces[sample].append(_Piece(file, arrays, places))
    samples, shape = list(pieces), (len(pieces), len(var))
    names = sorted({name for each in pieces.values() for piece in each for name in piece.arrays})

    def placed(span: slice) -> Arrays:
        arrays = {name: np.full((len(samples[span]), shape[1]), np.nan, np.float32) for name in names}
        for row, sample in enumerate(samples[span]):
            is_filled = np.zeros(shape[1], bool)
            for piece in pieces[sample]:
                values = {name: spool[number] for name, number in piece.arrays.items()}
                at = slice(len(values["X"])) if piece.places is None else spool[piece.places]
                if is_filled[at].any():
                    site = var.index[at][is_filled[at].argmax()]
                    raise InputError(f"{piece.file} and an earlier file both have {sample!r} at {site!r}.")
                is_filled[at] = True
                for name in values:
                    arrays[name][row, at] = values[name]
        return arrays

    arrays = assemble(placed, shape, names, by="samples", on_disk=stays_on_disk(shape, on_disk))
    obs = pd.concat(sheets)
    adata = new_cohort(arrays.pop("X"), typed_columns(obs[~obs.index.duplicated()]), var)
    adata.layers.update(arrays)
    metadata(adata)["genome"] = agreed("genome build", {name: build for build, name in builds.items()})
    set_state(adata, merged_state(states))
    return adata
