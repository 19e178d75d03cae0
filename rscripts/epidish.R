# EpiDISH. `beta` is sites by samples, and `reference` sites by cell types.

fractions <- function(beta, reference, extra = list()) {
  need("EpiDISH")
  # Each sample is fitted alone, at the sites that it has, since only RPC takes missing values.
  estimates <- lapply(seq_len(ncol(beta)), function(sample) {
    seen <- !is.na(beta[, sample])
    invoke_with(EpiDISH::epidish, list(beta[seen, sample, drop = FALSE], reference[seen, ]), extra, list(method = "RPC"))$estF
  })
  do.call(rbind, estimates)
}

reference_names <- function() {
  need("EpiDISH")
  as.list(grep("^cent", utils::data(package = "EpiDISH")$results[, "Item"], value = TRUE))
}

reference <- function(name) {
  need("EpiDISH")
  get(utils::data(list = name, package = "EpiDISH", envir = environment()))
}
