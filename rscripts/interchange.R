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
  S4Vectors::metadata(object)$methbridge <- list(info = parts$info, manifest = manifest, made_as = kind)
  object
}

# GRanges have no missing position, so such sites go on minfi's "unmapped", too far apart to form a region.
site_ranges <- function(sites, genome) {
  placed <- !is.na(sites$chrom) & !is.na(sites$pos)
  chrom <- ifelse(placed, as.character(sites$chrom), "unmapped")
  spacing <- min(1e5, .Machine$integer.max %/% max(sum(!placed), 1))
  strand <- if (is.null(sites[["strand"]])) "*" else as.character(sites[["strand"]])
  ranges <- GenomicRanges::GRanges(
    factor(chrom, unique(chrom)),
    IRanges::IRanges(ifelse(placed, sites$pos, cumsum(!placed) * spacing), width = 1, names = rownames(sites)),
    strand = ifelse(strand %in% c("+", "-"), strand, "*")
  )
  reserved <- c("chrom", "pos", "seqnames", "ranges", "strand", "start", "end", "width")
  S4Vectors::mcols(ranges) <- sites[setdiff(names(sites), reserved)]
  if (genome != "unknown") ranges <- seqinfo_function("genome<-")(ranges, value = genome)
  ranges
}

# These have moved from GenomeInfoDb to Seqinfo, and the generic `seqinfo` knows which of the two is in use.
seqinfo_function <- function(name) getExportedValue(GenomicRanges::seqinfo@package, name)

take_apart <- function(object) {
  if (is(object, "ExpressionSet")) {
    return(list(methbridge_class = "ExpressionSet", assays = lapply(as.list(Biobase::assayData(object)), unname),
                obs = Biobase::pData(object), var = Biobase::fData(object), array = Biobase::annotation(object)[1]))
  }
  ours <- S4Vectors::metadata(object)$methbridge
  names <- SummarizedExperiment::assayNames(object)
  assays <- lapply(seq_along(SummarizedExperiment::assays(object)), function(i) {
    unname(as(SummarizedExperiment::assay(object, i, withDimnames = FALSE), "matrix"))
  })
  names(assays) <- if (is.null(names)) sprintf("assay%d", seq_along(assays)) else names
  parts <- list(
    methbridge_class = class(object)[[1]], assays = assays, info = ours$info, made_as = ours$made_as,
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
    strand <- as.character(GenomicRanges::strand(ranges))
    if (any(strand != "*")) parts$var$strand <- factor(strand)
    parts$genome <- unname(seqinfo_function("genome")(ranges)[1])
  }
  if (is(object, "RGChannelSet")) {
    parts$manifest <- if (is.null(ours$manifest)) scripts$minfi$installed_annotation(object@annotation) else ours$manifest
  }
  parts
}

write_rds <- function(parts, path) saveRDS(assemble(parts), path)
