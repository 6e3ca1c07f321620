# mice's own imputations, with the same methods and predictors as pybridge. For each incomplete
# column it gives the mean of the imputed values or, for a factor, the share of level `tracked`.
# If `outcome` is a column's position, it also gives the coefficients of its regression on `terms`.
# Each figure comes with its variance between imputations. Needs common.R.
# If `shifted` is a column's position, it is then imputed once more with mice's delta adjustment.
check_mice <- function(data, levels, ordered, methods, predictors, tracked, m, sweeps, seed,
                       outcome = 0, terms = NULL, family = "gaussian", event = NA,
                       light = 0, shifted = 0, delta = 0, lowest = -Inf) {
  if (light == 1) methods <- with_light_augmentation(methods)
  centre <- ifelse(levels > 0, 0, colMeans(data, na.rm = TRUE))
  spread <- ifelse(levels > 0, 1, vapply(data, sd, 0, na.rm = TRUE))
  data[] <- scale(data, centre, spread) # mice drops predictors with a small variance
  data <- with_factors(data, levels, ordered)
  matrix <- matrix(predictors, ncol(data), byrow = TRUE, dimnames = list(names(data), names(data)))
  imputed <- suppressWarnings(mice::mice(
    data, m, methods, matrix, maxit = sweeps, seed = seed, printFlag = FALSE,
    remove.collinear = FALSE, nnet.MaxNWts = 1e5
  ))
  if (shifted > 0) imputed$imp[[shifted]][] <- with_delta(imputed, shifted, delta / spread[shifted], (lowest - centre[shifted]) / spread[shifted])
  raw <- function(values, j) if (levels[j] > 0) as.numeric(as.character(values)) else centre[j] + spread[j] * values
  means <- sapply(which(methods != ""), function(j) {
    vapply(imputed$imp[[j]], function(v) mean(if (levels[j] > 0) raw(v, j) == tracked[j] else raw(v, j)), 0)
  })
  found <- list(mean = colMeans(means), mean_variance = apply(means, 2, var))
  if (outcome == 0) return(found)
  coefficients <- t(sapply(mice::complete(imputed, "all"), function(one) {
    y <- raw(one[[outcome]], outcome)
    for (j in terms) one[[j]] <- if (levels[j] > 0) factor(one[[j]], ordered = FALSE) else raw(one[[j]], j)
    one <- cbind(one, y = if (!is.na(event)) y == event else if (family == "gaussian") y else pmax(y, 0), w = 1, offset = 0)
    coef(fit_model(one, family, names(data)[terms], TRUE))[-1]
  }))
  coefficients <- matrix(coefficients, m)
  c(found, list(estimate = colMeans(coefficients), estimate_variance = apply(coefficients, 2, var)))
}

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

# For each completed data set, column j again: by `post` for a number, by mnar.logreg for two levels.
with_delta <- function(imputed, j, delta, lowest) {
  lapply(mice::complete(imputed, "all"), function(one) {
    one[[j]] <- imputed$data[[j]]
    own <- function(value) setNames(ifelse(seq_along(one) == j, value, ""), names(one))
    how <- if (is.factor(one[[j]])) {
      list(method = own("mnar.logreg"), blots = setNames(list(list(ums = sprintf("%.12f", delta))), names(one)[j]))
    } else {
      list(method = own(imputed$method[j]), post = own(sprintf("imp[[j]][, i] <- pmax(imp[[j]][, i] + %.17g, %.17g)", delta, lowest)))
    }
    settings <- list(one, 1, predictorMatrix = imputed$predictorMatrix, maxit = 1, printFlag = FALSE, remove.collinear = FALSE)
    suppressWarnings(do.call(mice::mice, c(settings, how)))$imp[[j]][[1]]
  })
}
