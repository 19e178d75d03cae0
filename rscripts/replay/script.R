# Repeats an analysis that methbridge has run in R. Run it in this folder, with: Rscript script.R
#
# calls.csv lists the calls in order. Each is a function in R/, which shows how the R package was called.
# Its file in calls/ has the arguments, the seed and the result that methbridge got.
# run.json names the versions of R and of the packages that gave those results.

bridge <- new.env()
sys.source("R/bridge.R", bridge)
for (name in setdiff(sub("\\.R$", "", list.files("R", "\\.R$")), "bridge")) {
  bridge$scripts[[name]] <- new.env(parent = bridge)
  sys.source(file.path("R", paste0(name, ".R")), bridge$scripts[[name]])
}

# A result, or each item of it, as a table. Those with a row for each site get the sites' ids.
write_tables <- function(result, stem, sites) {
  if (is.data.frame(result) || (is.atomic(result) && length(result) && length(dim(result)) <= 2)) {
    table <- as.data.frame(result)
    write.csv(table, paste0(stem, ".csv"), row.names = if (length(sites) && nrow(table) == length(sites)) sites else TRUE)
  } else if (is.list(result) && !is.object(result)) {
    for (name in names(result)) write_tables(result[[name]], paste(stem, make.names(name), sep = "-"), sites)
  }
}

calls <- read.csv("calls.csv")
unlink(file.path("results", list.files("results", "^[0-9]+-.*\\.(rds|csv)$")))
dir.create("results", showWarnings = FALSE)
n_different <- 0
for (i in seq_len(nrow(calls))) {
  saved <- readRDS(file.path("calls", calls$file[i]))
  bridge$set_seed(saved$seed)
  result <- bridge$invoke(bridge$scripts[[calls$script[i]]][[calls$fun[i]]], saved$arguments)

  path <- file.path("results", calls$file[i])
  saveRDS(result, path)
  ids <- file.path("calls", sub("rds$", "sites.csv", calls$file[i]))
  write_tables(result, sub("\\.rds$", "", path), if (file.exists(ids)) read.csv(ids, colClasses = "character")$site)
  difference <- all.equal(saved$result, result, check.environment = FALSE)
  n_different <- n_different + !isTRUE(difference)
  cat(calls$file[i], if (isTRUE(difference)) "gives the same result" else c("differs:", difference), "\n")
}
if (n_different > 0) stop(n_different, " of the results differ.")
