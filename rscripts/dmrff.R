# dmrff. `values` is sites by samples, and `sites` has chrom, pos, estimate, se and p_value.

find_regions <- function(values, sites, extra = list()) {
  need("dmrff")
  # It would fork the worker.
  settings <- options(mc.cores = 1)
  on.exit(options(settings))
  found <- invoke_with(dmrff::dmrff, list(sites$estimate, sites$se, sites$p_value, values, sites$chrom, sites$pos), extra,
                       list(verbose = FALSE))
  columns <- c("chr", "start", "end", "n", "estimate", "se", "z", "p.value", "p.adjust")
  if (is.null(found)) found <- data.frame(stats::setNames(rep(list(numeric()), length(columns)), columns))
  data.frame(found[order(-abs(found$z)), columns], row.names = NULL)
}
