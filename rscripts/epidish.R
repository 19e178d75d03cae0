# EpiDISH. `beta` is one sample without missing values, and `reference` sites by cell types.

fractions <- function(beta, reference, extra = list()) {
  need("EpiDISH")
  ids <- seq_len(nrow(reference))
  invoke_with(EpiDISH::epidish, list(matrix(beta, dimnames = list(ids, "sample")), `rownames<-`(reference, ids)), extra,
              list(method = "RPC"))$estF[1, ]
}
