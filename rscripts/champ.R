# ChAMP. Matrices are sites by samples.

# A ChAMP function that finds `tables` where it would load its own annotation with data(). Builds of ChAMP
# differ in the arrays that they know and in their names for them, so each is told "450K" and given the tables.
with_tables <- function(name, tables, loading = character()) {
  need("ChAMP")
  fun <- getExportedValue("ChAMP", name)
  scope <- list2env(tables, parent = environment(fun))
  scope$data <- function(set) {
    if ((set <- as.character(substitute(set))) %in% loading) utils::data(list = set, package = "ChAMPdata", envir = scope)
  }
  environment(fun) <- scope
  fun
}

# The first of these data sets that the installed ChAMPdata has, or NULL.
data_set <- function(names) {
  need("ChAMPdata")
  present <- sub("\\.[^.]+$", "", list.files(system.file("data", package = "ChAMPdata")))
  if (!length(names <- intersect(names, c(present, names(getNamespaceInfo("ChAMPdata", "lazydata")))))) return(NULL)
  scope <- new.env()
  utils::data(list = names[1], package = "ChAMPdata", envir = scope)
  scope[[ls(scope)[1]]]
}

# ChAMPdata's mask of an array, by probe. A population's is in a data set of its own, or beside the general one.
snp_mask <- function(platform, population = NULL) {
  tables <- if (is.null(population)) "manifest.hg19" else "manifest.pop.hg19"
  mask <- data_set(switch(platform, `450k` = c(paste0("hm450.", tables), "Hm450K_Mask"),
                          epic = c(paste0("EPIC.", tables), "EPICv1_Mask"), epicv2 = "EPICv2_Mask"))
  if (is.null(mask)) return(NULL)
  column <- paste(c("MASK_general", population), collapse = "_")
  if (!column %in% colnames(mask)) fail("input", "ChAMPdata has no mask for the population ", sQuote(population, FALSE), ".")
  stats::setNames(mask[[column]] %in% TRUE, rownames(mask))
}

# ChAMPdata's chromosomes of an array, by probe.
chromosomes <- function(platform) {
  features <- data_set(switch(platform, `450k` = "probe.features", epic = c("probe.features.epicv1", "probe.features.epic"),
                              epicv2 = "probe.features.epicv2"))
  if (!is.null(features)) stats::setNames(as.character(features$CHR), rownames(features))
}

# champ.import wants a folder with one sheet and files named after slide and position, so it gets one.
import <- function(green_files, red_files, sites, controls, extra = list()) {
  folder <- tempfile()
  on.exit(unlink(folder, recursive = TRUE))
  scripts$minfi$link_idats(green_files, red_files, folder)
  sheet <- data.frame(Sample_Name = sprintf("s%06d", seq_along(green_files)), Sentrix_Position = "R01C01")
  sheet$Sentrix_ID <- sheet$Sample_Name
  utils::write.csv(sheet, file.path(folder, "sheet.csv"), row.names = FALSE)

  is_two <- sites$design == "II"
  colour <- ifelse(sites$channel %in% "Grn", "G", "R")
  probes <- data.frame(
    CpG = rownames(sites), row.names = rownames(sites),
    M.index = ifelse(is_two, paste0("G-", sites$address_a), paste0(colour, "-", sites$address_b)),
    U.index = paste0(ifelse(is_two, "R", colour), "-", sites$address_a),
    Channel = ifelse(is_two, "g+r", tolower(colour))
  )
  anno <- list(Annotation = probes, ControlProbe = data.frame(Type = toupper(controls$type), row.names = controls$address))
  loaded <- invoke_with(with_tables("champ.import", list(Anno = anno)), list(folder), extra)
  list(X = loaded$beta, meth = loaded$Meth, unmeth = loaded$UnMeth, detection_p = loaded$detP,
       beads = replace(loaded$beadcount, is.na(loaded$beadcount), 0))
}

# `sites` has `chrom` and `masked`. ChAMP's filter of X and Y also removes the sites that it has no chromosome for.
filter <- function(beta, detection_p, beads, sites, extra = list()) {
  need("ChAMPdata")
  mask <- data.frame(MASK_general = sites$masked, row.names = rownames(sites))
  features <- data.frame(CHR = sub("^chr", "", sites$chrom), row.names = rownames(sites))[!is.na(sites$chrom), , drop = FALSE]
  fun <- with_tables("champ.filter", list(hm450.manifest.hg19 = mask, Mask = mask, probe.features = features), "multi.hit")
  if (!is.null(beads)) beads[beads < 3] <- NA
  # ChAMP's comparisons give NA for a probe that was never read, and then keep it as a row of NA.
  if (!is.null(detection_p)) detection_p[is.na(detection_p)] <- 1
  arguments <- list(beta = beta, pd = NULL, detP = detection_p, beadcount = beads)
  invoke_with(fun, arguments, extra, list(arraytype = "450K"))$beta
}

impute <- function(beta, extra = list()) {
  need("ChAMP")
  # Its "Delete" returns no rows when there is nothing to delete.
  if (!anyNA(beta)) return(beta)
  invoke_with(ChAMP::champ.impute, list(beta = beta, pd = NULL), extra)
}

# One sample. `design` is 1 or 2 for each site.
normalize <- function(beta, design, method, extra = list()) {
  need("ChAMP")
  if (method == "BMIQ" && min(table(design)) < 10000) {
    fail("input", "ChAMP's BMIQ draws 10,000 probes of each type, and there are fewer; r.bmiq and bmiq take any number")
  }
  ids <- as.character(seq_along(beta))
  fun <- with_tables("champ.norm", list(probeInfoALL.lv = list(Design = design, probeID = ids),
                                       probe.features = data.frame(Type = c("I", "II")[design], row.names = ids)))
  settings <- list(method = method, cores = 1, arraytype = "450K", resultsDir = tempdir())
  corrected <- as.vector(invoke_with(fun, list(beta = matrix(beta, dimnames = list(ids, "sample"))), extra, settings))
  # PBC takes logits, so a beta of 1 comes back missing.
  replace(corrected, is.na(corrected) & beta >= 1, 1)
}

combat <- function(beta, batch, protected, extra = list()) {
  need("ChAMP", "sva")
  # champ.runCombat protects one column of its sheet. Here the whole model stands in for that column's.
  fun <- ChAMP::champ.runCombat
  scope <- new.env(parent = environment(fun))
  scope$model.matrix <- function(...) cbind(1, protected)
  environment(fun) <- scope
  sheet <- data.frame(batch = as.character(batch), protected = seq_along(batch))
  # Its own logit step fails on a missing value, which its ComBat takes.
  logits <- !isFALSE(extra$logitTrans)
  extra$logitTrans <- FALSE
  arguments <- list(beta = if (logits) stats::qlogis(beta) else beta, pd = sheet, variablename = "protected", batchname = "batch")
  corrected <- invoke_with(fun, arguments, extra)
  if (logits) stats::plogis(corrected) else corrected
}

dmp <- function(values, is_case, extra = list()) {
  rownames(values) <- ids <- seq_len(nrow(values))
  fun <- with_tables("champ.DMP", list(probe.features = data.frame(id = ids, known = TRUE, row.names = ids)))
  # logFC is the later level, T, less the earlier. With adjPVal = 1 every site is a hit, so none is missing.
  table <- invoke_with(fun, list(beta = values, pheno = ifelse(is_case, "T", "C")), extra,
                       list(adjPVal = 1, arraytype = "450K"))[[1]]
  data.frame(table[match(ids, table$id), c("logFC", "t", "P.Value", "adj.P.Val")], row.names = NULL)
}
