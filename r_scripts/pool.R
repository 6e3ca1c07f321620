# From a list of estimates, one for each data set, to the figures that are compared.

complete_df <- function(found, contrasts) {
  first <- found[[1]]
  if (length(found) > 1 && !is.null(first$pooled_df)) first$pooled_df else first$df_of(contrasts)
}

stacked <- function(found, part) {
  if (length(unique(lapply(found, function(one) names(one$estimate)))) > 1) stop("The imputations differ in their coefficients.")
  do.call(rbind, lapply(found, part))
}

described <- function(found, figures) {
  margin <- qt(0.975, figures$df) * figures$std_error
  c(figures, list(
    conf_low = figures$estimate - margin, conf_high = figures$estimate + margin,
    terms = names(found[[1]]$estimate), count = length(found[[1]]$estimate),
    n = round(mean(sapply(found, `[[`, "n"))), precision = max(sapply(found, `[[`, "precision"))
  ))
}

# One data set as it is; several by Rubin's rules, as mice::pool.scalar has them.
combined <- function(found) {
  q <- stacked(found, function(one) one$estimate)
  u <- stacked(found, function(one) diag(one$covariance))
  df <- vapply(seq_len(ncol(q)), function(j) complete_df(found, diag(ncol(q))[j, , drop = FALSE]), 0)
  if (nrow(q) == 1) return(described(found, list(estimate = q[1, ], std_error = sqrt(u[1, ]), df = df)))
  pooled <- lapply(seq_len(ncol(q)), function(j) mice::pool.scalar(q[, j], u[, j], n = df[j] + 1, k = 1))
  field <- function(name) vapply(pooled, `[[`, 0, name)
  # Where the imputations do not differ, the complete-data df stand; mice would shrink them.
  df <- ifelse(field("b") == 0, df, field("df"))
  described(found, list(estimate = field("qbar"), std_error = sqrt(field("t")), df = df, fmi = field("fmi")))
}

pooled_by_mice <- function(found) {
  pooled <- mice::pool(mice::as.mira(lapply(found, `[[`, "fit")))$pooled
  pooled <- pooled[match(names(found[[1]]$estimate), pooled$term), ]
  described(found, list(estimate = pooled$estimate, std_error = sqrt(pooled$t), df = pooled$df, fmi = pooled$fmi))
}

# For comparing random figures: their mean and variance over the imputations.
monte_carlo <- function(draws) {
  draws <- do.call(rbind, draws)
  list(mean = colMeans(draws), variance = apply(draws, 2, var))
}

# `numbers` has a row for each imputation and coefficient: its estimate, then its covariances.
estimates_from <- function(numbers, df) {
  lapply(split(numbers[-1], numbers[[1]]), function(one) {
    estimates(setNames(one[[1]], seq_len(nrow(one))), one[-1], 0, function(contrasts) df)
  })
}
