# A small real computation in each package, through the functions that methbridge calls it with.
# A package can load and still fail on a dependency from another release.

compute <- function(package) {
  need(package)
  if (is.null(COMPUTATIONS[[package]])) return(NULL)
  values <- unlist(COMPUTATIONS[[package]](example()))
  if (!length(values) || (is.numeric(values) && !all(is.finite(values)))) stop("A small test computation gave no finite result.")
  NULL
}

# Twelve samples at 60 sites, of which the first ten differ between the groups.
example <- function() {
  case <- rep(0:1, 6)
  ids <- sprintf("cg%08d", 1:60)
  m <- matrix(stats::rnorm(720, sd = 0.3), 60, dimnames = list(ids, letters[1:12])) + outer(1:60 <= 10, 2 * case)
  beta <- stats::plogis(m)
  list(m = m, beta = beta, case = case, design = cbind(1, case), chrom = rep("chr1", 60), pos = 50L * 1:60,
       reads = unname(round(40 * beta)), depth = matrix(40, 60, 12))
}

raw_array <- function() {
  n <- 60
  sites <- data.frame(design = rep(c("I", "I", "II"), n / 3), channel = rep(c("Grn", "Red", NA), n / 3),
                      address_a = 1:n, address_b = n + 1:n, row.names = sprintf("cg%08d", 1:n))
  types <- rep(c("NEGATIVE", "NORM_A", "NORM_T", "NORM_C", "NORM_G"), 4)
  channel <- function() matrix(stats::rlnorm(3 * (2 * n + 20), 7), ncol = 3, dimnames = list(seq_len(2 * n + 20), letters[1:3]))
  list(methbridge_class = "RGChannelSet", platform = "450k", var = sites, obs = data.frame(row.names = letters[1:3]),
       controls = data.frame(address = 2 * n + 1:20, type = types, name = types),
       assays = list(Green = channel(), Red = channel()))
}

site_statistics <- function(x) {
  t <- rowMeans(x$m[, x$case == 1] - x$m[, x$case == 0]) / 0.2
  p <- 2 * stats::pnorm(-abs(t))
  data.frame(chrom = x$chrom, pos = x$pos, stat = t, estimate = t / 5, diff = t / 20, se = 0.2, p_value = p, rawpval = p, ind.fdr = p)
}

three_modes <- function(n) stats::rbeta(n, c(2, 10, 30), c(30, 10, 2))

COMPUTATIONS <- list(
  limma = function(x) limma::eBayes(limma::lmFit(x$m, x$design))$t,
  statmod = function(x) statmod::gauss.quad.prob(4, "normal"),
  glmnet = function(x) scripts$glmnet$cross_validate(t(x$beta), x$case, matrix(0, 12, 0), 1:12, "gaussian", 1, "lambda.min", 3),
  SummarizedExperiment = function(x) SummarizedExperiment::assay(SummarizedExperiment::SummarizedExperiment(list(x$beta))[1:5, ]),
  bsseq = function(x) bsseq::getMeth(scripts$bsseq$read_counts(x$reads, x$depth, x$chrom, x$pos), type = "raw"),
  sva = function(x) scripts$sva$combat(x$beta, rep(1:2, each = 6), cbind(x$case)),
  impute = function(x) scripts$impute$knn(replace(x$beta, 1, NA)),
  minfi = function(x) list(scripts$minfi$normalize(raw_array(), "preprocessNoob"), scripts$minfi$detection_p(raw_array())),
  preprocessCore = function(x) preprocessCore::normalize.quantiles(x$beta),
  ChAMP = function(x) list(
    scripts$champ$dmp(x$beta, x$case == 1),
    scripts$champ$filter(x$beta, NULL, NULL, data.frame(chrom = x$chrom, masked = FALSE, row.names = rownames(x$beta)))
  ),
  wateRmelon = function(x) scripts$watermelon$bmiq(three_modes(1200), rep(1:2, each = 600)),
  RPMM = function(x) RPMM::blc(x$beta[, 1, drop = FALSE], cbind(1:60 <= 30, 1:60 > 30) + 0, verbose = FALSE)$mu,
  DMRcate = function(x) scripts$dmrcate$find_regions(site_statistics(x), 0.05)$no.cpgs,
  bumphunter = function(x) scripts$bumphunter$find_bumps(x$m, x$design, x$chrom, x$pos, 0.5, 5)$regions$area,
  dmrff = function(x) scripts$dmrff$find_regions(x$m, site_statistics(x))$z,
  DSS = function(x) scripts$dss$test_sites(x$reads, x$depth, x$chrom, x$pos, x$design, TRUE)$sites$stat,
  dmrseq = function(x) scripts$dmrseq$find_regions(x$reads, x$depth, x$chrom, x$pos, x$case, matrix(0, 12, 0), list(maxPerms = 2))$stat,
  missMethyl = function(x) scripts$missmethyl$test_variability(x$m, x$design, 1:2)$t,
  EpiDISH = function(x) scripts$epidish$fractions(x$beta[, 1], x$beta[, 3:6]),
  SGL = function(x) scripts$sgl$fit(t(x$beta), x$case, rep(1:6, each = 10), 0.01),
  pclogit = function(x) scripts$pclogit$fit(t(x$beta), x$case, rep(10, 6)),
  varSelRF = function(x) scripts$varselrf$eliminate(t(x$beta), x$case == 1, list(ntree = 50, ntreeIterat = 20))$oob_error,
  org.Hs.eg.db = function(x) DBI::dbGetQuery(org.Hs.eg.db::org.Hs.eg_dbconn(), "SELECT symbol FROM gene_info LIMIT 1"),
  GO.db = function(x) DBI::dbGetQuery(GO.db::GO_dbconn(), "SELECT term FROM go_term LIMIT 1")
)
