# missMethyl's DiffVar. `values` has M-values, sites by samples, and the last column of `design` is the tested one.
# Deviations are taken from the fit to the columns `means`.

test_variability <- function(values, design, means, extra = list()) {
  need("missMethyl", "limma")
  check_arguments(extra, missMethyl::varFit)
  # The variance ratio is NaN where a covariate makes a fitted variance negative. The test does not use it.
  fit <- suppressWarnings(
    if (anyNA(values)) fit_observed(values, design, means, extra)
    else invoke(missMethyl::varFit, c(list(values, design, means), extra))
  )
  tested <- ncol(design)
  data.frame(effect = fit$coefficients[, tested], t = fit$t[, tested], df = fit$df.total, p_value = fit$p.value[, tested],
             log_variance_ratio = fit$LogVarRatio[, tested], row.names = NULL)
}

# varFit's steps on each site's observed samples. varFit refuses missing values, and filling them in would
# lower the variance of the group that has more.
fit_observed <- function(values, design, means, extra) {
  deviations <- values * NA
  ratios <- matrix(NA_real_, nrow(values), ncol(design))
  patterns <- apply(is.na(values), 1, function(missing) paste(which(missing), collapse = " "))
  for (sites in split(seq_len(nrow(values)), patterns)) {
    seen <- !is.na(values[sites[1], ])
    model <- design[seen, means, drop = FALSE]
    if (qr(model)$rank < ncol(model) || max(stats::hat(model, intercept = FALSE)) > 1 - 1e-8) next
    residuals <- missMethyl::getLeveneResiduals(values[sites, seen, drop = FALSE], model, type = extra$type)
    deviations[sites, seen] <- residuals$data
    ratios[sites, means] <- residuals$LogVarRatio
  }
  fit <- limma::lmFit(deviations, design, weights = extra$weights)
  fit$Amean[is.na(fit$Amean)] <- mean(fit$Amean, na.rm = TRUE)
  fit <- limma::eBayes(fit, trend = !isFALSE(extra$trend), robust = !isFALSE(extra$robust))
  fit$LogVarRatio <- ratios
  fit
}
