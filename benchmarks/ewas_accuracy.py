"""The error rates of `ewas` on real cohorts with shuffled traits."""

import numpy as np
from harness import DATA, Table, publish

import methbridge as mb

COHORTS = (
    "alzheimer_gse59685_chr22",
    "liver_hcv_450k",
    "tcga_luad_450k",
    "arthritis_gse42861",
    "tcga_coad_450k",
    "arthritis_gse42861_658",
)
SHUFFLES, SITES = 10, 2000
RUNS = {
    "`moderated_t`": ({}, "p_value"),
    "`moderated_t` with surrogates": ({"surrogates": "auto"}, "p_value"),
    "`robust`": ({"method": "robust"}, "p_value"),
    "`robust`, by `p_wald`": ({"method": "robust"}, "p_wald"),
    "`diffvar`": ({"method": "diffvar"}, "p_value"),
    "`cox`": ({"survival": ("time", "trait")}, "p_value"),
    "`cox`, by `p_wald`": ({"survival": ("time", "trait")}, "p_wald"),
}


def shuffled() -> Table:
    yield "Method", "Trait", "p < 0.05", "p < 0.001", "Studies with a find"
    rng, found = np.random.default_rng(100), {}
    for name in COHORTS:
        adata = mb.read(DATA / f"cohorts/{name}/betas.tsv.gz", samples=DATA / f"cohorts/{name}/samples.csv")[
            :, :SITES
        ].copy()
        mb.pp.clean(adata)
        subjects = adata.obs["subject"].factorize()[0]
        for trait, share in (
            ("a number", None),
            ("a skewed number", None),
            ("two halves", 0.5),
            ("a fifth against the rest", 0.2),
        ) * SHUFFLES:
            ranks = rng.permutation(subjects.max() + 1)
            values = rng.normal(size=len(ranks)) if share is None else ranks < max(share * len(ranks), 5)
            values = np.exp(values) if trait == "a skewed number" else values
            adata.obs["trait"], adata.obs["time"] = (
                values[subjects],
                rng.integers(1, 60, len(ranks))[subjects],
            )
            tables = {}
            for title, (options, column) in RUNS.items():
                is_survival = "survival" in options
                if is_survival and share is None:
                    continue
                if (key := repr(options)) not in tables:
                    try:
                        tables[key] = mb.tl.ewas(
                            adata, "~ 1" if is_survival else "~ trait", **options, join_replicates=False
                        )
                    except mb.InputError as error:  # Without its normal tissues, it may have too few events.
                        print(f"{name}, {title}: {error}")
                        continue
                p_values = np.sort(tables[key][column].dropna())
                is_found = (p_values <= 0.05 * np.arange(1, len(p_values) + 1) / len(p_values)).any()
                told = f"events in {'half' if share == 0.5 else 'a fifth'}" if is_survival else trait
                found.setdefault((title, told), []).append(
                    [np.mean(p_values < 0.05), np.mean(p_values < 0.001), is_found]
                )
    for (title, trait), figures in sorted(found.items(), key=lambda each: list(RUNS).index(each[0][0])):
        at_05, at_001, finds = np.mean(figures, axis=0)
        yield title, trait, f"{at_05:.3f}", f"{at_001:.4f}", f"{finds:.0%}"


if __name__ == "__main__":
    publish({"shuffled": shuffled})
