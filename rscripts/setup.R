# Looking after the R installation.

user_library <- function() path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1])

installed_versions <- function(packages) {
  version <- function(package) {
    if (nzchar(system.file(package = package))) utils::packageDescription(package)$Version else NA_character_
  }
  vapply(packages, version, "")
}

describe <- function() list(version = format(getRversion()), home = R.home(), library = user_library())

load_package <- function(package) need(package)

try_quantile_normalization <- function() {
  need("preprocessCore")
  preprocessCore::normalize.quantiles(matrix(c(1, 2, 3, 4), 2))
}

# `repository` is a mirror that serves as both CRAN and Bioconductor, for machines that reach neither.
install <- function(packages, library = NULL, repository = NULL, force = FALSE) {
  if (is.null(library)) library <- user_library()
  dir.create(library, recursive = TRUE, showWarnings = FALSE)
  .libPaths(c(library, .libPaths()))
  if (!is.null(repository)) {
    options(repos = c(CRAN = repository), BioC_mirror = repository, BIOCONDUCTOR_ONLINE_VERSION_DIAGNOSIS = FALSE)
  } else if (identical(unname(getOption("repos")["CRAN"]), "@CRAN@")) {
    options(repos = c(CRAN = "https://cloud.r-project.org"))
  }
  helpers <- c("BiocManager", if (any(grepl("/", packages))) "remotes")
  for (helper in helpers[is.na(installed_versions(helpers))]) utils::install.packages(helper, library)
  need("BiocManager")
  # Its threaded build fails with "pthread_create() is 22" on many systems.
  BiocManager::install(packages, lib = library, update = FALSE, ask = FALSE, force = force,
                       configure.args = c(preprocessCore = "--disable-threading"))
  installed_versions(basename(packages))
}
