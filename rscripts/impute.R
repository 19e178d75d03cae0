# impute.knn on a matrix of sites by samples.

knn <- function(beta, extra = list()) {
  need("impute")
  beta[] <- invoke_with(impute::impute.knn, list(beta), extra)$data
  beta
}
