# The user's own R code and function calls, with their files, plots and printed text.

# Put R objects in place of the lists that stand for cohorts and formulas. A formula sees the variables of `scope`.
restored <- function(value, scope = globalenv()) {
  if (!is.list(value) || is.object(value)) return(value)
  if (!is.null(value[["methbridge_formula"]])) return(as_formula(value[["methbridge_formula"]], scope))
  if (!is.null(value[["methbridge_class"]])) {
    cohort <- scripts$interchange$assemble(value)
    attach_packages(attr(class(cohort), "package"))
    return(cohort)
  }
  value[] <- lapply(value, restored, scope)
  value
}

as_formula <- function(text, scope) {
  parsed <- tryCatch(str2lang(text), error = function(condition) NULL)
  if (!is.call(parsed) || !identical(parsed[[1]], quote(`~`))) fail("input", sQuote(text, FALSE), " is not an R formula.")
  eval(parsed, scope)
}

# Evaluate `work` in the user's folder. What it draws and prints goes to `outputs`.
in_session <- function(work, folder, as_handle) {
  pages <- tempfile()
  dir.create(pages)
  devices <- integer()
  settings <- options(device = function(...) {
    grDevices::png(paste0(tempfile(sprintf("%04d-", length(devices)), pages), "-%04d.png"), 840, 600, res = 110)
    devices <<- c(devices, grDevices::dev.cur())
  })
  scratch <- if (dir.exists(folder)) setwd(folder) else getwd()
  sinks <- sink.number()
  sink(printed <- tempfile())
  on.exit({
    while (sink.number() > sinks) sink()
    for (device in intersect(devices, grDevices::dev.list())) grDevices::dev.off(device)
    outputs$printed <- readChar(printed, file.size(printed), useBytes = TRUE)
    outputs$plots <- lapply(list.files(pages, full.names = TRUE), function(page) readBin(page, "raw", file.size(page)))
    unlink(c(pages, printed), recursive = TRUE)
    options(settings)
    setwd(scratch)
  })
  result <- withVisible(work())
  # These draw themselves only when printed, as at R's prompt.
  if (!as_handle && result$visible && inherits(result$value, c("ggplot", "trellis"))) {
    print(result$value)
    result <- list(value = NULL, visible = FALSE)
  }
  outputs$visible <- result$visible
  need(names(utils::sessionInfo()$otherPkgs))
  if (as_handle) structure(list(result$value), class = "methbridge_unconverted") else result$value
}

evaluate <- function(code, inputs, folder, as_handle) {
  in_session(function() {
    expressions <- parse(text = code, keep.source = FALSE, encoding = "UTF-8")
    symbols <- all.names(expressions)
    named <- unique(symbols[which(symbols %in% c("::", ":::")) + 1])
    for (package in Filter(is_installed, named)) attach_depends(package)
    scope <- new.env(parent = globalenv())
    eval(expressions, list2env(restored(inputs, scope), scope))
  }, folder, as_handle)
}

# Any function, named as "package::name" or found on the search path.
call_by_name <- function(name, arguments, folder, as_handle) {
  in_session(function() {
    parts <- strsplit(name, "::", fixed = TRUE)[[1]]
    if (length(parts) == 2) attach_depends(parts[1])
    arguments <- restored(arguments)
    fun <- if (length(parts) == 2) getExportedValue(parts[1], parts[2]) else get(name, globalenv(), mode = "function")
    invoke(fun, arguments)
  }, folder, as_handle)
}

describe <- function(object) paste(utils::capture.output(if (isS4(object)) show(object) else print(object)), collapse = "\n")

part_names <- function(object) as.list(names(parts_of(object)))

part <- function(object, name) parts_of(object)[[name]]

contents <- function(object) portable(object, dismantle)

# For `portable`: what has no Python form becomes its parts, or else its source.
dismantle <- function(object) {
  if (is.function(object) || is.language(object) || is.environment(object)) return(paste(deparse(object), collapse = "\n"))
  if (is.atomic(object)) return(structure(as.vector(unclass(object)), dim = attr(object, "dim"), dimnames = attr(object, "dimnames")))
  parts <- lapply(parts_of(object), portable, dismantle)
  if (has_distinct_names(parts)) parts else unname(parts)
}

# The items of a list, or the slots of an S4 object.
parts_of <- function(object) {
  if (is.list(object)) return(stats::setNames(unclass(object)[seq_along(unclass(object))], attr(object, "names")))
  if (isS4(object)) sapply(slotNames(object), slot, object = object, simplify = FALSE) else list()
}

serialized <- function(object) serialize(object, NULL)

unserialized <- function(bytes) hold(unserialize(as.raw(bytes)))
