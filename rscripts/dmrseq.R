# dmrseq on read counts, sites by samples in genomic order. `covariates` is samples by columns, with no intercept.

find_regions <- function(methylated, coverage, chrom, pos, tested, covariates, extra = list()) {
  attach_depends("dmrseq")
  counts <- scripts$bsseq$read_counts(methylated, coverage, chrom, pos)
  sheet <- data.frame(tested, unname(covariates), row.names = colnames(counts))
  SummarizedExperiment::colData(counts) <- S4Vectors::DataFrame(sheet)
  model <- list(counts, testCovariate = "tested", adjustCovariate = if (ncol(sheet) > 1) names(sheet)[-1])
  found <- invoke_with(dmrseq::dmrseq, model, extra, list(verbose = FALSE, BPPARAM = BiocParallel::SerialParam()))
  columns <- c("seqnames", "start", "end", "L", "area", "beta", "stat", "pval", "qval")
  regions <- if (is.null(found)) rep(list(numeric()), length(columns)) else BiocGenerics::as.data.frame(found)[columns]
  data.frame(stats::setNames(regions, c("chr", columns[-1])))
}
