# bumphunter. `values` is sites by samples in genomic order, and the last column of `design` is the tested one.

find_bumps <- function(values, design, chrom, pos, cutoff, n_resamples, extra = list()) {
  attach_depends("bumphunter")
  # Permuting the tested column would break its ties to the covariates.
  defaults <- list(coef = ncol(design), cutoff = cutoff, pickCutoff = is.null(cutoff), B = n_resamples, verbose = FALSE,
                   nullMethod = if (ncol(design) > 2) "bootstrap" else "permutation")
  check_arguments(extra, bumphunter::bumphunterEngine, bumphunter::locfitByCluster)
  defaults[names(extra)] <- extra
  found <- invoke(bumphunter::bumphunterEngine, c(list(values, design, chrom, pos), defaults))
  columns <- c("chr", "start", "end", "value", "area", "L", "clusterL", "p.value", "fwer", "p.valueArea", "fwerArea")
  regions <- if (is.data.frame(found$table)) found$table[columns] else stats::setNames(rep(list(numeric()), length(columns)), columns)
  list(regions = data.frame(regions, row.names = NULL), sites = data.frame(chrom, pos, effect = as.vector(found$coef)))
}
