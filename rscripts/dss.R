# DSS on read counts, sites by samples in genomic order. The last column of `design` is the tested one.

test_sites <- function(methylated, coverage, chrom, pos, design, two_groups, extra = list()) {
  attach_depends("DSS")
  fitter <- if (two_groups) DSS::DMLtest else DSS::DMLfit.multiFactor
  check_arguments(extra, fitter, DSS::callDMR)
  counts <- scripts$bsseq$read_counts(methylated, coverage, chrom, pos)
  is_case <- design[, ncol(design)] == 1
  if (two_groups) {
    tests <- invoke_with(fitter, list(counts, which(is_case), which(!is_case)), arguments_for(fitter, extra), list(ncores = 1))
  } else {
    columns <- data.frame(unname(design))
    fit <- invoke_with(fitter, list(counts, columns, ~ 0 + .), arguments_for(fitter, extra))
    tests <- DSS::DMLtest.multiFactor(fit, coef = ncol(design))
  }
  rows <- scripts$bsseq$rows_at(chrom, pos, tests$chr, tests$pos)
  list(sites = data.frame(chrom, pos, stat = tests$stat[rows], p_value = tests[[if (two_groups) "pval" else "pvals"]][rows],
                          q_value = tests[[if (two_groups) "fdr" else "fdrs"]][rows]),
       regions = call_regions(tests, arguments_for(DSS::callDMR, extra)))
}

# One chromosome at a time, since callDMR joins the last site of one to the first of the next if their positions are near.
call_regions <- function(tests, extra) {
  tests <- tests[!is.na(tests$stat), ]
  found <- lapply(split(tests, as.character(tests$chr)), function(sites) {
    # It warns where it finds none.
    suppressWarnings(invoke(DSS::callDMR, c(list(sites[order(sites$pos), ]), extra)))
  })
  regions <- do.call(rbind, unname(found))
  if (is.null(regions)) {
    return(data.frame(chr = character(), start = numeric(), end = numeric(), length = numeric(), nCG = numeric(), areaStat = numeric()))
  }
  data.frame(regions[order(-abs(regions$areaStat)), ], row.names = NULL)
}
