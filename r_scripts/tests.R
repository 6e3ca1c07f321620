# Joint tests of a model's terms.

# The contrasts that test the terms in these positions. One that is inside an untested interaction
# is averaged over its partners: their numbers are centred, and their levels weighted equally.
term_contrasts <- function(fitted, formula, data, positions) {
  frame <- model.frame(formula, data, drop.unused.levels = TRUE)
  x <- model.matrix(terms(frame), frame)
  inside <- attr(terms(frame), "factors") > 0
  kept <- colnames(matching(x, fitted))
  do.call(rbind, lapply(positions, function(term) {
    own <- intersect(colnames(x)[attr(x, "assign") == term], kept)
    larger <- setdiff(which(colSums(inside[inside[, term], , drop = FALSE]) == sum(inside[, term])), positions)
    if (!length(larger)) return(1 * outer(own, kept, `==`))
    for (j in which(rowSums(inside[, larger, drop = FALSE]) > 0 & !inside[, term])) frame[[j]] <- centred(frame[[j]])
    recoded <- model.matrix(terms(frame), frame)[, kept, drop = FALSE]
    shares <- qr.coef(qr(recoded), x[, kept, drop = FALSE])[own, , drop = FALSE]
    tested <- kept %in% colnames(x)[attr(x, "assign") %in% setdiff(positions, term)]
    shares[, tested] <- 0
    shares
  }))
}

centred <- function(variable) {
  if (is.logical(variable)) variable <- factor(variable)
  if (!is.factor(variable)) return(variable - rep(colMeans(as.matrix(variable)), each = NROW(variable)))
  contrasts(variable) <- contr.treatment(levels(variable)) - 1 / nlevels(variable)
  variable
}

# Wald's test on one data set; D1 or D2 by mitml, which mice calls, on several.
wald_test <- function(found, contrasts, method = "D1") {
  tested <- lapply(found, linear, contrasts)
  k <- nrow(contrasts)
  df <- complete_df(found, contrasts)
  precision <- max(sapply(tested, `[[`, "precision"))
  q <- t(stacked(tested, function(one) one$estimate))
  if (ncol(q) == 1 || all(q == q[, 1])) {
    covariance <- Reduce(`+`, lapply(tested, `[[`, "covariance")) / ncol(q)
    z <- q[, 1] / sqrt(diag(covariance))
    return(list(statistic = sum(z * solve(cov2cor(covariance), z)) / k, k = k, df = df, precision = precision))
  }
  # mitml loses the name of a single parameter, so it gets one more, which is not tested.
  unit <- sqrt(diag(tested[[1]]$covariance))
  names <- paste0("b", seq_len(k + 1))
  u <- array(diag(k + 1), c(k + 1, k + 1, ncol(q)), list(names, names, NULL))
  u[1:k, 1:k, ] <- sapply(tested, function(one) one$covariance / outer(unit, unit))
  q <- `rownames<-`(rbind(q / unit, 0), names)
  small_sample <- if (method == "D1" && is.finite(df)) df
  test <- suppressWarnings(mitml::testConstraints(qhat = q, uhat = u, constraints = names[1:k], method = method, df.com = small_sample))$test
  list(statistic = max(0, test[1, "F.value"]), k = k, df = test[1, "df2"], precision = precision)
}

# The likelihood ratio: on several data sets, Meng and Rubin's D3 with every parameter pooled.
likelihood_ratio_test <- function(found, contrasts) {
  k <- nrow(contrasts)
  m <- length(found)
  free <- diag(ncol(contrasts))
  null <- qr.Q(qr(t(contrasts)), complete = TRUE)[, -seq_len(k), drop = FALSE]
  both <- lapply(list(null, free), function(basis) {
    fits <- lapply(found, refitted, basis)
    mean_of <- function(part) Reduce(`+`, lapply(fits, `[[`, part)) / m
    variance <- mean(sapply(fits, function(fit) fit$deviance / fit$n))
    list(fits = fits, own = sapply(fits, function(fit) fit$at(fit$coefficients, fit$deviance / fit$n)), pooled = sapply(fits, function(fit) fit$at(mean_of("coefficients"), variance)))
  })
  if (m == 1) {
    fit <- found[[1]]$fit
    df <- found[[1]]$df_of(contrasts)
    dispersion <- if (is.finite(df)) summary(fit)$dispersion else 1
    return(list(statistic = (both[[1]]$fits[[1]]$deviance - both[[2]]$fits[[1]]$deviance) / k / dispersion, k = k, df = df))
  }
  pooled <- mean(both[[1]]$pooled - both[[2]]$pooled)
  r <- max(0, (m + 1) * (mean(both[[1]]$own - both[[2]]$own) - pooled) / (k * (m - 1)))
  t <- k * (m - 1)
  df <- if (t > 4) 4 + (t - 4) * (1 + (1 - 2 / t) / r)^2 else t * (1 + 1 / k) * (1 + 1 / r)^2 / 2
  list(statistic = max(0, pooled) / (k * (1 + r)), k = k, df = df)
}

# A glm or coxph again, on combinations of its columns; `at` gives -2 log-likelihood anywhere.
refitted <- function(fitted, basis) {
  fit <- fitted$fit
  x <- matching(model.matrix(fit), fitted) %*% basis
  fixed <- if (is.null(fit$offset)) numeric(nrow(x)) else fit$offset
  if (inherits(fit, "coxph")) {
    deviance_at <- function(b) -2 * coxph(fit$y ~ offset(fixed + drop(x %*% b)), weights = fit$weights, robust = FALSE)$loglik[1]
    b <- if (ncol(x)) coef(coxph(fit$y ~ x + offset(fixed), weights = fit$weights, eps = 1e-11)) else numeric()
  } else {
    deviance_at <- function(b) sum(fit$family$dev.resids(fit$y, fit$family$linkinv(fixed + drop(x %*% b)), fit$prior.weights))
    b <- to_convergence(x, fit$y, weights = fit$prior.weights, offset = fixed, family = fit$family)$coefficients
  }
  normal <- identical(fit$family$family, "gaussian")
  at <- function(b, variance) if (normal) nrow(x) * log(variance) + deviance_at(b) / variance else deviance_at(b)
  list(coefficients = b, deviance = deviance_at(b), n = nrow(x), at = at)
}
