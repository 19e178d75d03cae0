"""The model's numbers that the data do not give, with their origins. The manual has the equations."""

from typing import NamedTuple


class Priors(NamedTuple):
    """A number that is called tuned was chosen on the development cohorts of the benchmarks."""

    # The inflation that the hidden factors leave, and the factor by which it raises the variances. What their
    # estimate has missed gives up to 1.2, and more is a real difference at many sites.
    genomic_control: tuple[tuple[float, ...], ...] = ((1.0, 1.2, 1.6), (1.0, 1.2, 1.0))
    # The likelihood ratio that the pairs must give before a difference counts as confounded. It is high
    # because the windows are chosen for their difference between subjects.
    confounding_ratio: float = 20.0

    # The least z-score of a region. Below it, a whole array has thousands by chance.
    least_region_z: float = 3.0
    # Short windows are the most numerous, and give most false peaks. So a peak's z-score gains this power of
    # its length, up to the favoured one. Tuned on read counts.
    length_power: float = 0.08
    favoured_length: int = 15
    # Regions of one sign form a block across a gap that is at most this share of the stretch on either side,
    # and at most so many times `max_gap`. In IMR90 cells, this leaves the known blocks of megabases.
    block_gap_share: float = 0.5
    longest_block_gap: float = 20.0
    # No region's rate is less than this many times the study's smallest. Without it, the sites' tests and the
    # regions' would each find something in 5% of the studies that have nothing to find.
    first_find_margin: float = 5.0
    # A window's z-score gains this power of the ratio of its pooled variance to that of its quieter group.
    # Tuned: twice as much finds more regions that few cases carry, and fewer that all carry.
    subgroup_power: float = 0.25
    # The gain sets in between these degrees of freedom. With 20 samples it would cost a tenth of the regions.
    subgroup_df: tuple[float, float] = (16.0, 30.0)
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
