# The selection model logit P(y missing) = s'alpha + gamma * y, in base R.

# The rows with every predictor, whether or not they have the outcome, and their standardised
# designs. Sampling weights are scaled to a mean of 1.
selection_problem <- function(data, formula, missing_model, family, weights = NULL, sampling = FALSE) {
  w <- if (is.null(substitute(weights))) rep(1, nrow(data)) else eval(substitute(weights), data)
  y <- outcome_of(formula, data)
  offset <- offset_of(formula, data)
  x <- design_of(formula, data, like = data[which(w > 0), , drop = FALSE])
  rows <- which(complete.cases(x, offset) & w > 0)
  estimable <- colnames(independent_columns(x[intersect(rows, which(!is.na(y))), , drop = FALSE]))
  s <- standardised(independent_columns(design_of(missing_model, data)[rows, , drop = FALSE]))$x
  found <- list(y = y[rows], s = s, w = w[rows] / if (sampling) mean(w[rows]) else 1, offset = offset[rows])
  c(found, standardised(x[rows, estimable, drop = FALSE]), list(family = family(), sampling = sampling))
}

# Coefficients on the raw scale, averaged over the imputations.
averaged <- function(problems, fit) {
  each <- lapply(problems, function(one) lapply(fit(one), function(values) drop(one$back %*% values)))
  sapply(names(each[[1]]), function(name) colMeans(do.call(rbind, lapply(each, `[[`, name))), simplify = FALSE)
}

at_gamma <- function(problems, gamma) {
  averaged(problems, function(one) list(estimate = selection_model(one)$maximise(gamma, far = TRUE)))
}

# ISNI from its definition: the difference quotient of the coefficients at gamma = -e and +e.
index_by_differences <- function(problems) {
  models <- lapply(problems, function(one) c(one, selection_model(one)))
  index <- averaged(models, function(one) {
    e <- 0.003 / if (one$family$family == "binomial") 1 else sd(one$y, na.rm = TRUE)
    list(isni = (one$maximise(e) - one$maximise(-e)) / (2 * e))
  })
  under_mar <- lapply(models, function(one) {
    raw_estimates(coef(one$outcome), one$covariance, one$back, colnames(one$x), length(one$y))
  })
  c(index, combined(under_mar)[c("estimate", "std_error", "n")])
}

# ISNI's standard errors take weights as frequencies, and a normal variance at its maximum.
isni_covariance <- function(outcome, sampling) {
  if (sampling) return(sandwich::vcovHC(outcome, type = "HC0"))
  size <- sum(outcome$prior.weights)
  dispersion <- switch(outcome$family$family,
    binomial = , poisson = 1,
    gaussian = deviance(outcome) / size,
    sum(residuals(outcome, "pearson")^2) / (size - outcome$rank)
  )
  summary(outcome)$cov.unscaled * dispersion
}

selection_model <- function(data) {
  seen <- !is.na(data$y)
  x <- data$x
  s <- data$s
  y <- data$y[seen]
  family <- data$family$family
  outcome <- glm(y ~ 0 + x[seen, , drop = FALSE], data$family, weights = data$w[seen], offset = data$offset[seen], method = to_convergence)
  absence <- suppressWarnings(glm.fit(s, !seen, data$w, family = binomial(), control = glm.control(1e-12, 100)))
  beta <- seq_len(ncol(x))
  alpha <- ncol(x) + seq_len(ncol(s))
  centre <- if (family == "binomial") 0 else mean(y)
  inverse_link <- data$family$linkinv

  log_likelihood <- function(theta, gamma) {
    mu <- inverse_link(drop(x %*% theta[beta]) + data$offset)
    odds <- drop(s %*% theta[alpha])
    phi <- exp(theta[length(theta)])
    stays <- function(y) plogis(-odds[seen] - gamma * (y - centre), log.p = TRUE)
    kept <- if (family == "binomial") y * stays(1) + (1 - y) * stays(0) else stays(y)
    grid <- outcome_grid(family, mu[!seen], phi)
    lost <- log(rowSums(grid$weight * plogis(odds[!seen] + gamma * (grid$y - centre))))
    sum(data$w[seen] * (log_density(family, y, mu[seen], phi) + kept)) + sum(data$w[!seen] * lost)
  }

  # Newton's method, keeping the curvature at gamma = 0, where it is block diagonal.
  theta <- c(coef(outcome), coef(absence), log(deviance(outcome) / sum(data$w[seen])))
  last <- length(theta)
  free <- !family %in% c("binomial", "poisson")
  along <- function(value) log_likelihood(replace(theta, last, value), 0)
  if (free) theta[last] <- optimize(along, theta[last] + c(-2, 2), maximum = TRUE, tol = 1e-10)$maximum
  inverse <- matrix(0, last, last)
  inverse[beta, beta] <- summary(outcome)$cov.unscaled * if (free) exp(theta[last]) else 1
  inverse[alpha, alpha] <- solve(crossprod(s, absence$weights * s) + diag(1e-4, ncol(s)))
  inverse[last, last] <- 1 / if (free) drop(-optimHess(theta[last], along)) else 1
  root <- t(chol(inverse))
  maximise <- function(gamma, far = FALSE) {
    if (far) {
      whitened <- function(z) -log_likelihood(theta + drop(root %*% z), gamma)
      return((theta + root %*% optim(0 * theta, whitened, method = "BFGS", control = list(reltol = 1e-14, maxit = 500))$par)[beta])
    }
    for (iteration in 1:4) {
      slope <- apply(1e-3 * root, 2, function(h) log_likelihood(theta + h, gamma) - log_likelihood(theta - h, gamma))
      theta <- theta + drop(root %*% slope) / 2e-3
    }
    theta[beta]
  }
  list(maximise = maximise, outcome = outcome, covariance = isni_covariance(outcome, data$sampling))
}

log_density <- function(family, y, mu, phi) {
  switch(family,
    binomial = y * log(mu) + (1 - y) * log1p(-mu),
    poisson = y * log(mu) - mu - lgamma(y + 1),
    gaussian = dnorm(y, mu, sqrt(phi), log = TRUE),
    Gamma = dgamma(y, 1 / phi, scale = mu * phi, log = TRUE),
    inverse.gaussian = -(log(2 * pi * phi * y^3) + (y - mu)^2 / (phi * mu^2 * y)) / 2
  )
}

# Values that a missing outcome could take, a row for each mean, with their probabilities.
outcome_grid <- function(family, mu, phi) {
  positive <- function(variance) mu * exp(outer(sqrt(log1p(variance / mu^2)), seq(-20, 8, by = 0.25)))
  y <- switch(family,
    binomial = outer(0 * mu, 0:1, `+`),
    poisson = outer(qpois(1e-13, mu), 0:(30 + 16 * sqrt(max(mu))), `+`),
    gaussian = outer(mu, sqrt(phi) * seq(-7.2, 7.2, by = 0.4), `+`),
    Gamma = positive(phi * mu^2),
    inverse.gaussian = positive(phi * mu^3)
  )
  weight <- exp(log_density(family, y, mu, phi)) * if (family %in% c("Gamma", "inverse.gaussian")) y else 1
  list(y = y, weight = weight / rowSums(weight))
}
