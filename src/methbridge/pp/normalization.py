"""The normalisations by name."""

from dataclasses import dataclass

from methbridge._runtime.registry import Method, Registry


@dataclass(frozen=True, kw_only=True)
class Normalizer(Method):
    """Its estimator takes the cohort, this record, a seed and options, and returns `X` and any new layers.

    Attributes
    ----------
    effect
        What the cohort's state calls it, which a native method shares with its versions in R. None for raw.
    needs_intensities
        Whether it starts from the raw intensities, and so undoes what was done to `X`.
    cohort_wide
        Whether a sample's result depends on the other samples.
    """

    effect: str | None
    needs_intensities: bool
    cohort_wide: bool = False


NORMALIZERS: Registry[Normalizer] = Registry(
    "method",
    "methbridge.pp._normalizers",
    {
        "raw": ".native:RAW_BETAS",
        "noob": ".native:NOOB",
        "r.raw": ".minfi:R_RAW",
        "r.noob": ".minfi:R_NOOB",
        "r.illumina": ".minfi:R_ILLUMINA",
        "r.swan": ".minfi:R_SWAN",
        "r.quantile": ".minfi:R_QUANTILE",
        "r.funnorm": ".minfi:R_FUNNORM",
        "bmiq": ".probe_type:NATIVE_BMIQ",
        "r.bmiq": ".probe_type:R_BMIQ",
        "r.champ_bmiq": ".probe_type:R_CHAMP_BMIQ",
        "r.pbc": ".probe_type:R_PBC",
    },
)
