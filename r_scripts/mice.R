# mice's own imputations, with the methods and predictors that pybridge used.

# A list of completed data sets. `method` goes with the columns `imputed`; the others of `used`
# only predict. `predictors` lists each imputed column's, where that is not all the others.
impute_by_mice <- function(data, used, imputed, method, m, sweeps, predictors = NULL, by = NULL, light = FALSE) {
  within_groups(data, used, imputed, m, by, function(group) run_mice(group[used], imputed, method, m, sweeps, predictors, light))
}

# `complete` gives m versions of the columns `imputed` for one group's rows. Empty rows stay empty.
within_groups <- function(data, used, imputed, m, by, complete) {
  rows <- which(rowSums(!is.na(data[setdiff(used, ".hazard")])) > 0)
  sets <- rep(list(data), m)
  for (group in if (length(by)) split(rows, data[rows, by], drop = TRUE) else list(rows)) {
    completed <- complete(data[group, , drop = FALSE])
    for (i in seq_len(m)) sets[[i]][group, imputed] <- completed[[i]]
  }
  sets
}

run_mice <- function(data, imputed, method, m, sweeps, predictors, light) {
  methods <- setNames(method[match(names(data), imputed)], names(data))
  methods[is.na(methods)] <- ""
  categorical <- vapply(data, is.factor, NA) | methods %in% c("logreg", "polyreg", "polr")
  # Numbers are standardised, since mice drops predictors with a small variance.
  values <- lapply(data, function(column) sort(unique(column)))
  coded <- data
  coded[categorical] <- lapply(data[categorical], factor)
  coded[!categorical] <- lapply(data[!categorical], function(column) (column - mean(column, na.rm = TRUE)) / spread_of(column))
  matrix <- mice::make.predictorMatrix(coded)
  for (j in seq_along(predictors)) matrix[imputed[j], ] <- names(data) %in% predictors[[j]]
  if (light) methods[] <- with_light_augmentation(methods)
  found <- suppressWarnings(mice::mice(coded, m, methods, matrix, maxit = sweeps, printFlag = FALSE, remove.collinear = FALSE, nnet.MaxNWts = 1e5))
  lapply(mice::complete(found, "all"), function(set) {
    for (name in imputed) {
      holes <- is.na(data[[name]])
      drawn <- set[[name]][holes]
      data[[name]][holes] <- if (categorical[name]) values[[name]][as.integer(drawn)] else mean(data[[name]], na.rm = TRUE) + spread_of(data[[name]]) * drawn
    }
    data[imputed]
  })
}

spread_of <- function(column) max(sd(column, na.rm = TRUE), 1e-300)

# Long data: each visit's value is a column, predicted by all the others and by the terms `extra`.
# `impute` is impute_by_mice or impute_by_chains.
impute_long <- function(impute, data, long, used, imputed, method, m, sweeps, extra = ~1, by = NULL, ...) {
  full <- all_visits(data, long)
  wide <- by_subject(full, c(used, by))
  plain <- model.matrix(reformulate(c("1", all.vars(extra))), wide)
  terms <- independent_columns(cbind(plain, model.matrix(extra, wide)))[, -seq_len(qr(plain)$rank), drop = FALSE]
  wide[sprintf(".term%d", seq_len(ncol(terms)))] <- as.data.frame(terms)
  varies <- vapply(wide, function(column) length(unique(na.omit(column))), 0)
  wide[varies == 1] <- lapply(wide[varies == 1], function(column) rep(na.omit(column)[1], length(column)))
  own <- method[match(sub("\\.\\.[0-9]+$", "", names(wide)), imputed)]
  incomplete <- varies > 1 & vapply(wide, anyNA, NA)
  sets <- impute(wide, setdiff(names(wide)[varies > 1], by), names(wide)[incomplete], own[incomplete], m, sweeps, by = by, ...)
  lapply(sets, by_visit, full = full, names = imputed)
}

# What mice(data) gives with no options, for the columns `used`. Long data go in wide form.
# mice skips a column that it finds constant or collinear, which must not be one that is `needed`.
impute_by_default <- function(data, used, needed, long = NULL) {
  if (!is.null(long)) {
    full <- all_visits(data, long)
    wide <- by_subject(full, used)
    sets <- lapply(impute_by_default(wide, names(wide), NULL), by_visit, full = full, names = used)
  } else {
    found <- suppressWarnings(mice::mice(droplevels(data[used]), printFlag = FALSE))
    sets <- lapply(mice::complete(found, "all"), function(set) {
      for (name in used) data[[name]][] <- if (is.logical(data[[name]])) as.logical(set[[name]]) else set[[name]]
      data
    })
  }
  if (anyNA(sets[[1]][needed])) stop("mice left a column of the model unimputed, as constant or collinear.")
  sets
}

# The Nelson-Aalen hazard at each row's own time, which stands in for that time as a predictor.
cumulative_hazard <- function(outcome) {
  curve <- survival::survfit(outcome ~ 1, ctype = 1)
  hazard <- curve$cumhaz[findInterval(outcome[, "time"], curve$time)]
  replace(hazard, is.na(outcome), mean(hazard[!is.na(outcome)]))
}

# For each column, the mean of its imputed values or, if not continuous, the share of its mode.
imputed_means <- function(set, observed, continuous, discrete, group = rep(1, nrow(set))) {
  unlist(lapply(c(continuous, discrete), function(name) {
    holes <- is.na(observed[[name]]) & !is.na(set[[name]])
    values <- set[[name]][holes]
    if (name %in% discrete) values <- values == mode_of(observed[[name]])
    tapply(values, factor(group[holes]), mean)
  }))
}

mode_of <- function(column) sort(unique(column))[which.max(table(factor(column)))]

# Before fitting a categorical column, mice adds pseudo-observations of every level near the
# predictors' means. Where a predictor is strong they flatten its slope. These are the same
# methods with a hundredth of that weight.
with_light_augmentation <- function(methods) {
  scope <- new.env(parent = asNamespace("mice"))
  scope$augment <- function(y, ...) {
    augmented <- get("augment", asNamespace("mice"))(y, ...)
    added <- seq_along(augmented$w) > length(y)
    augmented$w[added] <- augmented$w[added] / 100
    augmented
  }
  categorical <- methods %in% c("logreg", "polyreg", "polr")
  for (name in paste0("mice.impute.", unique(methods[categorical]))) {
    method <- getExportedValue("mice", name)
    environment(method) <- scope
    assign(paste0(name, "_light"), method, globalenv())
  }
  paste0(methods, ifelse(categorical, "_light", ""))
}
