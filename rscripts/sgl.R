# SGL at one lambda. `x` is samples by sites. The coefficients refer to columns of unit length.

fit <- function(x, y, groups, lambda, extra = list()) {
  need("SGL")
  model <- invoke_with(SGL::SGL, list(list(x = x, y = y), groups), extra, list(lambdas = lambda, nlam = 1))
  beta <- as.matrix(model$beta)
  coefficients <- beta[, ncol(beta)]
  columns <- scale(x, model$X.transform$X.means, rep_len(model$X.transform$X.scale, ncol(x)))
  link <- drop(columns %*% coefficients) + utils::tail(model$intercept, 1)
  list(coefficients = coefficients, residuals = y - if (model$type == "logit") stats::plogis(link) else link)
}
