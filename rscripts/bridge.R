# The R side of the bridge: running a call, and helpers that the other files share.

used <- new.env()
# The other files' environments, by name. Python fills it.
scripts <- new.env()

fail <- function(kind, ...) {
  stop(structure(class = c("methbridge_error", "error", "condition"),
                 list(message = paste0(...), call = NULL, kind = kind)))
}

# Load packages, or tell Python which one to have installed.
need <- function(...) {
  for (package in c(...)) {
    if (!nzchar(system.file(package = package))) fail("missing_package", package)
    # What a package says as it loads, such as that its imports clash, is not about the user's data.
    suppressWarnings(suppressPackageStartupMessages(loadNamespace(package)))
    used[[package]] <- as.character(getNamespaceVersion(package))
  }
}

# Call by name, so that a message or a stored call never holds a deparsed matrix.
invoke <- function(fun, arguments) {
  frame <- new.env(parent = globalenv())
  symbols <- sprintf("argument_%d", seq_along(arguments))
  for (i in seq_along(arguments)) assign(symbols[i], arguments[[i]], frame)
  frame$fun <- fun
  eval(as.call(c(quote(fun), stats::setNames(lapply(symbols, as.name), names(arguments)))), frame)
}

run <- function(fun, arguments, seed, export = TRUE) {
  warnings <- character()
  reply <- tryCatch(
    withCallingHandlers(
      {
        if (!is.null(seed)) set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
        value <- invoke(fun, arguments)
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
  c(reply, list(warnings = warnings, versions = c(list(R = format(getRversion())), as.list(used))))
}

# Reduce a value to vectors, matrices, data frames and lists of those.
portable <- function(value) {
  if (is.data.frame(value)) return(portable_table(value))
  if (isS4(value) && !is.function(value)) return(portable_instance(value))
  if (inherits(value, c("Date", "POSIXt", "numeric_version")) || is.complex(value)) return(as.character(value))
  if (is.list(value)) return(lapply(unclass(value), portable))
  if (is.null(value) || is.atomic(value)) return(value)
  paste(deparse(value), collapse = "\n")
}

portable_instance <- function(value) {
  if (is(value, "SummarizedExperiment")) return(portable(scripts$interchange$take_apart(value)))
  if (is(value, "DataFrame")) return(portable_table(BiocGenerics::as.data.frame(value, optional = TRUE)))
  if (is(value, "GRanges")) return(portable_table(BiocGenerics::as.data.frame(value)))
  if (is(value, "Matrix") || is(value, "DelayedArray")) return(as(value, "matrix"))
  if (is(value, "Rle")) return(S4Vectors::decode(value))
  if (is.list(value)) return(lapply(stats::setNames(value@.Data, names(value)), portable))
  sapply(slotNames(value), function(name) portable(slot(value, name)), simplify = FALSE)
}

portable_table <- function(table) {
  row_names <- attr(table, "row.names")
  columns <- lapply(as.list(table), function(column) {
    if (inherits(column, "POSIXlt")) return(as.character(column))
    if (length(dim(column)) == 2) return(unname(apply(column, 1, paste, collapse = ";")))
    if (is.list(column)) vapply(column, paste, "", collapse = ";", USE.NAMES = FALSE) else portable(column)
  })
  as_data_frame(columns, nrow(table), if (is.character(row_names)) row_names)
}

as_data_frame <- function(columns, n_rows, row_names = NULL) {
  structure(columns, class = "data.frame",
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

# Any function, named as "package::name" or found on the search path.
call_by_name <- function(name, arguments) {
  parts <- strsplit(name, "::", fixed = TRUE)[[1]]
  if (length(parts) == 2) need(parts[1])
  fun <- if (length(parts) == 2) getExportedValue(parts[1], parts[2]) else get(name, globalenv(), mode = "function")
  is_cohort <- function(value) is.list(value) && !is.null(value[["methbridge_class"]])
  invoke(fun, lapply(arguments, function(value) if (is_cohort(value)) scripts$interchange$assemble(value) else value))
}
