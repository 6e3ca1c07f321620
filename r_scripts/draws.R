# Regressions whose parameters are drawn, as docs/methods.md specifies under "Imputation".
# Every design has its intercept first, and its other columns in units of the weak prior's SD, so
# that the prior of their coefficients is standard normal.

# A function that codes values like `observed` in those units: 5 for each SD of a number, and 2.5
# for a level's departure from the mean level.
prior_coding <- function(observed) {
  seen <- observed[!is.na(observed)]
  values <- sort(unique(seen))
  if (length(values) < 2) return(function(v) matrix(0, length(v), 0))
  if (is.numeric(seen) && length(values) > 2) {
    centre <- mean(seen)
    unit <- sd(seen) / 5
    return(function(v) cbind((v - centre) / unit))
  }
  contrasts <- contr.helmert(length(values))
  contrasts <- 2.5 * scale(contrasts, colMeans(contrasts[match(seen, values), , drop = FALSE]), sqrt(colSums(contrasts^2)))
  if (!is.numeric(seen)) return(function(v) contrasts[match(v, values), , drop = FALSE])
  function(v) cbind(contrasts[1] + (v - values[1]) * diff(contrasts[, 1]) / diff(values))
}

prior_precision <- function(x) diag(c(1e-4, rep(1, ncol(x) - 1)), ncol(x))

normal_about <- function(centre, root, sigma = 1) centre + sigma * backsolve(root, rnorm(length(centre)))

drawn_linear <- function(y, x) {
  centre <- mean(y)
  root <- chol(crossprod(x) + prior_precision(x))
  estimate <- drop(backsolve(root, backsolve(root, crossprod(x, y - centre), transpose = TRUE)))
  sigma <- sqrt(sum((y - centre - x %*% estimate)^2) / rchisq(1, max(1, nrow(x) - ncol(x))))
  estimate[1] <- estimate[1] + centre
  list(beta = normal_about(estimate, root, sigma), sigma = sigma)
}

# Newton's method on the log posterior. `at` gives the log-likelihood, its score and its information.
posterior_mode <- function(at, start, prior) {
  height <- function(fit, beta) fit$loglik - sum(beta * prior %*% beta) / 2
  beta <- start
  fit <- at(beta)
  for (iteration in 1:100) {
    root <- chol(fit$information + prior)
    half <- backsolve(root, fit$score - prior %*% beta, transpose = TRUE)
    step <- drop(backsolve(root, half))
    if (sum(half^2) < 0.01) return(list(beta = beta + step, root = root))
    for (halving in 1:30) {
      tried <- at(beta + step)
      if (isTRUE(height(tried, beta + step) >= height(fit, beta))) break
      step <- step / 2
    }
    beta <- beta + step
    fit <- tried
  }
  stop("An imputation model did not converge.")
}

log_shares <- function(eta) {
  eta <- eta - eta[cbind(seq_len(nrow(eta)), max.col(eta, "first"))]
  eta - log(rowSums(exp(eta)))
}

# `y` holds codes 1 to k; with two, this is logistic regression.
multinomial_mode <- function(y, x, k, start = NULL) {
  others <- seq_len(k - 1)
  at <- function(beta) {
    logs <- log_shares(cbind(0, x %*% matrix(beta, ncol(x))))
    p <- exp(logs[, -1, drop = FALSE])
    information <- if (k > 2) -crossprod(do.call(cbind, lapply(others, function(j) x * p[, j]))) else diag(ncol(x))
    for (j in others) {
      own <- (j - 1) * ncol(x) + seq_len(ncol(x))
      information[own, own] <- crossprod(x * sqrt(p[, j] * (1 - p[, j])))
    }
    list(loglik = sum(logs[cbind(seq_along(y), y)]), score = c(crossprod(x, outer(y, others + 1, `==`) - p)), information = information)
  }
  # Each level's slopes are shrunk to the mean level's, so that the reference does not matter.
  prior <- kronecker(2 * (diag(k - 1) - 1 / k), prior_precision(x))
  posterior_mode(at, if (is.null(start)) numeric(nrow(prior)) else start, prior)
}

# logit P(y <= j) = cut_j - x'beta. The cuts come first, in place of the intercept.
ordinal_mode <- function(y, x, k, start = NULL) {
  cuts <- seq_len(k - 1)
  upper <- cbind(outer(y, cuts, `==`), -x[, -1, drop = FALSE])
  lower <- cbind(outer(y - 1, cuts, `==`), -x[, -1, drop = FALSE])
  at <- function(beta) {
    a <- ifelse(y == k, 1, plogis(drop(upper %*% beta)))
    b <- ifelse(y == 1, 0, plogis(drop(lower %*% beta)))
    if (any(a <= b)) return(list(loglik = -Inf))
    da <- a * (1 - a) / (a - b)
    db <- b * (1 - b) / (a - b)
    scores <- upper * da - lower * db
    bend <- crossprod(upper, upper * (da * (1 - 2 * a))) - crossprod(lower, lower * (db * (1 - 2 * b)))
    list(loglik = sum(log(a - b)), score = colSums(scores), information = crossprod(scores) - bend)
  }
  if (is.null(start) || !is.finite(at(start)$loglik)) start <- c(qlogis(cumsum(tabulate(y, k))[cuts] / length(y)), numeric(ncol(x) - 1))
  posterior_mode(at, start, diag(rep(c(1e-4, 1), c(k - 1, ncol(x) - 1)), length(start)))
}

# Counts with variance mu + alpha mu^2.
drawn_counts <- function(y, x) {
  mode_at <- function(alpha, start) {
    posterior_mode(function(beta) {
      mu <- exp(drop(x %*% beta))
      list(
        loglik = sum(count_loglik(y, mu, alpha)), score = drop(crossprod(x, (y - mu) / (1 + alpha * mu))),
        information = crossprod(x * sqrt(mu / (1 + alpha * mu)))
      )
    }, start, prior_precision(x))
  }
  alpha <- 0
  fit <- mode_at(0, c(log(mean(y) + 0.01), numeric(ncol(x) - 1)))
  for (round in 1:3) {
    mu <- exp(drop(x %*% fit$beta))
    weights <- 1 / (1 + alpha * mu)^2
    excess <- (y - mu)^2 * nrow(x) / max(1, nrow(x) - ncol(x)) - mu
    alpha <- sum(weights * excess) / sum(weights * mu^2)
    if (alpha < 2 * sqrt(2 / sum(weights * mu^2))) alpha <- 0
    fit <- mode_at(alpha, fit$beta)
    if (alpha == 0) break
  }
  list(beta = normal_about(fit$beta, fit$root), alpha = alpha)
}

count_loglik <- function(y, mu, alpha) {
  if (alpha == 0) y * log(mu) - mu else y * log(mu) - (y + 1 / alpha) * log1p(alpha * mu)
}

# A method is made from a column's observed values. Given the column `y` and the design `x` in the
# rows to learn from, it offers `values` for each row of `new`, with their `log_weights`: `times`
# draws of a number, or every level of a category.
by_normal <- function(observed) {
  function(y, x, new, times) {
    drawn <- drawn_linear(y, x)
    equally_likely(rnorm(nrow(new) * times, new %*% drawn$beta, drawn$sigma), times)
  }
}

by_counts <- function(observed) {
  function(y, x, new, times) {
    drawn <- drawn_counts(y, x)
    most <- 3 * max(observed, 1)
    mu <- rep(pmin(exp(drop(new %*% drawn$beta)), most), times)
    counts <- if (drawn$alpha == 0) rpois(length(mu), mu) else rnbinom(length(mu), 1 / drawn$alpha, mu = mu)
    equally_likely(pmin(counts, most), times)
  }
}

equally_likely <- function(values, times) {
  list(values = values, log_weights = matrix(0, length(values) / times, times), drawn = TRUE)
}

by_category <- function(observed, ordered = FALSE) {
  levels <- sort(unique(observed))
  k <- length(levels)
  last <- NULL
  function(y, x, new, times) {
    if (k == 1) return(equally_likely(rep(levels, nrow(new)), 1))
    last <<- (if (ordered) ordinal_mode else multinomial_mode)(match(y, levels), x, k, last$beta)
    beta <- normal_about(last$beta, last$root)
    log_weights <- if (ordered) {
      below <- plogis(outer(-drop(new %*% c(0, beta[-seq_len(k - 1)])), sort(beta[seq_len(k - 1)]), `+`))
      log(cbind(below, 1) - cbind(0, below))
    } else {
      log_shares(cbind(0, new %*% matrix(beta, ncol(x))))
    }
    list(values = rep(levels, each = nrow(new)), log_weights = log_weights)
  }
}
