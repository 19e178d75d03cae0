# sva.

# ComBat on the logits of betas, sites by samples. The effects in `protected` are left in place.

combat <- function(beta, batch, protected, extra = list()) {
  need("sva")
  model <- if (ncol(protected) > 0) cbind(1, protected)
  stats::plogis(invoke_with(sva::ComBat, list(stats::qlogis(beta), as.character(batch), model), extra))
}

# `values` is sites by samples. `null` has the intercept and the covariates, and `tested` what must not be absorbed.
surrogates <- function(values, null, tested, n = NULL, extra = list()) {
  need("sva")
  found <- invoke_with(sva::sva, list(values, cbind(null, tested), null, n.sv = n), extra)
  list(variables = matrix(found$sv, ncol(values), found$n.sv))
}
