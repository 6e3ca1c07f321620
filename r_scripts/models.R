# What is compared of a fitted model, whichever package fitted it.

# `df_of` gives the complete-data df of the test of a contrast matrix; `pooled_df` replaces that
# where imputations are pooled. `precision` is how far, in standard errors, the fit may be from its
# optimum.
estimates <- function(estimate, covariance, n, df_of = function(contrasts) Inf, pooled_df = NULL, precision = 0, fit = NULL) {
  if (!is.finite(precision) || precision > 0.01) stop("R's fit did not converge.")
  known <- names(estimate)[!is.na(estimate)]
  covariance <- as.matrix(covariance)
  if (nrow(covariance) > length(known)) covariance <- covariance[!is.na(estimate), !is.na(estimate), drop = FALSE]
  dimnames(covariance) <- list(known, known)
  list(estimate = estimate[known], covariance = covariance, n = n, df_of = df_of, pooled_df = pooled_df, precision = precision, fit = fit)
}

estimates_of <- function(fit, ...) UseMethod("estimates_of")

# For glm's `method`. glm.fit takes its covariance from the last step but one, so start it again.
to_convergence <- function(x, y, ..., start = NULL, etastart = NULL, mustart = NULL) {
  run <- function(...) suppressWarnings(glm.fit(x, y, ...))
  fit <- tryCatch(run(...), error = function(e) run(mustart = rep(mean(y), NROW(y)), ...))
  for (again in 1:20) {
    before <- fit$linear.predictors
    fit <- run(etastart = before, ...)
    fit$converged <- max(abs(fit$linear.predictors - before)) <= 1e-8 * max(abs(before), sd(y))
    if (fit$converged) break
  }
  fit
}

whole <- function(x) isTRUE(all.equal(x, round(x), tolerance = 1e-9))

# Weights that are not whole cannot be counts, unless they are the time at risk behind a rate.
has_sampling_weights <- function(fit) {
  weights <- model.weights(model.frame(fit))
  rates <- fit$family$link %in% c("log", "logit") && !whole(fit$y) && whole(fit$y * weights)
  !is.null(weights) && !whole(weights) && !rates
}

# `robust` is a type for sandwich::vcovHC, or NULL.
estimates_of.glm <- function(fit, robust = if (has_sampling_weights(fit)) "HC0") {
  triangle <- fit$R[seq_len(fit$rank), seq_len(fit$rank), drop = FALSE]
  rounding <- 100 * .Machine$double.eps * kappa(scale(triangle, FALSE, sqrt(colSums(triangle^2))))
  df <- if (fit$family$family %in% c("binomial", "poisson")) Inf else df.residual(fit)
  estimates(
    coef(fit), if (is.null(robust)) vcov(fit) else sandwich::vcovHC(fit, type = robust), nobs(fit),
    function(contrasts) df, df.residual(fit), if (fit$converged) rounding else Inf, fit
  )
}

estimates_of.coxph <- function(fit) {
  precision <- newton_distance(colSums(cbind(residuals(fit, "score", weighted = TRUE))), if (is.null(fit$naive.var)) fit$var else fit$naive.var)
  if (fit$iter >= fit$call$iter.max) precision <- Inf # its covariance is then of an earlier step
  estimates(coef(fit), vcov(fit), fit$n, pooled_df = fit$nevent - sum(!is.na(coef(fit))), precision = precision, fit = fit)
}

# geepack's sandwich, times G/(G - 1) for G subjects, as in Stata.
estimates_of.geeglm <- function(fit) {
  subjects <- length(fit$geese$clusz)
  estimates(coef(fit), vcov(fit) * subjects / (subjects - 1), nobs(fit), precision = if (fit$geese$error == 0) 0 else Inf, fit = fit)
}

# The visits that count, each with its .weight. Those left out still count in the lags.
with_mean_weight_one <- function(formula, visits, weights) {
  rows <- weighted_rows(formula, visits, substitute(weights))
  rows$.visit <- factor(rows$.visit, levels(visits$.visit))
  rows$.weight <- rows$.weight / mean(rows$.weight)
  rows
}

# geepack's "unstructured" misplaces the visits after a gap, so each pair gets its own parameter.
visit_pairs <- function(subject, visit) {
  pairs <- unlist(lapply(split(as.integer(visit), subject), function(v) if (length(v) > 1) combn(v, 2, paste, collapse = " ")))
  1 * outer(pairs, unique(pairs), `==`)
}

# mmrm takes no offset, so it is moved to the left.
without_offset <- function(formula) {
  terms <- terms(formula)
  offsets <- as.list(attr(terms, "variables"))[-1][attr(terms, "offset")]
  left <- Reduce(function(left, offset) call("-", left, call("(", offset[[2]])), offsets, formula[[2]])
  reformulate(c("1", attr(terms, "term.labels")), call("I", left), attr(terms, "intercept") == 1, environment(formula))
}

newton_distance <- function(gradient, covariance) sqrt(abs(drop(c(gradient) %*% covariance %*% c(gradient))))

estimates_of.mmrm <- function(fit) {
  distance <- newton_distance(fit$tmb_object$gr(fit$theta_est), mmrm::component(fit, "theta_vcov"))
  estimates(
    mmrm::component(fit, "beta_est"), mmrm::component(fit, "beta_vcov"), mmrm::component(fit, "n_obs"),
    function(contrasts) mmrm::df_md(fit, contrasts)$denom_df, precision = distance, fit = fit
  )
}

estimates_of.lmerModLmerTest <- function(fit) {
  df_of <- function(contrasts) lmerTest::contestMD(fit, contrasts)$DenDF
  estimates(lme4::fixef(fit), vcov(fit), nobs(fit), df_of, precision = merMod_distance(fit), fit = fit)
}

estimates_of.glmerMod <- function(fit) {
  estimates(lme4::fixef(fit), vcov(fit), nobs(fit), precision = merMod_distance(fit), fit = fit)
}

merMod_distance <- function(fit) {
  slopes <- fit@optinfo$derivs # of the deviance
  if (fit@optinfo$conv$opt != 0) return(Inf)
  if (is.null(slopes) || lme4::isSingular(fit)) return(0)
  newton_distance(slopes$gradient / 2, solve(slopes$Hessian / 2))
}
