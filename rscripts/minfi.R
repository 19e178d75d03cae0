# minfi. `parts` is a raw cohort, as interchange.R takes it.

ARRAYS <- c(`27k` = "27k", `450k` = "450k", epic = "EPIC", epicv2 = "EPICv2", msa = "MSA")
ANNOTATIONS <- c(`27k` = "ilmn12.hg19", `450k` = "ilmn12.hg19", epic = "ilm10b4.hg19", epicv2 = "20a1.hg38",
                 msa = "ilm10a1.hg38")

annotation_names <- function(platform) {
  if (!platform %in% names(ARRAYS)) return(c(array = "Unknown", annotation = "Unknown"))
  c(array = paste0("IlluminaHumanMethylation", ARRAYS[[platform]]), annotation = ANNOTATIONS[[platform]])
}

manifest_package <- function(names) paste0(names[["array"]], "manifest")
annotation_package <- function(names) paste0(names[["array"]], "anno.", names[["annotation"]])

attach_package <- function(package) {
  need(package)
  suppressPackageStartupMessages(library(package, character.only = TRUE))
  get(package, paste0("package:", package))
}

# The probes and controls of an array, from whichever of its two packages are installed.
installed_annotation <- function(names) {
  need("minfi")
  if (!is_installed(manifest_package(names))) return(NULL)
  manifest <- attach_package(manifest_package(names))
  sites <- do.call(rbind, lapply(c("I", "II", "SnpI", "SnpII"), function(type) {
    probes <- minfi::getProbeInfo(manifest, type)
    column <- function(name) if (name %in% colnames(probes)) probes[[name]] else rep(NA, nrow(probes))
    data.frame(design = rep(sub("Snp", "", type), nrow(probes)), channel = column("Color"),
               address_a = as.numeric(column("AddressA")), address_b = as.numeric(column("AddressB")),
               n_cpg = column("nCpG"), row.names = probes$Name)
  }))
  controls <- minfi::getProbeInfo(manifest, "Control")
  result <- list(sites = sites, controls = data.frame(
    address = as.numeric(controls$Address), type = controls$Type, name = controls$ExtendedType
  ))
  if (!is_installed(annotation_package(names))) return(result)
  annotation <- attach_package(annotation_package(names))
  table <- minfi::getAnnotation(annotation)
  wanted <- c(chrom = "chr", pos = "pos", island = "Relation_to_Island", gene = "UCSC_RefGene_Name",
              gene = "Symbol", region = "UCSC_RefGene_Group", snp = "CpG_rs")
  rows <- match(rownames(sites), rownames(table))
  for (i in which(wanted %in% colnames(table))) result$sites[[names(wanted)[i]]] <- table[[wanted[i]]][rows]
  if ("SBE_rs" %in% colnames(table)) result$sites$snp <- !is.na(result$sites$snp) | !is.na(table$SBE_rs[rows])
  # The 27k package is named hg19, and its positions are those of build 36.
  result$genome <- if (endsWith(names[["array"]], "27k")) "hg18" else annotation@annotation[["genomeBuild"]]
  result
}

# From a manifest or an annotation package, by its name.
package_annotation <- function(package, platform) {
  names <- annotation_names(platform)
  if (grepl("anno.", package, fixed = TRUE)) names[["annotation"]] <- sub(".*anno\\.", "", package)
  need(package, manifest_package(names))
  installed_annotation(names)
}

own_manifest <- function(sites, controls, names) {
  table <- S4Vectors::DataFrame(
    Name = rownames(sites), AddressA = as.character(sites$address_a), AddressB = as.character(sites$address_b),
    Color = as.character(sites$channel), nCpG = if (is.null(sites$n_cpg)) NA_integer_ else as.integer(sites$n_cpg)
  )
  is_snp <- startsWith(table$Name, "rs")
  is_one <- sites$design == "I"
  without_b <- c("Name", "AddressA", "nCpG")
  minfi::IlluminaMethylationManifest(
    table[is_one & !is_snp, ], table[!is_one & !is_snp, without_b],
    S4Vectors::DataFrame(Address = as.character(controls$address), Type = as.character(controls$type),
                         ExtendedType = as.character(controls$name)),
    table[is_one & is_snp, ], table[!is_one & is_snp, without_b], names[["array"]]
  )
}

# The tables of an annotation package. minfi picks probes by `Name` from 1.50 on, and by row before.
annotation_tables <- function(sites) {
  table <- function(...) data.frame(..., row.names = rownames(sites))
  column <- function(name) if (is.null(sites[[name]])) rep(NA, nrow(sites)) else as.vector(sites[[name]])
  list(
    Locations = table(chr = ifelse(is.na(column("pos")), "unmapped", column("chrom")), pos = column("pos")),
    Manifest = table(Name = rownames(sites), Type = column("design"),
                     Color = ifelse(column("design") == "I", column("channel"), "")),
    # minfi would turn a table of one column into a vector.
    Islands.UCSC = table(Islands_Name = rep("", nrow(sites)),
                         Relation_to_Island = ifelse(is.na(column("island")), "OpenSea", column("island")))
  )
}

own_annotation <- function(sites, names) {
  tables <- lapply(annotation_tables(sites), S4Vectors::DataFrame)
  new("IlluminaMethylationAnnotation", data = list2env(tables), defaults = names(tables),
      annotation = c(names, genomeBuild = "unknown"))
}

# minfi finds manifests by looking for an attached package of their name, so the cohort's own pose as one.
attach_as_package <- function(package, object) {
  folder <- tempfile()
  dir.create(folder)
  writeLines(c(paste("Package:", package), "Version: 0.0"), file.path(folder, "DESCRIPTION"))
  entry <- attach(stats::setNames(list(object), package), name = paste0("package:", package),
                  warn.conflicts = FALSE)
  attr(entry, "path") <- folder
}

# Run `work` on the cohort as an RGChannelSet. Installed packages serve only for what the cohort lacks.
with_channels <- function(parts, work, needs = character()) {
  need("minfi")
  # minfi 1.44 knows the control probes of later arrays only under EPIC's name.
  if (!parts$platform %in% c("27k", "450k")) {
    like_27k <- "Normalization-Red" %in% parts$controls$type
    parts$platform <- if (like_27k) "27k" else if (parts$platform == "unknown") "450k" else "epic"
  }
  channels <- scripts$interchange$assemble(parts)
  names <- channels@annotation
  if (length(lacking <- setdiff(needs, colnames(parts$var)))) {
    installed <- installed_annotation(names)$sites
    if (!all(lacking %in% colnames(installed)) || mean(rownames(parts$var) %in% rownames(installed)) < 0.9) {
      fail("input", "This method needs the probes' ", toString(lacking), ". Read the cohort with Illumina's ",
           "manifest, or run `methbridge r install ", manifest_package(names), " ", annotation_package(names), "`.")
    }
    parts$var[lacking] <- installed[match(rownames(parts$var), rownames(installed)), lacking]
  }
  attach_as_package(manifest_package(names), own_manifest(parts$var, parts$controls, names))
  on.exit(detach(pos = 2))
  attach_as_package(annotation_package(names), own_annotation(parts$var, names))
  on.exit(detach(pos = 2), add = TRUE)
  work(channels)
}

# getSex's own rule, on total intensities. It also clusters the samples, only to warn, which fails below three.
sex_by_cutoff <- function(total, chrom, cutoff = -2) {
  medians <- function(name) apply(log2(total[chrom %in% name, , drop = FALSE]), 2, stats::median, na.rm = TRUE)
  difference <- medians("chrY") - medians("chrX")
  if (anyNA(difference)) fail("input", "minfi needs probes on X and Y to tell the samples' sexes; pass them as sex=.")
  unname(ifelse(difference < cutoff, "F", "M"))
}

sex_of_few <- function(channels) {
  signals <- minfi::mapToGenome(minfi::preprocessRaw(channels))
  sex_by_cutoff(minfi::getMeth(signals) + minfi::getUnmeth(signals), as.character(GenomicRanges::seqnames(signals)))
}

require_quantile_normalization <- function() {
  need("preprocessCore")
  tryCatch(preprocessCore::normalize.quantiles(matrix(c(1, 2, 3, 4), 2)), error = function(condition) {
    stop("This build of preprocessCore fails (", conditionMessage(condition), "). ",
         "Run `methbridge r install preprocessCore --force`, which builds it without threads.")
  })
}

normalize <- function(parts, method, extra = list()) {
  need("minfi")
  fun <- getExportedValue("minfi", method)
  if (method == "preprocessSWAN" && !all(c("I", "II") %in% parts$var$design)) {
    fail("input", "r.swan matches type I and type II probes, and the cohort has only one type; r.noob takes it.")
  }
  stratified <- parts$platform != "27k" && !isFALSE(extra$stratified)
  needs <- switch(method, preprocessSWAN = "n_cpg", preprocessFunnorm = c("chrom", "pos"),
                  preprocessQuantile = c("chrom", "pos", if (stratified) "island"))
  if (!is.null(extra$sex)) extra$sex <- unname(as.character(extra$sex))
  uses_sex <- method %in% c("preprocessQuantile", "preprocessFunnorm")
  if (uses_sex) require_quantile_normalization()
  result <- with_channels(parts, function(channels) {
    if (uses_sex && is.null(extra$sex) && ncol(channels) < 3) extra$sex <- sex_of_few(channels)
    invoke_with(fun, list(channels), extra)
  }, needs)
  signals <- if (is(result, "MethylSet")) list(meth = minfi::getMeth(result), unmeth = minfi::getUnmeth(result))
  c(list(X = minfi::getBeta(result)), signals)
}

detection_p <- function(parts, extra = list()) {
  with_channels(parts, function(channels) invoke_with(minfi::detectionP, list(channels), extra))
}

predict_sex <- function(parts, extra = list()) {
  need("minfi")
  ranges <- scripts$interchange$site_ranges(S4Vectors::DataFrame(parts$var, row.names = rownames(parts$var)), "unknown")
  signals <- minfi::GenomicMethylSet(ranges, parts$assays$Meth, parts$assays$Unmeth)
  invoke_with(minfi::getSex, list(signals), extra)
}

# minfi and ChAMP find IDATs by their names, so they get links in a scratch folder that are named as expected.
link_idats <- function(green_files, red_files, folder) {
  dir.create(folder)
  basenames <- file.path(folder, sprintf("s%06d_R01C01", seq_along(green_files)))
  link <- function(files, channel) {
    file.symlink(files, paste0(basenames, "_", channel, ifelse(endsWith(files, ".gz"), ".idat.gz", ".idat")))
  }
  link(green_files, "Grn")
  link(red_files, "Red")
  basenames
}

read_idats <- function(green_files, red_files, extra = list()) {
  need("minfi")
  folder <- tempfile()
  on.exit(unlink(folder, recursive = TRUE))
  invoke_with(minfi::read.metharray, list(link_idats(green_files, red_files, folder)), extra,
              list(extended = TRUE, force = TRUE))
}

# `values` is sites by samples, without names, so that the result's row names are its row numbers.
dmp_finder <- function(values, is_case, extra = list()) {
  need("minfi")
  rownames(values) <- seq_len(nrow(values))
  # For two groups the continuous mode gives the same p-values as the categorical one, and takes NA.
  table <- invoke_with(minfi::dmpFinder, list(values, as.numeric(is_case)), extra, list(type = "continuous"))
  data.frame(table[match(rownames(values), rownames(table)), ], row.names = NULL)
}
