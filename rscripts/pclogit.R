# pclogit at the smallest lambda of its path. `x` is samples by sites, with each group's sites together.

fit <- function(x, y, group_sizes, extra = list()) {
  need("pclogit", "Matrix")
  model <- invoke_with(pclogit::pclogit, list(x, y), extra, list(group = group_sizes))
  last <- length(model$lambda)
  coefficients <- unname(as(model$beta, "matrix")[, last])
  link <- drop(x %*% coefficients) + if (is.null(model$b0)) 0 else model$b0[last]
  list(coefficients = coefficients, residuals = y - stats::plogis(link), lambda = model$lambda[last])
}
