"""The model's numbers that the data do not give, with their origins. The manual has the equations."""

from typing import NamedTuple


class Priors(NamedTuple):
    """A number that is called tuned was chosen on the development cohorts of the benchmarks."""

    # A factor's strength must pass the Marchenko-Pastur edge this many times, as correlated neighbours alone
    # push noise past the edge itself.
    factor_edge: float = 1.4
    # Below this strength, a factor counts only if its difference between the groups has this z-score. Tuned.
    strong_factor_edge: float = 2.5
    uneven_factor_z: float = 1.5
    # Factors that explain more of the condition stay in. A batch that is split 70 to 30 explains 0.16, one
    # split 80 to 20 explains 0.36, and the factors of a lung carcinoma cohort explain 0.51.
    most_explained: float = 0.45
    # So do all factors if the inflation is above this once they are adjusted for. Tuned: tumour cohorts have
    # 2.3 to 6, and blood cohorts or random labels 1 to 1.5.
    most_inflation: float = 1.75
    # The likelihood ratio that the pairs must give before a difference counts as confounded. It is high
    # because the windows are chosen for their difference between subjects.
    confounding_ratio: float = 20.0

    # The least z-score of a region. Below it, a whole array has thousands by chance.
    least_region_z: float = 3.0
    # No region's rate is less than this many times the study's smallest. Without it, the sites' tests and the
    # regions' would each find something in 5% of the studies that have nothing to find.
    first_find_margin: float = 5.0
    # A window's z-score gains this power of the ratio of its pooled variance to that of its quieter group.
    # Tuned: twice as much finds more regions that few cases carry, and fewer that all carry.
    subgroup_power: float = 0.25
    # The ratio counts up to this, so that one outlier makes no region.
    most_variance_ratio: float = 3.0

    # The chance that a run starts at a site, the mean of its geometric length, and the standard deviation of
    # its effect as a site's z-score. Round guesses, near the runs of the CDReg paper's simulation.
    run_rate: float = 0.003
    run_length: float = 10.0
    run_effect: float = 2.0

    # A site's strength is (strength_floor + |t|) · |Δβ| ** delta_beta_power. Tuned on subsamples of real
    # cohorts, where a large Δβ holds up better than a small variance.
    strength_floor: float = 4.0
    delta_beta_power: float = 0.6
    # A weaker site may lie in a run even though both its neighbours look like noise.
    least_isolated_z: float = 2.5


PRIORS = Priors()
