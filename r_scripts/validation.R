# Fit checks and validation.

# From R's own influence functions.
fit_checks <- function(fit) {
  if (inherits(fit, "coxph")) {
    return(list(concordance = survival::concordance(fit)$concordance, largest_residual = max(abs(residuals(fit, "deviance")))))
  }
  c(
    list(
      largest_residual = max(abs(rstandard(fit)), na.rm = TRUE),
      largest_leverage = max(hatvalues(fit)),
      largest_cooks_distance = max(cooks.distance(fit), na.rm = TRUE)
    ),
    if (fit$family$family == "binomial") discrimination(predict(fit), fit$y)
  )
}

discrimination <- function(eta, y) {
  list(auc = survival::concordance(y ~ round(eta, 10))$concordance, brier = mean((y - plogis(eta))^2))
}

# The pooled coefficients applied to other data sets, with the figures averaged over those.
# `family` is a glm's, or NULL for a Cox model.
external_performance <- function(found, formula, family, like, sets) {
  coefficients <- colMeans(stacked(found, function(one) one$estimate))
  each <- lapply(sets, function(set) {
    set$.eta <- drop(matching(design_of(formula, set, like), found[[1]]) %*% coefficients)
    set$.offset <- offset_of(formula, set)
    recalibration <- as.formula(call("~", formula[[2]], quote(.eta + offset(.offset))))
    set <- usable_rows(recalibration, set)
    fit <- if (is.null(family)) coxph(recalibration, set, eps = 1e-11) else glm(recalibration, family, set, method = to_convergence)
    binary <- identical(fit$family$family, "binomial")
    unlist(c(list(calibration_slope = coef(fit)[[".eta"]]), if (binary) discrimination(set$.eta + set$.offset, fit$y)))
  })
  as.list(Reduce(`+`, each) / length(each))
}

# Optimism of a logistic model with nothing missing and nothing selected.
optimism_by_rms <- function(formula, data, resamples) {
  x <- standardised(independent_columns(model.matrix(formula, data)))$x[, -1]
  y <- outcome_of(formula, data)
  optimism <- rms::validate(rms::lrm(y ~ x, x = TRUE, y = TRUE), B = resamples)[, "optimism"]
  list(optimism = unname(c(optimism["Dxy"] / 2, optimism[c("B", "Slope")])))
}
