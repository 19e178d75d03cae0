# The R side of the bridge: running a call, and helpers that the other files share.

used <- new.env()
# The other files' environments, by name. Python fills it.
scripts <- new.env()
# The objects that Python has handles to, by id.
held <- new.env()
# What a call gives besides its value, such as plots.
outputs <- new.env()

fail <- function(kind, ...) {
  stop(structure(class = c("methbridge_error", "error", "condition"),
                 list(message = paste0(...), call = NULL, kind = kind)))
}

is_installed <- function(package) nzchar(system.file(package = package))

# Load packages, or tell Python which one to have installed.
need <- function(...) {
  for (package in c(...)) {
    if (!is_installed(package)) fail("missing_package", package)
    # What a package says as it loads, such as that its imports clash, is not about the user's data.
    suppressWarnings(suppressPackageStartupMessages(loadNamespace(package)))
    used[[package]] <- as.character(getNamespaceVersion(package))
  }
}

attach_packages <- function(packages) {
  for (package in packages) {
    need(package)
    suppressWarnings(suppressPackageStartupMessages(library(package, character.only = TRUE)))
  }
}

# `::` only loads a package, and many look for their Depends on the search path.
attach_depends <- function(package) {
  need(package)
  depends <- utils::packageDescription(package)$Depends
  attach_packages(setdiff(trimws(sub("\\(.*", "", unlist(strsplit(as.character(depends), ",")))), c("R", "")))
}

# Call by name, so that a message or a stored call never holds a deparsed matrix.
invoke <- function(fun, arguments) {
  frame <- new.env(parent = globalenv())
  symbols <- sprintf("argument_%d", seq_along(arguments))
  for (i in seq_along(arguments)) assign(symbols[i], arguments[[i]], frame)
  frame$fun <- fun
  eval(as.call(c(quote(fun), stats::setNames(lapply(symbols, as.name), names(arguments)))), frame)
}

set_seed <- function(seed) if (!is.null(seed)) set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")

# `record` is a file in which to save the call, for replay.R.
run <- function(fun, arguments, seed, export = TRUE, record = NULL) {
  warnings <- character()
  rm(list = ls(outputs), envir = outputs)
  reply <- tryCatch(
    withCallingHandlers(
      {
        set_seed(seed)
        value <- invoke(fun, arguments)
        if (!is.null(record)) saveRDS(list(arguments = arguments, seed = seed, result = value), record)
        list(value = if (export) portable(value) else value)
      },
      warning = function(condition) {
        warnings <<- union(warnings, conditionMessage(condition))
        tryInvokeRestart("muffleWarning")
      },
      message = function(condition) tryInvokeRestart("muffleMessage")
    ),
    methbridge_error = function(condition) list(error = conditionMessage(condition), kind = condition$kind),
    packageNotFoundError = function(condition) list(error = condition$package, kind = "missing_package"),
    error = function(condition) list(error = conditionMessage(condition), kind = "r")
  )
  c(reply, as.list(outputs), list(warnings = warnings, versions = c(list(R = format(getRversion())), as.list(used))))
}

hold <- local({
  count <- 0
  function(object) {
    id <- sprintf("%.0f", count <<- count + 1)
    assign(id, object, held)
    list(methbridge_handle = id, r_class = class(object)[[1]])
  }
})

release <- function(ids) rm(list = as.character(ids), envir = held)

has_distinct_names <- function(items) !anyDuplicated(names(items)) && !anyNA(names(items)) && all(nzchar(names(items)))

# Reduce a value to vectors, matrices, data frames and lists of those. `otherwise` takes what would not survive that.
portable <- function(value, otherwise = hold) {
  if (inherits(value, "methbridge_unconverted")) return(hold(value[[1]]))
  if (is.null(value)) return(NULL)
  if (is.data.frame(value)) return(portable_table(value))
  if (isS4(value)) return(portable_instance(value, otherwise))
  if (inherits(value, c("Date", "POSIXt", "numeric_version")) || is.complex(value)) return(as.character(value))
  if (is.atomic(value) && (!is.object(value) || inherits(value, c("factor", "table", "AsIs", "noquote")))) return(value)
  is_plain_list <- is.list(value) && !is.object(value) && is.null(dim(value)) && has_distinct_names(value)
  if (is_plain_list) lapply(value, portable, otherwise) else otherwise(value)
}

portable_instance <- function(value, otherwise) {
  if (is(value, "SummarizedExperiment") || is(value, "ExpressionSet")) return(portable(scripts$interchange$take_apart(value)))
  if (is(value, "DataFrame")) return(portable_table(BiocGenerics::as.data.frame(value, optional = TRUE)))
  if (is(value, "GRanges")) return(portable_table(BiocGenerics::as.data.frame(value)))
  if (is(value, "Matrix") || is(value, "DelayedArray")) return(as(value, "matrix"))
  if (is(value, "Rle")) return(S4Vectors::decode(value))
  otherwise(value)
}

portable_table <- function(table) {
  row_names <- attr(table, "row.names")
  columns <- lapply(as.list(table), function(column) {
    if (inherits(column, "POSIXlt")) return(as.character(column))
    if (length(dim(column)) == 2) return(unname(apply(column, 1, paste, collapse = ";")))
    if (is.list(column)) vapply(column, paste, "", collapse = ";", USE.NAMES = FALSE) else portable(column, unclass)
  })
  # A subclass, such as that of DSS's results, can be given back if nothing else belongs to it.
  is_bare <- all(names(attributes(table)) %in% c("names", "row.names", "class"))
  as_data_frame(columns, nrow(table), if (is.character(row_names)) row_names, if (is_bare) class(table) else "data.frame")
}

as_data_frame <- function(columns, n_rows, row_names = NULL, classes = "data.frame") {
  structure(columns, class = classes,
            row.names = if (is.null(row_names)) .set_row_names(n_rows) else row_names)
}

unpack_strings <- function(bytes, n, missing) {
  strings <- readBin(bytes, "character", n)
  if (n > 0) Encoding(strings) <- "UTF-8"
  strings[missing] <- NA
  strings
}

pack_strings <- function(strings) {
  writeBin(enc2utf8(as.vector(strings)), raw(), useBytes = TRUE)
}

# The arguments in `extra` that `fun` takes.
arguments_for <- function(fun, extra) extra[names(extra) %in% setdiff(names(formals(fun)), "...")]

# Many R functions swallow a misspelt argument in their dots.
check_arguments <- function(extra, ...) {
  unknown <- setdiff(names(extra), unlist(lapply(list(...), function(fun) names(formals(fun)))))
  if (length(unknown)) fail("input", "R has no use for the argument ", toString(sQuote(unknown, FALSE)), ".")
}

# `fun` on `arguments`, where the user's further arguments replace `defaults`.
invoke_with <- function(fun, arguments, extra, defaults = list()) {
  check_arguments(extra, fun)
  defaults[names(extra)] <- extra
  invoke(fun, c(arguments, defaults))
}
