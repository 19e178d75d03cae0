# Bioconductor's containers, to and from the plain parts of an AnnData. Assays are sites by samples.

assemble <- function(parts) {
  kind <- parts$methbridge_class
  need("SummarizedExperiment", switch(kind, SummarizedExperiment = NULL, BSseq = "bsseq", "minfi"))
  samples <- S4Vectors::DataFrame(parts$obs, row.names = rownames(parts$obs), check.names = FALSE)
  sites <- S4Vectors::DataFrame(parts$var, row.names = rownames(parts$var), check.names = FALSE)
  assays <- parts$assays
  annotation <- scripts$minfi$annotation_names(parts$platform)
  object <- switch(
    kind,
    SummarizedExperiment = SummarizedExperiment::SummarizedExperiment(assays, rowData = sites, colData = samples),
    RGChannelSet = minfi::RGChannelSet(assays$Green, assays$Red, annotation = annotation, colData = samples),
    MethylSet = minfi::MethylSet(assays$Meth, assays$Unmeth, annotation = annotation, colData = samples,
                                 rowData = sites, preprocessMethod = c(rg.norm = parts$signals)),
    GenomicRatioSet = minfi::GenomicRatioSet(site_ranges(sites, parts$genome), Beta = assays$Beta,
                                             annotation = annotation, colData = samples),
    BSseq = bsseq::BSseq(M = unname(assays$M), Cov = unname(assays$Cov), pData = samples,
                         gr = site_ranges(sites, parts$genome), sampleNames = rownames(samples))
  )
  for (name in setdiff(names(assays), SummarizedExperiment::assayNames(object))) {
    SummarizedExperiment::assay(object, name, withDimnames = FALSE) <- assays[[name]]
  }
  # An RGChannelSet's rows are addresses, so its probes have to travel beside it.
  manifest <- if (kind == "RGChannelSet") list(sites = parts$var, controls = parts$controls)
  S4Vectors::metadata(object)$methbridge <- list(info = parts$info, manifest = manifest)
  object
}

# GRanges have no missing position, so such sites go on minfi's "unmapped".
site_ranges <- function(sites, genome) {
  placed <- !is.na(sites$chrom) & !is.na(sites$pos)
  ranges <- GenomicRanges::GRanges(
    ifelse(placed, as.character(sites$chrom), "unmapped"),
    IRanges::IRanges(ifelse(placed, sites$pos, 1L), width = 1, names = rownames(sites))
  )
  reserved <- c("chrom", "pos", "seqnames", "ranges", "strand", "start", "end", "width")
  S4Vectors::mcols(ranges) <- sites[setdiff(names(sites), reserved)]
  if (genome != "unknown") GenomeInfoDb::genome(ranges) <- genome
  ranges
}

take_apart <- function(object) {
  ours <- S4Vectors::metadata(object)$methbridge
  names <- SummarizedExperiment::assayNames(object)
  assays <- lapply(seq_along(SummarizedExperiment::assays(object)), function(i) {
    unname(as(SummarizedExperiment::assay(object, i, withDimnames = FALSE), "matrix"))
  })
  names(assays) <- if (is.null(names)) sprintf("assay%d", seq_along(assays)) else names
  parts <- list(
    methbridge_class = class(object)[[1]], assays = assays, info = ours$info,
    obs = SummarizedExperiment::colData(object), var = SummarizedExperiment::rowData(object)
  )
  if (.hasSlot(object, "annotation")) parts$array <- unname(object@annotation["array"])
  if (.hasSlot(object, "preprocessMethod")) parts$method <- toString(object@preprocessMethod)
  if (is(object, "RangedSummarizedExperiment")) {
    ranges <- SummarizedExperiment::rowRanges(object)
    chrom <- as.character(GenomicRanges::seqnames(ranges))
    chrom[chrom == "unmapped"] <- NA
    parts$var$chrom <- factor(chrom)
    parts$var$pos <- replace(GenomicRanges::start(ranges), is.na(chrom), NA)
    parts$genome <- unname(GenomeInfoDb::genome(ranges)[1])
  }
  if (is(object, "RGChannelSet")) {
    parts$manifest <- if (is.null(ours$manifest)) scripts$minfi$installed_annotation(object@annotation) else ours$manifest
  }
  parts
}

read_rds <- function(path) {
  object <- tryCatch(readRDS(path), error = function(condition) {
    fail("input", "Cannot read ", path, ", which is truncated or no RDS file: ", conditionMessage(condition))
  })
  if (isS4(object)) need(attr(class(object), "package"))
  if (is.data.frame(object) || is.matrix(object)) {
    values <- as.matrix(object)
    if (!is.numeric(values) || is.null(rownames(values)) || is.null(colnames(values))) {
      fail("input", path, " holds a table that is not all numbers, or lacks site and sample names.")
    }
    return(list(methbridge_class = "matrix", assays = list(Beta = unname(values)),
                obs = data.frame(row.names = colnames(values)), var = data.frame(row.names = rownames(values))))
  }
  if (!is(object, "SummarizedExperiment")) fail("input", path, " holds a ", class(object)[1], ", not a cohort.")
  object
}

write_rds <- function(parts, path) saveRDS(assemble(parts), path)
