# The analysis model's part in compatible imputation (Bartlett et al., 2015), as docs/methods.md
# specifies it.

# `kind` is "linear", "logistic", "count" or "Cox". `design` gives the model's terms in any rows,
# with each offset as one more; `involves` lists the columns behind each of those terms.
analysis_model <- function(kind, formula, data) {
  terms <- delete.response(terms(formula))
  attr(terms, "intercept") <- 1L
  levels <- .getXlevels(terms, model.frame(terms, data, na.action = na.pass))
  offsets <- attr(terms, "offset")
  frame_of <- function(rows) suppressWarnings(model.frame(terms, rows, na.action = na.pass, xlev = levels))
  design <- function(rows) {
    frame <- frame_of(rows)
    cbind(model.matrix(terms, frame)[, -1, drop = FALSE], do.call(cbind, frame[offsets]))
  }
  labels <- lapply(attr(terms, "term.labels"), str2lang)[attr(model.matrix(terms, frame_of(data)), "assign")]
  labels <- c(labels, as.list(attr(terms, "variables"))[-1][offsets])
  outcomes <- all.vars(formula[[2]])
  list(
    kind = kind, design = design, involves = lapply(labels, all.vars), nonlinear = !vapply(labels, is.name, NA),
    covariates = all.vars(terms), outcomes = outcomes,
    stand_ins = if (kind == "Cox") c(all.vars(formula[[2]][[3]]), ".hazard") else outcomes,
    response = function(rows) suppressWarnings(eval(formula[[2]], rows, environment(formula)))
  )
}

# Draws the model's parameters, given its design `x`. The result has the coefficients, and the
# log-likelihood of some rows' outcomes at any linear predictors.
drawn_analysis <- function(kind, y, x) {
  switch(kind, linear = linear_analysis, logistic = logistic_analysis, count = count_analysis, Cox = cox_analysis)(y, x)
}

logistic_analysis <- function(y, x) {
  y <- 1 + (y != sort(y)[1])
  mode <- multinomial_mode(y, x, 2)
  list(beta = normal_about(mode$beta, mode$root), loglik = function(rows, eta) plogis((2 * y[rows] - 3) * eta, log.p = TRUE))
}

count_analysis <- function(y, x) {
  drawn <- drawn_counts(y, x)
  list(beta = drawn$beta, loglik = function(rows, eta) count_loglik(y[rows], exp(eta), drawn$alpha))
}

# Rows without an outcome say nothing of their covariates.
cox_analysis <- function(y, x) {
  known <- !is.na(y)
  fit <- survival::coxph(y[known] ~ survival::ridge(x[known, -1, drop = FALSE], theta = 1, scale = FALSE))
  beta <- c(0, coef(fit) + drop(rnorm(ncol(x) - 1) %*% chol(fit$var)))
  event <- ifelse(known, y[, "status"], 0)
  baseline <- replace(numeric(nrow(x)), known, drawn_baseline(y[known, "time"], event[known], exp(drop(x %*% beta))[known]))
  list(beta = beta, loglik = function(rows, eta) event[rows] * eta - baseline[rows] * exp(eta))
}

# The cumulative baseline hazard at each row's time. Ties are Efron's, as in coxph: of d tied events,
# each has left the risk set by a share j/d when j of them have happened.
drawn_baseline <- function(time, event, risk) {
  at <- match(time, sort(unique(time)))
  events <- drop(rowsum(event, at))
  when <- rep(seq_along(events), events)
  gone <- (sequence(events) - 1) / events[when]
  steps <- rexp(length(when)) / (rev(cumsum(rev(rowsum(risk, at))))[when] - gone * rowsum(risk * event, at)[when])
  by_time <- function(values) as.vector(tapply(values, factor(when, seq_along(events)), sum, default = 0))
  cumsum(by_time(steps))[at] - event * by_time(steps * gone)[at]
}

linear_analysis <- function(y, x) {
  y <- drop(scale(y))
  y[!is.finite(y)] <- 0
  beta <- drawn_linear(y, x)$beta
  eta <- drop(x %*% beta)
  weights <- rexp(length(y))
  known <- function(fit) replace(fit$coefficients, is.na(fit$coefficients), 0)

  # The bend is the part of the square that the straight line lacks. It is not extrapolated.
  ends <- range(eta)
  line <- known(lm.fit(cbind(1, eta), eta^2))
  square <- function(eta) eta^2 - line[1] - line[2] * eta
  bend <- known(lm.wfit(cbind(square(eta)), y - eta, weights))
  lean <- square(eta) * (y - eta)
  bend <- bend * max(0, 1 - 4 * sum(lean^2) / sum(lean)^2, na.rm = TRUE)
  mean_at <- function(eta) eta + bend * square(pmin(pmax(eta, ends[1]), ends[2]))
  residual <- y - mean_at(eta)
  slope <- known(suppressWarnings(glm.fit(cbind(1, eta), abs(residual), weights, family = quasipoisson())))
  spread_at <- function(eta) exp(slope[1] + slope[2] * eta)
  density <- three_normals(residual / spread_at(eta), weights)
  list(beta = beta, loglik = function(rows, eta) log(density((y[rows] - mean_at(eta)) / spread_at(eta)) / spread_at(eta)))
}

# The density of a mixture of three normals, fitted by EM. None may shrink onto a few errors.
three_normals <- function(errors, weights) {
  size <- sqrt(weighted.mean(errors^2, weights))
  share <- rep(1 / 3, 3)
  centre <- c(-0.7, 0, 0.7) * size
  spread <- rep(0.8, 3) * size
  parts <- function(e) matrix(vapply(1:3, function(j) share[j] * dnorm(e, centre[j], spread[j]), numeric(length(e))), ncol = 3)
  for (iteration in 1:30) {
    belongs <- parts(errors) + 1e-300
    belongs <- weights * belongs / rowSums(belongs)
    total <- colSums(belongs)
    share <- total / sum(total)
    centre <- colSums(belongs * errors) / total
    spread <- sqrt((colSums(belongs * outer(errors, centre, `-`)^2) + size^2) / (total + 1))
  }
  function(e) rowSums(parts(e)) + 1e-300
}

# The coefficients of the outcome's columns `y` in the regression of the auxiliaries `a` on them and
# on the analysis model's design `x`, drawn from their matrix normal distribution.
outcome_in_auxiliaries <- function(a, x, y) {
  given <- cbind(x, y)
  inverse <- chol2inv(chol(crossprod(given) + prior_precision(given)))
  slopes <- inverse %*% crossprod(given, a)
  errors <- crossprod(a - given %*% slopes) / max(1, nrow(a) - ncol(given))
  own <- ncol(x) + seq_len(ncol(y))
  noise <- matrix(rnorm(ncol(y) * ncol(a)), ncol(y))
  slopes[own, , drop = FALSE] + t(chol(inverse[own, own, drop = FALSE])) %*% noise %*% chol(errors + diag(1e-6, ncol(a)))
}
