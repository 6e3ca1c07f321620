# Exchanging imputations with mice. `long` stacks the incomplete data (.imp = 0) and each
# completion, under safe names; `titles` are the real names, and `levels` a list with the levels
# of each factor, whose cells are codes from 0. `model` says how each column was imputed.
write_mids <- function(long, titles, levels, classes, labels, model, path) {
  long <- as.data.frame(long)
  for (j in which(classes %in% c("factor", "ordered"))) {
    long[[j + 2]] <- factor(long[[j + 2]], seq_along(levels[[j]]) - 1, levels[[j]], ordered = classes[j] == "ordered")
  }
  original <- long[long$.imp == 0, -(1:2), drop = FALSE]
  filled <- is.na(original) & !is.na(long[long$.imp == 1, -(1:2), drop = FALSE])
  imputed <- suppressWarnings(mice::as.mids(long, where = is.na(original) & rep(colSums(filled) > 0, each = nrow(filled))))

  # mice builds formulas from column names, so the real ones go in afterwards.
  real <- setNames(titles, names(original))
  rename <- function(x) setNames(x, real[names(x)])
  for (part in c("data", "imp", "method", "nmis", "post", "blots", "calltype")) {
    if (!is.null(names(imputed[[part]]))) imputed[[part]] <- rename(imputed[[part]])
  }
  imputed$blocks[] <- lapply(imputed$blocks, function(block) unname(real[block]))
  imputed$blocks <- rename(imputed$blocks)
  imputed$formulas <- rename(lapply(imputed$formulas, function(formula) {
    as.formula(do.call(substitute, list(formula, lapply(real, as.name))), globalenv())
  }))
  imputed$visitSequence <- unname(real[imputed$visitSequence])
  colnames(imputed$where) <- titles
  dimnames(imputed$predictorMatrix) <- list(titles, titles)
  for (j in which(classes == "Date")) imputed$data[[j]] <- .Date(imputed$data[[j]])
  for (j in which(classes == "POSIXct")) imputed$data[[j]] <- .POSIXct(imputed$data[[j]], "UTC")
  for (j in which(nzchar(labels))) attr(imputed$data[[j]], "label") <- labels[j]

  # as.mids fills these in with mice's defaults, which are not what was run.
  imputed$method <- setNames(model$methods, titles)
  imputed$predictorMatrix[] <- matrix(model$predictors, length(titles), byrow = TRUE)
  imputed["loggedEvents"] <- list(NULL)
  if (model$sweeps > 0) {
    axes <- list(titles, seq_len(model$sweeps), paste("Chain", seq_len(imputed$m)))
    imputed$iteration <- model$sweeps
    imputed$chainMean <- array(model$means, lengths(axes), axes)
    imputed$chainVar <- array(model$variances, lengths(axes), axes)
  }
  saveRDS(imputed, path)
  list(m = imputed$m)
}

read_mids <- function(path) {
  imputed <- readRDS(path)
  if (!mice::is.mids(imputed)) stop("the file does not hold a mids object")
  stacked <- do.call(rbind, lapply(0:imputed$m, function(i) mice::complete(imputed, i)))
  kind <- function(v) {
    known <- intersect(c("ordered", "factor", "Date", "POSIXct"), class(v))
    c(known, if (is.numeric(v) || is.logical(v)) "numeric" else "character")[1]
  }
  cells <- function(v) if (kind(v) == "character") as.character(v) else as.numeric(v) - is.factor(v)
  label <- function(v) as.character(c(attr(v, "label", exact = TRUE), "")[1])
  methods <- unname(imputed$method[names(stacked)])
  list(
    m = imputed$m, titles = names(stacked), columns = lapply(unname(stacked), cells),
    levels = lapply(unname(stacked), function(v) as.character(levels(v))),
    classes = vapply(unname(stacked), kind, ""), labels = vapply(unname(imputed$data), label, ""),
    methods = ifelse(is.na(methods), "", methods)
  )
}
