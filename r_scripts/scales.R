# The scale of a column under `lrd`, and the curves of its predictors: docs/methods.md, "The scale
# and the curves".

own_scale <- list(to = identity, back = identity, log_slope = function(v) 0, logs_predictors = FALSE)

# The logarithm of the distance from `origin`, which lies below the observed values or above them.
log_scale <- function(observed, origin) {
  side <- sign(observed[1] - origin)
  near <- min(abs(observed - origin))
  far <- max(abs(observed - origin))
  list(
    to = function(v) {
      distance <- side * (v - origin)
      side * (log(pmax(distance, near)) + pmin(distance / near - 1, 0))
    },
    back = function(z) {
      z <- side * z
      within <- exp(pmin(pmax(z, log(near)), log(far)))
      origin + side * within * (1 + pmin(z - log(near), 0) + log1p(pmax(z - log(far), 0)))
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

is_skewed <- function(observed) {
  centred <- observed - mean(observed)
  mean(centred^3) / mean(centred^2)^1.5 > 0.8
}

# The function that gives a predictor's curve, or NULL if it has none.
curve_of <- function(observed) {
  if (!is.numeric(observed) || length(unique(observed)) < 4) return(NULL)
  low <- min(observed)
  high <- max(observed)
  centre <- mean(observed)
  if (!is_skewed(observed)) return(function(v) (pmin(pmax(v, low), high) - centre)^2)
  origin <- low - 0.1 * (centre - low)
  log_scale(observed, if (low > 0) max(origin, 0) else origin)$to
}

# The rows in which the choice is made. `x` is NA where a predictor is missing.
pilot_rows <- function(y, x) {
  rows <- which(!is.na(y))
  if (length(rows) > 2500) rows <- rows[round(seq(1, length(rows), length.out = 2500))]
  closeness <- abs(suppressWarnings(cor(y[rows], x[rows, , drop = FALSE], use = "pairwise.complete.obs")))
  if (all(is.na(closeness))) return(rows)
  known <- !is.na(x[rows, which.max(closeness)])
  if (mean(known) < 0.5) rows else rows[known]
}

# The scale of `y`, and the columns of `x` that predict it. It starts from the columns `plain`.
# `curves` are the columns that may enter; on a log scale, `logs` replace the columns `logged`.
chosen_shape <- function(y, x, plain, curves, logs, logged) {
  observed <- y[!is.na(y)]
  rows <- pilot_rows(y, x[, plain, drop = FALSE])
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
    ifelse(size > 1e-6 * nrow(x), -df * log1p(-pmin(explained, 1 - 1e-12)), 0)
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
