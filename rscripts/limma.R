# limma. `values` is sites by samples, and the last column of `design` marks the cases.

consensus_correlation <- function(values, design, subjects) {
  need("limma", "statmod")
  correlation <- limma::duplicateCorrelation(values, design, block = subjects)$consensus.correlation
  if (is.finite(correlation)) correlation else 0
}

# lmFit treats each site alone, so Python sends the matrix a block at a time.
fit_sites <- function(values, design, subjects = NULL, correlation = NULL, weights = NULL, extra = list()) {
  need("limma")
  check_arguments(extra, limma::lmFit, limma::eBayes)
  fit <- invoke(limma::lmFit, c(list(values, design, block = subjects, correlation = correlation, weights = weights),
                                arguments_for(limma::lmFit, extra)))
  case <- ncol(design)
  cbind(fit$coefficients[, case], fit$stdev.unscaled[, case], fit$sigma, fit$df.residual, fit$Amean,
        deparse.level = 0)
}

moderate <- function(fits, extra = list()) {
  need("limma")
  fit <- list(coefficients = fits[, 1, drop = FALSE], stdev.unscaled = fits[, 2, drop = FALSE],
              sigma = fits[, 3], df.residual = fits[, 4], Amean = fits[, 5])
  fit <- invoke(limma::eBayes, c(list(fit), arguments_for(limma::eBayes, extra)))
  cbind(fit$t, fit$df.total, fit$p.value, deparse.level = 0)
}
