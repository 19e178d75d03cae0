# sva's ComBat on the logits of betas, sites by samples. The effects in `protected` are left in place.

combat <- function(beta, batch, protected, extra = list()) {
  need("sva")
  model <- if (ncol(protected) > 0) cbind(1, protected)
  stats::plogis(invoke_with(sva::ComBat, list(stats::qlogis(beta), as.character(batch), model), extra))
}
