"""Gene models from GTF, GFF3 or BED, and the genes and promoters that sites lie in."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import polars as pl

from methbridge._runtime.errors import InputError
from methbridge.cohort.genome import UNKNOWN, genome_named
from methbridge.cohort.intervals import SiteOrder
from methbridge.io._sites.facts import DOWNSTREAM, UPSTREAM, chromosome_names
from methbridge.io._sites.regions import read_intervals
from methbridge.io._tables.dialect import read_head
from methbridge.io.files import open_text

_ATTRIBUTE = r'(?:^"?|;)\s*{}[ =]"*([^";]+)'
_GTF_ROW = re.compile(r"[^\t#]+\t[^\t]*\t[A-Za-z][^\t]*\t *\d+ *\t *\d+ *\t[^\t]*\t *[-+.?] *\t")
_REMARKS = ("#", "```", "track", "browser")
_NAMES = ("gene_name", "gene", "Name", "gene_id", "ID")


@dataclass(frozen=True, eq=False)
class GeneModels:
    """`genes` has `gene`, `chrom`, `start`, `end` (1-based, inclusive) and `strand` (1, -1 or 0)."""

    genes: pl.DataFrame
    genome: str
    source: str

    def assign(self, sites: pd.DataFrame) -> dict[str, pd.Categorical]:
        """`gene` names the genes whose body or promoter holds each site, and `promoter` only the latter."""
        order, is_minus = SiteOrder(sites), pl.col("strand") < 0
        start, end = pl.col("start"), pl.col("end")
        promoters = self.genes.filter(pl.col("strand") != 0).with_columns(
            start=pl.when(is_minus).then(end - DOWNSTREAM).otherwise(start - UPSTREAM),
            end=pl.when(is_minus).then(end + UPSTREAM).otherwise(start + DOWNSTREAM),
        )
        bodies = self.genes.with_columns(
            start=start - UPSTREAM * (pl.col("strand") > 0), end=end + UPSTREAM * is_minus
        )
        names = pl.col("gene").unique().sort().str.join(";")
        spans = {"gene": bodies, "promoter": promoters}
        return {name: order.labels(each, self.source, names) for name, each in spans.items()}


def read_genes(path: str | Path) -> GeneModels:
    """Read gene models, as `mb.read` does for `genes=`.

    Overlapping transcripts of a gene are joined. The promoter runs from 1,500 bases before the gene's
    outermost transcription start to 500 bases after it.

    Parameters
    ----------
    path
        A GTF or GFF3 file, or a BED file with the genes' names. It may be compressed.

    Returns
    -------
    GeneModels
        Its `genes` is a polars table with `gene`, `chrom`, `start`, `end` and `strand`, counted from 1, and
        its `genome` is the build that the file names. `assign(adata.var)` gives each site's `gene` and
        `promoter`.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("genes.bed").write_text("chr3\\t36993331\\t37050918\\tMLH1\\t0\\t+\\n")
    >>> mb.io.read_genes("genes.bed").genes.select("gene", "start").rows()
    [('MLH1', 36993332)]
    """
    path = Path(path).expanduser()
    head = read_head(path)
    if any(_GTF_ROW.match(line) for line in head.lines.values()):
        genes = _from_gtf(path)
    else:
        genes = read_intervals(path).rename({"name": "gene"})
    genes = genes.with_columns(pl.col("strand").replace_strict({"+": 1, "-": -1}, default=0))
    if genes.select("gene", "start", "end").null_count().sum_horizontal()[0]:
        raise InputError(
            f"{path} is truncated or holds no gene models: each row needs a gene's name, in BED's fourth "
            "column or in the ninth of GTF or GFF3."
        )
    # Genes of one name far apart, such as Y_RNA, stay apart. Transcripts that overlap become one gene.
    within = ("gene", "chrom", "strand")
    is_new = (pl.col("start") > pl.col("end").cum_max().shift().over(within)).fill_null(True)
    genes = genes.sort("start").with_columns(is_new=is_new)
    genes = genes.with_columns(copy=pl.col("is_new").cum_sum().over(within))
    genes = (
        genes.group_by(*within, "copy").agg(pl.col("start").min(), pl.col("end").max()).drop_nulls("chrom")
    )
    remarks = [line for line in head.lines.values() if line.startswith(_REMARKS)]
    genome = genome_named(" ".join(remarks[:20]))
    return GeneModels(genes, genome_named(path.name) if genome == UNKNOWN else genome, path.name)


def _field(number: int) -> pl.Expr:
    return pl.col("fields").list.get(number, null_on_oob=True)


def _number(number: int) -> pl.Expr:
    return _field(number).cast(pl.Int64, strict=False)


def _from_gtf(path: Path) -> pl.DataFrame:
    lines = list[str]()
    with open_text(path) as stream:
        for line in stream:
            # Exons are most of a GTF, and add nothing where it lists their transcripts.
            is_needless = lines and re.search(r"\t(CDS|\w*UTR|\w+_codon)\t", line[:80])
            if line.strip() and not line.startswith(_REMARKS) and not is_needless:
                lines.append(line.rstrip(" \n"))
    table = pl.DataFrame({"fields": pl.Series(lines).str.split("\t")})
    for kind in (r"gene$", r"^(transcript|mRNA)$"):
        if len(rows := table.filter(_field(2).str.contains(kind) | _field(8).is_null())):
            table = rows
            break
    name = pl.coalesce(_field(8).str.extract(_ATTRIBUTE.format(key)) for key in _NAMES)
    genes = table.select(
        gene=name,
        chrom=chromosome_names(_field(0)),
        start=_number(3),
        end=_number(4),
        strand=_field(6),
        id=_field(8).str.extract(_ATTRIBUTE.format("gene_id")),
    )
    # A file of exons alone gives a gene's extent only through all of them.
    within = ("id", "gene", "chrom", "strand")
    extent = {"start": pl.col("start").min(), "end": pl.col("end").max()}
    has_id = pl.col("id").is_not_null()
    return genes.with_columns(
        pl.when(has_id).then(bound.over(within)).otherwise(name) for name, bound in extent.items()
    ).drop("id")
