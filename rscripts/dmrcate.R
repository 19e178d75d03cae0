# DMRcate 2 and 3, on coordinates that Python gives, so that nothing is downloaded.

# Site statistics from read counts, sites by samples. The last column of `design` is the tested one.
test_counts <- function(methylated, coverage, chrom, pos, design) {
  need("DMRcate", "bsseq", "edgeR")
  counts <- bsseq::orderBSseq(scripts$bsseq$read_counts(methylated, coverage, chrom, pos))
  model <- edgeR::modelMatrixMeth(design)
  # A sample without reads would count as half methylated. The model has two rows a sample.
  has_reads <- as.matrix(bsseq::getCoverage(counts)) > 0
  weights <- if (!all(has_reads)) 1 * has_reads[, rep(seq_len(ncol(counts)), each = 2), drop = FALSE]
  # lmFit warns that such a sample's own coefficient is missing.
  ranges <- suppressWarnings(DMRcate::sequencing.annotate(counts, model, coef = ncol(model), weights = weights))@ranges
  found <- ranges[scripts$bsseq$rows_at(chrom, pos, GenomicRanges::seqnames(ranges), GenomicRanges::start(ranges))]
  # Version 2 keeps no raw p-values, and does not use them.
  data.frame(stat = found$stat, diff = found$diff, ind.fdr = found$ind.fdr,
             rawpval = if (is.null(found$rawpval)) NA_real_ else found$rawpval)
}

# `sites` has chrom, pos, stat, diff, rawpval and ind.fdr.
find_regions <- function(sites, fdr, extra = list()) {
  need("DMRcate")
  check_arguments(extra, DMRcate::dmrcate)
  columns <- c("coord", "no.cpgs", "min_smoothed_fdr", "Stouffer", "HMFDR", "Fisher", "maxdiff", "meandiff")
  # The kernel fails on a chromosome with one site, which could hold no region anyway.
  sites <- sites[sites$chrom %in% sites$chrom[duplicated(sites$chrom)], ]
  ranges <- GenomicRanges::GRanges(
    sites$chrom, IRanges::IRanges(sites$pos, width = 1, names = seq_len(nrow(sites))), stat = sites$stat,
    rawpval = sites$rawpval, diff = sites$diff, ind.fdr = sites$ind.fdr, is.sig = sites$ind.fdr < fdr
  )
  annotated <- new(getClass("CpGannotated", where = asNamespace("DMRcate")), ranges = ranges)
  # It raises an error where there is no significant site, or only one.
  regions <- if (nrow(sites) > 0) tryCatch(invoke(DMRcate::dmrcate, c(list(annotated), extra)), error = function(condition) {
    if (!grepl("no\\s+significant\\s+CpGs|K >= 2", conditionMessage(condition))) stop(condition)
  })
  empty <- c(list(character(), integer()), rep(list(numeric()), 6))
  data.frame(stats::setNames(if (is.null(regions)) empty else lapply(columns, slot, object = regions), columns))
}
