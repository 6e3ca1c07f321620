# Models whose optimisers or Hessians need standardised columns. Each is fitted to those, and its
# estimates are taken back to the raw scale.

standardised_design <- function(formula, rows) {
  x <- independent_columns(model.matrix(formula, rows))
  c(standardised(x), list(names = colnames(x)))
}

raw_estimates <- function(estimate, covariance, back, names, n, precision = 0, people = n) {
  estimates(setNames(drop(back %*% estimate), names), back %*% covariance %*% t(back), n, pooled_df = people - length(names), precision = precision)
}

# The standard errors are those of the information at the penalised estimate.
fit_firth <- function(formula, data, weights = NULL) {
  rows <- weighted_rows(formula, data, substitute(weights))
  design <- standardised_design(formula, rows)
  x <- design$x
  y <- outcome_of(formula, rows)
  control <- logistf::logistf.control(maxit = 1000, lconv = 1e-10, gconv = 1e-10, xconv = 1e-10)
  arguments <- list(y ~ 0 + x, data.frame(y, x = I(x)), weights = rows$.weight, offset = offset_of(formula, rows))
  fit <- do.call(logistf::logistf, c(arguments, list(pl = FALSE, control = control)))
  risk <- plogis(drop(x %*% coef(fit)) + arguments$offset)
  covariance <- solve(crossprod(x, rows$.weight * risk * (1 - risk) * x))
  raw_estimates(coef(fit), covariance, design$back, design$names, nrow(x), if (fit$iter[1] < 1000) 0 else Inf)
}

# The rows that count, each with its .weight. `weights` is an expression, or NULL.
weighted_rows <- function(formula, data, weights) {
  data$.weight <- if (is.null(weights)) 1 else eval(weights, data)
  usable_rows(formula, subset(data, .weight > 0))
}

# The rows' weights, and the errors they call for. Weights that are not whole cannot be counts.
# Sampling weights are brought to mean 1, for the optimisers' sake.
weighting_of <- function(rows, robust) {
  if (is.null(robust)) robust <- !whole(rows$.weight)
  list(weights = rows$.weight / if (robust) mean(rows$.weight) else 1, robust = robust)
}

# `each` gives every row's log-likelihood. The sandwich takes their scores by central differences.
likelihood_estimates <- function(found, covariance, each, weighting, back, names, converged) {
  weights <- weighting$weights
  if (weighting$robust) {
    scores <- apply(1e-5 * diag(length(found)), 1, function(h) (each(found + h) - each(found - h)) / 2e-5)
    covariance <- covariance %*% crossprod(weights * scores) %*% covariance
  }
  people <- if (weighting$robust) length(weights) else sum(weights)
  raw_estimates(found, covariance, back, names, length(weights), if (converged) 0 else Inf, people)
}

# glm.nb's own errors take the dispersion as known; these are from the joint information.
fit_negative_binomial <- function(formula, data, weights = NULL, robust = NULL) {
  rows <- weighted_rows(formula, data, substitute(weights))
  weighting <- weighting_of(rows, robust)
  w <- weighting$weights
  design <- standardised_design(formula, rows)
  x <- design$x
  y <- outcome_of(formula, rows)
  exposure <- offset_of(formula, rows)
  fit <- MASS::glm.nb(y ~ 0 + x + offset(exposure), weights = w, control = glm.control(1e-12, 100))
  found <- c(coef(fit), -log(fit$theta))
  last <- length(found)
  each <- function(at) dnbinom(y, exp(-at[last]), mu = exp(drop(x %*% at[-last]) + exposure), log = TRUE)
  back <- rbind(cbind(design$back, 0), diag(last)[last, ])
  covariance <- solve(optimHess(found, function(at) -sum(w * each(at))))
  likelihood_estimates(found, covariance, each, weighting, back, c(design$names, "log(alpha)"), fit$converged)
}

fit_ordinal <- function(formula, data, weights = NULL, robust = NULL) {
  rows <- weighted_rows(formula, data, substitute(weights))
  weighting <- weighting_of(rows, robust)
  w <- weighting$weights
  design <- standardised_design(formula, rows)
  x <- design$x[, -1, drop = FALSE]
  y <- factor(eval(formula[[2]], rows))
  slopes <- seq_len(ncol(x))
  cuts <- ncol(x) + seq_len(nlevels(y) - 1)
  # polr's own start is a binomial glm, which large weights send astray.
  start <- c(0 * slopes, qlogis(head(cumsum(tapply(w, y, sum)), -1) / sum(w)))
  control <- list(reltol = 1e-15, maxit = 2000, fnscale = mean(w))
  fit <- MASS::polr(if (ncol(x)) y ~ x else y ~ 1, weights = w, start = start, Hess = TRUE, control = control)
  each <- function(at) {
    edges <- c(-Inf, at[cuts], Inf)
    eta <- drop(x %*% at[slopes])
    log(plogis(edges[as.integer(y) + 1] - eta) - plogis(edges[as.integer(y)] - eta))
  }
  back <- diag(max(cuts))
  back[slopes, slopes] <- design$back[-1, -1]
  back[cuts, slopes] <- rep(-design$back[1, -1], each = length(cuts))
  names <- c(design$names[-1], names(fit$zeta))
  likelihood_estimates(c(coef(fit), fit$zeta), vcov(fit), each, weighting, back, names, fit$convergence == 0)
}

fit_multinomial <- function(formula, data, weights = NULL, robust = NULL) {
  rows <- weighted_rows(formula, data, substitute(weights))
  weighting <- weighting_of(rows, robust)
  w <- weighting$weights
  design <- standardised_design(formula, rows)
  x <- design$x
  y <- factor(eval(formula[[2]], rows))
  fit <- nnet::multinom(y ~ 0 + x, weights = w, Hess = TRUE, reltol = 1e-15, maxit = 2000, trace = FALSE, MaxNWts = 1e5)
  each <- function(at) {
    eta <- cbind(0, x %*% matrix(at, ncol(x)))
    eta[cbind(seq_along(y), as.integer(y))] - log(rowSums(exp(eta)))
  }
  back <- diag(nlevels(y) - 1) %x% design$back
  names <- paste(rep(levels(y)[-1], each = ncol(x)), design$names)
  likelihood_estimates(c(t(rbind(coef(fit)))), solve(fit$Hessian), each, weighting, back, names, fit$convergence == 0)
}
