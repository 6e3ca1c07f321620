# The selection model logit P(y missing) = s'alpha + gamma * y, in base R. Needs common.R.

# The coefficients at one gamma, averaged over any imputations.
check_selection <- function(data, family, gamma) {
  over_standardised(data, function(one) list(estimate = selection_model(one, family)$maximise(gamma, far = TRUE)))
}

# ISNI from its definition: the difference quotient of the coefficients at gamma = -e and +e.
check_isni_derivative <- function(data, family) {
  e <- 0.003 / if (family == "binomial") 1 else sd(data$y, na.rm = TRUE)
  over_standardised(data, function(one) {
    model <- selection_model(one, family)
    list(isni = (model$maximise(e) - model$maximise(-e)) / (2 * e), estimate = model$under_mar)
  })
}

over_standardised <- function(data, fit) {
  scaled <- standardise(standardise(data, design_names(data, "s"))$data)
  fits <- each_imputation(scaled$data, fit)
  mean_of <- function(name) drop(scaled$back %*% colMeans(do.call(rbind, lapply(fits, `[[`, name))))
  sapply(names(fits[[1]]), mean_of, simplify = FALSE)
}

selection_model <- function(data, family) {
  seen <- !is.na(data$y)
  x <- as.matrix(data[design_names(data)])
  s <- as.matrix(data[design_names(data, "s")])
  y <- data$y[seen]
  outcome <- fit_model(data[seen, ], family)
  absence <- suppressWarnings(glm.fit(s, !seen, data$w, family = binomial(), control = glm.control(1e-12, 100)))
  beta <- seq_len(ncol(x))
  alpha <- ncol(x) + seq_len(ncol(s))
  centre <- if (family == "binomial") 0 else mean(y)
  inverse_link <- glm_family(family)$linkinv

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
  list(maximise = maximise, under_mar = coef(outcome))
}

log_density <- function(family, y, mu, phi) {
  switch(family,
    binomial = y * log(mu) + (1 - y) * log1p(-mu),
    poisson = y * log(mu) - mu - lgamma(y + 1),
    gaussian = dnorm(y, mu, sqrt(phi), log = TRUE),
    gamma = dgamma(y, 1 / phi, scale = mu * phi, log = TRUE),
    inverse_gaussian = -(log(2 * pi * phi * y^3) + (y - mu)^2 / (phi * mu^2 * y)) / 2
  )
}

# Values that a missing outcome could take, a row for each mean, with their probabilities.
outcome_grid <- function(family, mu, phi) {
  positive <- function(variance) mu * exp(outer(sqrt(log1p(variance / mu^2)), seq(-20, 8, by = 0.25)))
  y <- switch(family,
    binomial = outer(0 * mu, 0:1, `+`),
    poisson = outer(qpois(1e-13, mu), 0:(30 + 16 * sqrt(max(mu))), `+`),
    gaussian = outer(mu, sqrt(phi) * seq(-7.2, 7.2, by = 0.4), `+`),
    gamma = positive(phi * mu^2),
    inverse_gaussian = positive(phi * mu^3)
  )
  weight <- exp(log_density(family, y, mu, phi)) * if (family %in% c("gamma", "inverse_gaussian")) y else 1
  list(y = y, weight = weight / rowSums(weight))
}
