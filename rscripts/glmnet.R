# glmnet. `x` is samples by sites, and the covariates are not penalised.

cross_validate <- function(x, y, covariates, subjects, family, alpha, s, nfolds, extra = list()) {
  need("glmnet")
  check_arguments(extra, glmnet::cv.glmnet, glmnet::glmnet)
  sites <- seq_len(ncol(x))
  if (ncol(covariates) > 0) x <- cbind(x, covariates)
  # cv.glmnet's own draw of folds, made over subjects so that none straddles two.
  folds <- sample(rep(seq_len(nfolds), length.out = max(subjects)))[subjects]
  settings <- list(family = family, alpha = alpha, foldid = folds,
                   penalty.factor = as.numeric(seq_len(ncol(x)) %in% sites))
  cv <- invoke(glmnet::cv.glmnet, c(list(x, y), utils::modifyList(settings, extra)))
  lambda <- if (is.numeric(s)) s else if (s == "smallest") min(cv$lambda) else cv[[s]]
  list(
    lambda = lambda,
    coefficients = as.numeric(stats::coef(cv, s = lambda))[1 + sites],
    residuals = y - as.numeric(stats::predict(cv, x, s = lambda, type = "response"))
  )
}
