# The scale of a column under `lrd`, and the curves of its predictors: docs/methods.md, "The scale
# and the curves".

own_scale <- list(to = identity, back = identity, log_slope = function(v) 0, logs_predictors = FALSE)

# The logarithm of the distance from `origin`, which lies below the observed values or above them.
log_scale <- function(observed, origin) {
  side <- sign(observed[1] - origin)
  near <- min(abs(observed - origin))
  list(
    to = function(v) {
      distance <- side * (v - origin)
      side * (log(pmax(distance, near)) + pmin(distance / near - 1, 0))
    },
    back = function(z) {
      z <- side * z
      origin + side * exp(pmin(pmax(z, log(near)), 600)) * (1 + pmin(z - log(near), 0))
    },
    log_slope = function(v) -log(abs(v - origin)),
    logs_predictors = side > 0
  )
}

log_scales <- function(observed) {
  low <- min(observed)
  high <- max(observed)
  below <- low - c(0.03, 0.1, 0.3, 1, 3) * (mean(observed) - low)
  above <- high + c(0.1, 0.3, 1, 3) * (high - mean(observed))
  lapply(c(if (low > 0) 0, below, above), log_scale, observed = observed)
}

evenly_spaced <- function(n) 1 + floor((seq_len(min(n, 2500)) - 1) * n / min(n, 2500))

# A predictor's curve, as a function, with its form; NULL if it has none. With long tails it is a
# sigmoid, unless the usual one says clearly more of one of the `incomplete` columns.
curve_of <- function(column, incomplete) {
  observed <- na.omit(column[evenly_spaced(length(column))])
  if (!is.numeric(column) || length(unique(observed)) < 4) return(NULL)
  low <- min(observed)
  high <- max(observed)
  centre <- mean(observed)
  usual <- list(at = function(v) (pmin(pmax(v, low), high) - centre)^2, form = "square")
  if (mean((observed - centre)^3) / mean((observed - centre)^2)^1.5 > 0.8) {
    origin <- max(low - 0.1 * (centre - low), if (low > 0) 0)
    usual <- list(at = function(v) log(pmax(v, low) - origin), form = "logarithm")
  }
  marks <- sort(observed)[1 + floor(length(observed) * c(0.16, 0.5, 0.84))]
  bulk <- (marks[3] - marks[1]) / 2
  tails <- c(marks[2] - low, high - marks[2]) / (bulk * qnorm(1 - 0.5 / length(observed)))
  if (bulk == 0 || min(tails) <= 1 || max(tails) <= 1.3) return(usual)
  sigmoid <- list(at = function(v) tanh((pmin(pmax(v, low), high) - marks[2]) / (3 * bulk)), form = "sigmoid")
  best_gain <- function(curve) max(0, vapply(incomplete, function(y) {
    rows <- intersect(evenly_spaced(length(y)), which(!is.na(column + y)))
    if (length(rows) <= 10) return(0)
    left <- qr.resid(qr(cbind(1, column[rows])), cbind(curve$at(column[rows]), y[rows]))
    -length(rows) * log1p(-min(1 - 1e-12, sum(left[, 1] * left[, 2])^2 / prod(colSums(left^2) + 1e-100)))
  }, 0))
  if (best_gain(usual) > best_gain(sigmoid) + 10.83) usual else sigmoid
}

# Of the columns `terms` of x, the position of the two-valued one within which donors are matched.
matched_on <- function(z, x, terms, two_valued) {
  rows <- pilot_rows(z, x[, terms, drop = FALSE])
  seen <- x[rows, terms, drop = FALSE]
  filled <- replace(seen, is.na(seen), 0)
  squares <- function(x) sum(lm.fit(x, z[rows])$residuals^2)
  gains <- vapply(seq_along(terms), function(j) {
    if (!terms[j] %in% two_valued || length(table(seen[, j])) < 2 || min(table(seen[, j])) < 30) return(0)
    (length(rows) - length(terms)) * log(squares(filled[, -j, drop = FALSE]) / squares(filled))
  }, 0)
  if (max(gains) > 0) terms[which.max(gains)]
}

# The rows in which the choice is made. The columns of `x` are centred, and NA at their holes.
pilot_rows <- function(y, x) {
  rows <- evenly_spaced(length(y))
  filled <- cbind(y - mean(y, na.rm = TRUE), x)[rows, , drop = FALSE]
  filled[is.na(filled)] <- 0
  closeness <- crossprod(filled[, -1], filled[, 1])^2 / (colSums(filled^2)[-1] + 1e-9)
  rows <- rows[!is.na(y[rows])]
  known <- !is.na(x[rows, which.max(closeness)])
  if (sum(known) < length(rows) / 2) rows else rows[known]
}

# The scale of `y`, and the columns of `x` that predict it. It starts from the columns `plain`.
# `curves` are the columns that may enter; on a log scale, `logs` replace the columns `logged`.
chosen_shape <- function(y, x, plain, curves, logs, logged) {
  observed <- y[!is.na(y)]
  rows <- pilot_rows(y, x[, plain, drop = FALSE])
  free <- rows[!y[rows] %in% value_rules(observed)$spikes]
  if (length(free) - length(plain) >= 10) rows <- free
  df <- length(rows) - length(plain)
  if (df < 10 || length(unique(y[rows])) < 2) return(list(scale = own_scale, terms = plain))
  y <- y[rows]
  x <- replace(x, is.na(x), 0)[rows, , drop = FALSE]
  critical <- 10.83

  # What is left of each spare column once the terms are regressed out.
  design <- function(terms, spare) {
    qr <- qr(x[, terms, drop = FALSE])
    list(terms = terms, spare = spare, qr = qr, left = qr.resid(qr, x[, spare, drop = FALSE]))
  }
  chi_squares <- function(residual, design) {
    size <- colSums(design$left^2)
    explained <- drop(crossprod(design$left, residual))^2 / size / sum(residual^2)
    ifelse(size > 1e-6 * nrow(x), -(nrow(x) - length(design$terms)) * log1p(-pmin(explained, 1 - 1e-12)), 0)
  }
  usual <- design(plain, curves)
  in_logs <- design(c(setdiff(plain, logged), logs), c(setdiff(curves, logs), logged))
  design_for <- function(scale) if (scale$logs_predictors) in_logs else usual

  scales <- c(list(own_scale), log_scales(observed))
  scores <- vapply(scales, function(scale) {
    residual <- qr.resid(design_for(scale)$qr, scale$to(y))
    -df * log(sum(residual^2)) + 2 * df * mean(scale$log_slope(y)) + max(critical, chi_squares(residual, design_for(scale)))
  }, 0)
  scale <- scales[[which.max(scores - 10 * (seq_along(scales) > 1))]]

  model <- design_for(scale)
  repeat {
    gains <- chi_squares(qr.resid(model$qr, scale$to(y)), model)
    if (!any(gains > critical, na.rm = TRUE)) return(list(scale = scale, terms = model$terms))
    model <- design(c(model$terms, model$spare[which.max(gains)]), model$spare[-which.max(gains)])
  }
}
