# limma. `values` is sites by samples, and the rows of `contrasts` weight the last columns of `design`.

consensus_correlation <- function(values, design, subjects) {
  need("limma", "statmod")
  correlation <- limma::duplicateCorrelation(values, design, block = subjects)$consensus.correlation
  if (is.finite(correlation)) correlation else 0
}

tested_part <- function(fit, contrasts) {
  tested <- ncol(fit) - nrow(contrasts) + seq_len(nrow(contrasts))
  if (length(contrasts) == 1) fit[, tested] else limma::contrasts.fit(fit[, tested], contrasts)
}

# lmFit treats each site alone, so Python sends the matrix a block at a time.
fit_sites <- function(values, contrasts, design, subjects = NULL, correlation = NULL, weights = NULL,
                      extra = list()) {
  need("limma")
  check_arguments(extra, limma::lmFit, limma::eBayes)
  fit <- invoke(limma::lmFit, c(list(values, design, block = subjects, correlation = correlation, weights = weights),
                                arguments_for(limma::lmFit, extra)))
  fit <- tested_part(fit, contrasts)
  unname(cbind(fit$coefficients, fit$stdev.unscaled, fit$sigma, fit$df.residual, fit$Amean))
}

# Returns each contrast's standard error, then F and its two degrees of freedom. The rest is for an export.
moderate <- function(fits, contrasts, design, subjects = NULL, correlation = NULL, extra = list()) {
  need("limma")
  k <- ncol(contrasts)
  fit <- list(coefficients = fits[, 1:k, drop = FALSE], stdev.unscaled = fits[, k + 1:k, drop = FALSE],
              sigma = fits[, 2 * k + 1], df.residual = fits[, 2 * k + 2], Amean = fits[, 2 * k + 3])
  fit <- invoke(limma::eBayes, c(list(fit), arguments_for(limma::eBayes, extra)))
  # The coefficients' covariance follows from the design alone.
  tested <- seq_len(nrow(contrasts))
  any_site <- limma::lmFit(t(seq_len(nrow(design))), design, block = subjects, correlation = correlation)
  correlations <- cov2cor(tested_part(any_site, contrasts)$cov.coefficients[tested, tested, drop = FALSE])
  f <- limma::classifyTestsF(fit$t[, tested, drop = FALSE], correlations, fstat.only = TRUE)
  data.frame(se = fit$stdev.unscaled * sqrt(fit$s2.post), F = c(f), df1 = attr(f, "df1"), df2 = fit$df.total,
             effect = fit$coefficients, t = fit$t, p_value = fit$p.value)
}
