# bsseq's container, for the packages that test read counts. Matrices are sites by samples.

read_counts <- function(methylated, coverage, chrom, pos) {
  need("bsseq")
  bsseq::BSseq(M = methylated, Cov = coverage, chr = chrom, pos = pos,
               sampleNames = paste0("sample", seq_len(ncol(coverage))))
}

# These packages sort and drop sites, so each site's row in a result is found by its position.
rows_at <- function(chrom, pos, found_chrom, found_pos) {
  match(paste(chrom, as.integer(pos)), paste(found_chrom, as.integer(found_pos)))
}
