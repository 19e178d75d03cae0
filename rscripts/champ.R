# ChAMP. Matrices are sites by samples.

# A ChAMP function that finds `tables` where it would load its own annotation with data().
# `tables` is named by the object that the function expects, and EPIC's variants of a name count too.
with_tables <- function(name, tables) {
  need("ChAMP")
  fun <- getExportedValue("ChAMP", name)
  scope <- list2env(tables, parent = environment(fun))
  scope$data <- function(set) {
    set <- as.character(substitute(set))
    plain <- sub("^Anno.*", "Anno", sub("\\.epic(v[12])?", "", set))
    if (!plain %in% names(tables)) {
      utils::data(list = set, package = "ChAMPdata", envir = scope)
    }
  }
  environment(fun) <- scope
  fun
}

# From ChAMP 2.29.1 on, "EPIC" means EPICv2.
array_type <- function(platform) {
  knows_v2 <- utils::packageVersion("ChAMP") >= "2.29.1"
  switch(platform, epic = if (knows_v2) "EPICv1" else "EPIC", epicv2 = if (knows_v2) "EPICv2" else "EPIC", "450K")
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

filter <- function(beta, detection_p, beads, sites, platform, extra = list()) {
  need("ChAMP")
  tables <- list()
  if (!is.null(sites$chrom)) {
    tables$probe.features <- data.frame(CHR = sub("^chr", "", sites$chrom), row.names = rownames(sites))
  }
  if (!is.null(sites$masked) && is.null(extra$population)) {
    tables$hm450.manifest.hg19 <- data.frame(MASK_general = sites$masked, row.names = rownames(sites))
    if (!is.null(sites$chrom)) platform <- "450k"
  } else if (!isFALSE(extra$filterSNPs) && (platform == "msa" || array_type(platform) == "EPIC" && platform == "epicv2")) {
    fail("input", "This ChAMP has no SNP mask for ", platform, ". Use an annotation with a MASK_general ",
         "column, or pass filterSNPs=False.")
  }
  if (!is.null(beads)) beads[beads < 3] <- NA
  # ChAMP's comparisons give NA for a probe that was never read, and then keep it as a row of NA.
  if (!is.null(detection_p)) detection_p[is.na(detection_p)] <- 1
  arguments <- list(beta = beta, pd = NULL, detP = detection_p, beadcount = beads)
  invoke_with(with_tables("champ.filter", tables), arguments, extra, list(arraytype = array_type(platform)))$beta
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
  fun <- with_tables("champ.norm", list(probeInfoALL.lv = list(Design = design, probeID = ids)))
  settings <- list(method = method, cores = 1, arraytype = "450K", resultsDir = tempdir())
  corrected <- as.vector(invoke_with(fun, list(beta = matrix(beta, dimnames = list(ids, "sample"))), extra, settings))
  # PBC takes logits, so a beta of 1 comes back missing.
  replace(corrected, is.na(corrected) & beta >= 1, 1)
}

combat <- function(beta, batch, protected, extra = list()) {
  need("ChAMP")
  # champ.runCombat protects one column of its sheet. Here the whole model stands in for that column's.
  fun <- ChAMP::champ.runCombat
  scope <- new.env(parent = environment(fun))
  scope$model.matrix <- function(...) cbind(1, protected)
  environment(fun) <- scope
  sheet <- data.frame(batch = as.character(batch), protected = seq_along(batch))
  invoke_with(fun, list(beta = beta, pd = sheet, variablename = "protected", batchname = "batch"), extra)
}

dmp <- function(values, is_case, extra = list()) {
  rownames(values) <- ids <- seq_len(nrow(values))
  fun <- with_tables("champ.DMP", list(probe.features = data.frame(id = ids, known = TRUE, row.names = ids)))
  # logFC is the later level, T, less the earlier. With adjPVal = 1 every site is a hit, so none is missing.
  table <- invoke_with(fun, list(beta = values, pheno = ifelse(is_case, "T", "C")), extra,
                       list(adjPVal = 1, arraytype = "450K"))[[1]]
  data.frame(table[match(ids, table$id), c("logFC", "t", "P.Value", "adj.P.Val")], row.names = NULL)
}
