"""minfi's normalisations, through the R worker."""

from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from methbridge import r
from methbridge._runtime.errors import count, listing, warn
from methbridge._runtime.memory import require_memory
from methbridge.illumina.signals import Values, raw_probes
from methbridge.matrix.blocks import MatrixView
from methbridge.pp._normalizers.native import still_masked
from methbridge.pp.normalization import Normalizer
from methbridge.r.client import run_r


def _in_minfi(
    function: str, adata: AnnData, record: Normalizer, seed: int, options: dict[str, Any]
) -> dict[str, Values]:
    method = record.name
    is_snp = raw_probes(adata, method).is_snp
    require_memory(method, adata.shape, record.memory_copies)
    result = run_r("minfi/normalize", r.as_class(adata, "RGChannelSet"), function, options, seed=seed)
    if len(lost := adata.var_names[~is_snp].difference(result["X"].index)):
        warn(
            f"{method} leaves out {count(len(lost), 'site')} on no known chromosome, now missing: "
            f"{listing(lost)}."
        )
    arrays = {}
    before = {name: np.asarray(MatrixView.of(adata, name)) for name in ("meth", "unmeth")}
    before["X"] = np.asarray(MatrixView.of(adata, measured=True))
    for name, table in result.items():
        arrays[name] = table.reindex(adata.var_names).to_numpy(np.float32, copy=True).T
        # minfi leaves out the SNP probes, which the genotype check reads.
        arrays[name][:, is_snp] = before[name][:, is_snp]
    return arrays | {"X": still_masked(arrays["X"], before["X"], before["meth"] + before["unmeth"])}


def _record(
    function: str, effect: str | None, citation: str = "aryee2014", *, cohort_wide: bool = False
) -> Normalizer:
    return Normalizer(
        description=f"minfi's {function}",
        citation=citation,
        r_packages=("minfi",),
        memory_copies=24,
        estimator=partial(_in_minfi, function),
        effect=effect,
        needs_intensities=True,
        cohort_wide=cohort_wide,
    )


R_RAW = _record("preprocessRaw", None)
R_NOOB = _record("preprocessNoob", "noob", "triche2013")
R_ILLUMINA = _record("preprocessIllumina", "illumina", cohort_wide=True)
R_SWAN = _record("preprocessSWAN", "swan", "maksimovic2012", cohort_wide=True)
R_QUANTILE = _record("preprocessQuantile", "quantile", cohort_wide=True)
R_FUNNORM = _record("preprocessFunnorm", "funnorm", "fortin2014", cohort_wide=True)
