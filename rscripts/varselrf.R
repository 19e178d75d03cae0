# varSelRF. `x` is samples by sites.

eliminate <- function(x, is_case, extra = list()) {
  need("varSelRF")
  # It joins names with " + " and splits them again, so it gets plain ones.
  colnames(x) <- paste0("v", seq_len(ncol(x)))
  result <- invoke_with(varSelRF::varSelRF, list(x, factor(as.integer(is_case))), extra)
  history <- result$selec.history
  list(sites = data.frame(importance = as.vector(result$initialImportances),
                          selected = colnames(x) %in% result$selected.vars),
       oob_error = history$OOB[match(result$best.model.nvars, history$Number.Variables)])
}
