# The model of being observed, and inverse probability weighting with glm and sandwich.

# Who was at risk, who came, and what was known before. A row is observed if it has all of `needed`;
# a visit, if every earlier one was too. Those who lack one of `set_aside` take no part.
attendance_of <- function(formula, data, needed, set_aside = NULL, long = NULL) {
  complete <- function(names) rowSums(is.na(data[names])) == 0
  if (is.null(long)) {
    kept <- complete(set_aside) & rowSums(!is.na(data)) > 0
    return(list(data = data, history = data, observed = complete(needed) & kept, at_risk = kept, subject = seq_len(nrow(data))))
  }
  data <- history <- all_visits(data, long)
  subject <- data[[long$id]]
  first <- as.integer(data$.visit) == 1
  kept <- complete(set_aside)
  observed <- ave(1 * (complete(needed) & kept), subject, FUN = cumprod) == 1
  changing <- setdiff(names(data), c(attr(data, "by_visit"), attr(data, "by_subject"), "yp"))
  history[changing] <- lapply(data[changing], carried_forward, subject, lag = 1)
  if (!"yp" %in% names(data)) history$yp <- carried_forward(outcome_of(formula, data), subject, lag = 1)
  for (name in c(changing, "yp")) { # Nothing is known before the first visit; any constant says so.
    known <- sort(history[[name]])
    if (length(known)) history[[name]][first] <- known[round((length(known) - 1) / 2) + 1]
  }
  at_risk <- kept & ifelse(first, any(first & kept & !observed), c(FALSE, head(observed, -1)))
  list(data = data, history = history, observed = observed, at_risk = at_risk, subject = subject, visit = data$.visit)
}

# Each visit has its own intercept, and the first visit its own coefficients.
being_observed <- function(attendance, missing_model) {
  risk <- attendance$at_risk
  s <- design_of(learnt_from(missing_model, attendance$history), attendance$history)[risk, , drop = FALSE]
  if (!is.null(attendance$visit)) {
    visit <- as.integer(attendance$visit)[risk]
    s <- cbind(s, outer(visit, 2:nlevels(attendance$visit), `==`), s * (visit == 1))
  }
  s <- standardised(independent_columns(s))$x
  suppressWarnings(glm(attendance$observed[risk] ~ 0 + s, binomial, epsilon = 1e-13, maxit = 100, x = TRUE))
}

# Likelihood-ratio tests between models of being observed, each within the next.
mechanism_tests <- function(attendance, models) {
  fits <- lapply(models, being_observed, attendance = attendance)
  list(chi_square = -diff(sapply(fits, deviance)), df = -diff(sapply(fits, df.residual)), n = sum(attendance$at_risk))
}

# The estimates, and the rows used with their weights in .weight.
weighted_fit <- function(formula, family, attendance, missing_model, stabilise, trim) {
  model <- being_observed(attendance, missing_model)
  observed <- attendance$observed
  risk <- attendance$at_risk
  visit <- attendance$visit
  share <- if (stabilise && !is.null(visit)) ave(1 * observed, visit, FUN = sum) / sum(observed[as.integer(visit) == 1]) else 1
  weights_at <- function(alpha) {
    chance <- replace(rep(1, length(risk)), risk, plogis(model$x %*% alpha))
    (share / ave(chance, attendance$subject, FUN = cumprod))[observed]
  }
  untrimmed <- weights_at(coef(model))
  rows <- cbind(attendance$data[observed, , drop = FALSE], .weight = pmin(untrimmed, quantile(untrimmed, trim)))
  fit <- glm(formula, family, rows, weights = .weight, method = to_convergence)
  # Heavy rows pull the fit towards themselves; inflating their residuals undoes that.
  scores <- sandwich::estfun(fit) / (1 - pmin(hatvalues(fit), 0.75))

  # Estimating the weights adds (dU/d alpha) I^-1 S to each subject's score U.
  slope <- apply(1e-5 * diag(ncol(model$x)), 2, function(h) {
    change <- log(weights_at(coef(model) + h) / weights_at(coef(model) - h)) / 2e-5
    colSums(scores * change * (rows$.weight == untrimmed))
  })
  own <- sandwich::estfun(model) %*% vcov(model) %*% t(matrix(slope, ncol(scores)))
  total <- rowsum(rbind(scores, own), c(attendance$subject[observed], attendance$subject[risk]))
  bread <- sandwich::bread(fit) / sum(observed)
  covariance <- bread %*% crossprod(total) %*% t(bread) * nrow(total) / (nrow(total) - 1)
  precision <- estimates_of(fit, robust = NULL)$precision
  c(estimates(coef(fit), covariance, nobs(fit), precision = precision), list(rows = rows))
}
