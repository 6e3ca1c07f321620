# Models of dropout that is not at random. Needs common.R.

# Reference-based conditional means (Wolbers et al., 2022), then a linear model: what multiple
# imputation tends to as m grows. `data` has every planned visit, sorted by id and visit, with the
# design x1, x2, ... and the design a1, a2, ... of the mean assumed after dropout.
check_reference <- function(data, covariance) {
  fit <- function(frame) {
    frame <- transform(frame, id = factor(id), visit = factor(visit), y = y - offset)
    mmrm::mmrm(as.formula(sprintf("y ~ 0 + %s + %s(visit | id)", paste(design_names(data), collapse = " + "), covariance)), frame)
  }
  model <- fit(data[!is.na(data$y), ])
  sigma <- mmrm::VarCorr(model)
  mean <- drop(as.matrix(data[design_names(data, "a")]) %*% coef(model)) + data$offset
  data$y <- mean + unsplit(lapply(split(data$y - mean, data$id), function(r) {
    seen <- !is.na(r)
    if (any(seen)) drop(sigma[, seen, drop = FALSE] %*% solve(sigma[seen, seen], r[seen])) else numeric(length(r))
  }), data$id)
  list(estimate = unname(coef(fit(data))))
}

# The shared-random-effects likelihood, from each subject's full covariance matrix. `data` stacks
# the outcome's rows (part 0: x, z, y) and those at risk of dropout (part 1: s, with y = 1 if left).
# It gives the log-likelihood at `theta`, and what is gained by climbing further from there.
check_joint <- function(data, theta) {
  columns <- function(rows, prefix) as.matrix(rows[design_names(data, prefix)])
  sizes <- vapply(c("x", "z", "s"), function(prefix) length(design_names(data, prefix)), 0)
  q <- sizes[2]
  subjects <- lapply(split(data, data$id), function(one) {
    seen <- one[one$part == 0, ]
    risk <- one[one$part == 1, ]
    list(x = columns(seen, "x"), z = columns(seen, "z"), y = seen$y, s = columns(risk, "s"), sign = 2 * risk$y - 1)
  })
  nodes <- seq(-7, 7, by = 0.2)
  log_likelihood <- function(theta) {
    part <- split(theta, rep(1:5, c(sizes[1], q * (q + 1) / 2, 1, sizes[3], q)))
    root <- matrix(0, q, q)
    root[upper.tri(root, TRUE)] <- part[[2]]
    sum(vapply(subjects, function(one) {
      loadings <- one$z %*% t(root)
      v <- tcrossprod(loadings) + diag(exp(2 * part[[3]]), length(one$y))
      r <- one$y - one$x %*% part[[1]]
      lever <- loadings %*% part[[5]]
      t <- sum(lever * solve(v, r)) + sqrt(max(0, sum(part[[5]]^2) - sum(lever * solve(v, lever)))) * nodes
      stay <- if (length(one$sign)) exp(colSums(plogis(one$sign * outer(drop(one$s %*% part[[4]]), t, `+`), log.p = TRUE))) else 1
      log(sum(stay * dnorm(nodes) * 0.2)) - (determinant(2 * pi * v)$modulus + sum(r * solve(v, r))) / 2
    }, 0))
  }
  value <- log_likelihood(theta)
  climbed <- optim(theta, log_likelihood, method = "BFGS", control = list(fnscale = -1, maxit = 3))
  list(log_likelihood = value, gain = climbed$value - value)
}
