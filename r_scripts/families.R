# Models whose optimisers or Hessians need standardised columns. Each is fitted to those, and its
# estimates are taken back to the raw scale.

standardised_design <- function(formula, rows) {
  x <- independent_columns(model.matrix(formula, rows))
  c(standardised(x), list(names = colnames(x)))
}

raw_estimates <- function(estimate, covariance, back, names, n, precision = 0) {
  estimates(setNames(drop(back %*% estimate), names), back %*% covariance %*% t(back), n, pooled_df = n - length(names), precision = precision)
}

# The standard errors are those of the information at the penalised estimate.
fit_firth <- function(formula, data, weights = NULL) {
  data$.weight <- if (is.null(substitute(weights))) 1 else eval(substitute(weights), data)
  rows <- usable_rows(formula, subset(data, .weight > 0))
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

# glm.nb's own errors take the dispersion as known; these are from the joint information.
fit_negative_binomial <- function(formula, data) {
  rows <- usable_rows(formula, data)
  design <- standardised_design(formula, rows)
  x <- design$x
  y <- outcome_of(formula, rows)
  exposure <- offset_of(formula, rows)
  fit <- MASS::glm.nb(y ~ 0 + x + offset(exposure), control = glm.control(1e-12, 100))
  found <- c(coef(fit), -log(fit$theta))
  last <- length(found)
  minus_log_likelihood <- function(at) -sum(dnbinom(y, exp(-at[last]), mu = exp(x %*% at[-last] + exposure), log = TRUE))
  back <- rbind(cbind(design$back, 0), diag(last)[last, ])
  covariance <- solve(optimHess(found, minus_log_likelihood))
  raw_estimates(found, covariance, back, c(design$names, "log(alpha)"), nrow(x), if (fit$converged) 0 else Inf)
}

fit_ordinal <- function(formula, data) {
  rows <- usable_rows(formula, data)
  design <- standardised_design(formula, rows)
  x <- design$x[, -1, drop = FALSE]
  y <- factor(eval(formula[[2]], rows))
  fit <- MASS::polr(if (ncol(x)) y ~ x else y ~ 1, Hess = TRUE, control = list(reltol = 1e-15, maxit = 2000))
  back <- diag(ncol(x) + length(fit$zeta))
  slopes <- seq_len(ncol(x))
  back[slopes, slopes] <- design$back[-1, -1]
  back[ncol(x) + seq_along(fit$zeta), slopes] <- rep(-design$back[1, -1], each = length(fit$zeta))
  names <- c(design$names[-1], names(fit$zeta))
  raw_estimates(c(coef(fit), fit$zeta), vcov(fit), back, names, nrow(x), if (fit$convergence == 0) 0 else Inf)
}

fit_multinomial <- function(formula, data) {
  rows <- usable_rows(formula, data)
  design <- standardised_design(formula, rows)
  x <- design$x
  y <- factor(eval(formula[[2]], rows))
  fit <- nnet::multinom(y ~ 0 + x, Hess = TRUE, reltol = 1e-15, maxit = 2000, trace = FALSE, MaxNWts = 1e5)
  back <- diag(nlevels(y) - 1) %x% design$back
  names <- paste(rep(levels(y)[-1], each = ncol(x)), design$names)
  raw_estimates(c(t(rbind(coef(fit)))), solve(fit$Hessian), back, names, nrow(x), if (fit$convergence == 0) 0 else Inf)
}
