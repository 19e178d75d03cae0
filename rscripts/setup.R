# Looking after the R installation.

user_library <- function() path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1])

installed_versions <- function(packages) {
  version <- function(package) {
    if (is_installed(package)) utils::packageDescription(package)$Version else NA_character_
  }
  vapply(packages, version, "")
}

describe <- function() list(version = format(getRversion()), home = R.home(), library = user_library())

is_readable <- function(url) !inherits(try(suppressWarnings(readLines(url, 1)), silent = TRUE), "try-error")

# `repository` serves in place of CRAN and Bioconductor, for machines that reach neither.
install <- function(packages, library = NULL, repository = NULL, force = FALSE) {
  if (is.null(library)) library <- user_library()
  dir.create(library, recursive = TRUE, showWarnings = FALSE)
  .libPaths(c(library, .libPaths()))
  # Its threaded build fails with "pthread_create() is 22" on many systems.
  options(configure.args = c(preprocessCore = "--disable-threading"))
  if (!is.null(repository)) {
    config <- paste0(repository, "/config.yaml")
    options(repos = c(CRAN = repository), BioC_mirror = repository, BIOCONDUCTOR_CONFIG_FILE = config)
    # BiocManager cannot work without a mirror's table of versions, and a plain repository needs no BiocManager.
    if (!is_readable(config)) {
      wanted <- packages[force | is.na(installed_versions(packages))]
      if (length(wanted)) utils::install.packages(wanted, library)
      return(installed_versions(packages))
    }
  } else if (identical(unname(getOption("repos")["CRAN"]), "@CRAN@")) {
    options(repos = c(CRAN = "https://cloud.r-project.org"))
  }
  helpers <- c("BiocManager", if (any(grepl("/", packages))) "remotes")
  for (helper in helpers[is.na(installed_versions(helpers))]) utils::install.packages(helper, library)
  need("BiocManager")
  BiocManager::install(packages, lib = library, update = FALSE, ask = FALSE, force = force)
  installed_versions(basename(packages))
}
