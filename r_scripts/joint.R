# The shared-random-effects model (Wu and Carroll, 1988), by maximising its likelihood from lme4's
# fit under missing at random. `dropout` holds the terms of the log-odds of leaving before a visit.
joint_model <- function(formula, random, dropout, data, long, mixed_model) {
  full <- all_visits(data, long)
  subject <- as.integer(factor(full[[long$id]]))
  y <- outcome_of(formula, full)
  if (!"yp" %in% names(full)) full$yp <- carried_forward(y, subject, lag = 1)
  used <- complete.cases(model.frame(formula, full, na.action = na.pass))
  status <- visit_status(!is.na(y), subject)
  at_risk <- !is.na(carried_forward(y, subject, lag = 1)) & previous_status(status, full$.visit) != "D" & subject %in% subject[used]
  at_risk <- at_risk & full$.visit %in% full$.visit[at_risk & status == "D"]
  left <- status[at_risk] == "D"
  intercepts <- 1 * outer(full$.visit[at_risk], unique(full$.visit[at_risk]), `==`)
  s <- independent_columns(cbind(intercepts, design_of(learnt_from(dropout, full), full)[at_risk, , drop = FALSE]))
  hazard <- glm(left ~ 0 + s, binomial)

  mar <- mixed_model(full)
  unit <- sigma(mar$fit)
  x <- matching(design_of(formula, full, like = full), mar)[used, , drop = FALSE]
  z <- sqrt(sum(used)) * qr.Q(qr(design_of(random, full)[used, , drop = FALSE]))
  residual <- (y - offset_of(formula, full))[used] - x %*% mar$estimate
  # Parameters: the coefficients' moves in standard errors, the random effects' root and the log of
  # the residual SD in `unit`s, the hazard's moves, and its slopes in the random effects.
  q <- ncol(z)
  roots <- list(t(chol(mar$covariance)), t(chol(vcov(hazard))))
  sizes <- c(beta = ncol(x), root = q * (q + 1) / 2, sigma = 1, alpha = ncol(s), link = q)
  rows <- split(seq_len(sum(used)), subject[used])
  alike <- split(rows, vapply(rows, function(own) paste(signif(z[own, ], 12), collapse = " "), ""))

  log_likelihood <- function(theta) {
    part <- split(theta, rep(names(sizes), sizes))
    # Steeper slopes stretch all the log-odds. Taking them as an angle straightens that ridge.
    angle <- sqrt(sum(part$link^2))
    if (angle > atan(25)) return(-Inf)
    stretch <- 1 / cos(angle)
    link <- 2 * part$link * if (angle > 0) tan(angle) / angle else 1
    root <- matrix(0, q, q)
    root[lower.tri(root, TRUE)] <- part$root
    r <- drop(residual - x %*% roots[[1]] %*% part$beta) / unit
    total <- 0
    centre <- spread <- numeric(max(subject)) # of the random effects' part in the log-odds, given y
    for (group in alike) {
      loadings <- z[group[[1]], , drop = FALSE] %*% root
      v <- tcrossprod(loadings) + diag(exp(2 * part$sigma), nrow(loadings))
      own <- matrix(r[unlist(group)], nrow(v))
      lever <- solve(v, loadings %*% link)
      total <- total - (ncol(own) * c(determinant(2 * pi * unit^2 * v)$modulus) + sum(own * solve(v, own))) / 2
      centre[as.integer(names(group))] <- crossprod(own, lever)
      spread[as.integer(names(group))] <- sqrt(max(0, sum(link^2) - sum(lever * loadings %*% link)))
    }
    who <- subject[at_risk]
    step <- 1 / sqrt(9 + 4 * max(spread)^2) # fine enough for the normal and the logistic curves
    nodes <- step * seq(-ceiling(7 / step), ceiling(7 / step))
    odds <- stretch * drop(s %*% (coef(hazard) + roots[[2]] %*% part$alpha)) + centre[who] + outer(spread[who], nodes)
    total + sum(log(exp(rowsum(plogis((2 * left - 1) * odds, log.p = TRUE), who)) %*% dnorm(nodes) * step))
  }

  start <- c(numeric(ncol(x)), diag(0.8, q)[lower.tri(diag(q), TRUE)], 0, numeric(ncol(s) + q))
  scales <- rep(c(1, 0.1, 0.05, 1, 0.1), sizes)
  control <- list(fnscale = -1, parscale = scales, reltol = 1e-14, maxit = 500)
  best <- optim(start, log_likelihood, method = "BFGS", hessian = TRUE, control = control)
  covariance <- solve(-best$hessian)
  score <- apply(diag(1e-4 * scales), 2, function(h) log_likelihood(best$par + h) - log_likelihood(best$par - h)) / (2e-4 * scales)
  # On a flat ridge optim can stop early. Newton's step must be under a thousandth of an SE.
  at_maximum <- best$convergence == 0 && all(eigen(covariance, TRUE)$values > 0) && sum(score * covariance %*% score) < 1e-6
  beta <- seq_len(ncol(x))
  found <- estimates(
    mar$estimate + drop(roots[[1]] %*% best$par[beta]), roots[[1]] %*% covariance[beta, beta] %*% t(roots[[1]]),
    sum(used), precision = if (at_maximum) 0 else Inf
  )
  c(found, log_likelihood = best$value)
}
