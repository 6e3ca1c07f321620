# Fit checks and validation. Needs common.R.

# The first data set's fit checks, from R's own influence functions.
check_fit_checks <- function(data, family) {
  fit <- fit_model(data, family)
  if (family == "cox") {
    return(list(
      concordance = survival::concordance(fit)$concordance,
      largest_residual = max(abs(residuals(fit, "deviance")))
    ))
  }
  c(
    list(
      largest_residual = max(abs(rstandard(fit)), na.rm = TRUE),
      largest_leverage = max(hatvalues(fit)),
      largest_cooks_distance = max(cooks.distance(fit), na.rm = TRUE)
    ),
    if (family == "binomial") discrimination(predict(fit), data$y)
  )
}

discrimination <- function(eta, y) {
  list(auc = survival::concordance(y ~ round(eta, 10))$concordance, brier = mean((y - plogis(eta))^2))
}

# x1 is a linear predictor made elsewhere. Figures are averaged over the imputations.
check_external <- function(data, family) {
  found <- each_imputation(data, function(one) {
    slope <- list(calibration_slope = tail(coef(fit_model(one, family, "x1", TRUE)), 1))
    unlist(c(lapply(slope, unname), if (family == "binomial") discrimination(one$x1 + one$offset, one$y)))
  })
  as.list(Reduce(`+`, found) / length(found))
}

# Optimism of a logistic model with nothing missing and nothing selected. x1 is the intercept.
check_optimism <- function(data, resamples, seed) {
  set.seed(seed)
  fit <- rms::lrm(reformulate(design_names(data)[-1], "y"), standardise(data)$data, x = TRUE, y = TRUE)
  optimism <- rms::validate(fit, B = resamples)[, "optimism"]
  list(optimism = unname(c(optimism["Dxy"] / 2, optimism[c("B", "Slope")])))
}
