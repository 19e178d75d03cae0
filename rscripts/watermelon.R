# wateRmelon's BMIQ, on one sample without missing values. `design` is 1 or 2 for each site.

bmiq <- function(beta, design, extra = list()) {
  need("wateRmelon", "RPMM")
  defaults <- list(nfit = min(50000, table(design)), plots = FALSE, pri = FALSE)
  invoke_with(wateRmelon::BMIQ, list(beta, design), extra, defaults)$nbeta
}
