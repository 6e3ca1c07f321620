# Delta adjustment of imputations made under missing at random, and its tipping point.

# The multiple of delta in each row: 0 where `name` was observed. `visits` are the only ones
# shifted, each by its `multiple`; `cumulative` adds up over successive missed visits.
delta_multiples <- function(observed, name, long = NULL, visits = NULL, multiple = NULL, cumulative = FALSE) {
  if (is.null(visits) && !cumulative) return(1 * is.na(observed[[name]]))
  long$outcome <- name
  observed$.row <- seq_len(nrow(observed))
  full <- all_visits(observed, long)
  missed <- is.na(full[[name]])
  shares <- missed * if (is.null(visits)) 1 else c(multiple, 0)[match(as.integer(full$.visit), visits, length(visits) + 1)]
  if (cumulative) shares <- ave(shares, full[[long$id]], cumsum(!missed), FUN = cumsum)
  shares[match(observed$.row, full$.row)]
}

# A shifted value stays where the model is defined: a proportion within 0 and 1; a count, or
# anything under a logarithm or a root, goes no further down than the lowest observed.
shift_limits <- function(formula, family, observed, name) {
  under_logarithm <- function(node) {
    is.call(node) && (grepl("^(log|sqrt)", as.character(node[[1]])) && name %in% all.vars(node) || any(vapply(as.list(node)[-1], under_logarithm, NA)))
  }
  outcome <- eval(formula[[2]], observed)
  responder <- NCOL(outcome) == 1 && length(unique(na.omit(outcome))) == 2
  bounded <- name %in% all.vars(formula[[2]]) && !responder && family != "gaussian"
  if (bounded && family == "binomial" && is.name(formula[[2]])) return(c(0, 1))
  c(if (bounded || under_logarithm(formula)) min(observed[[name]], na.rm = TRUE) else -Inf, Inf)
}

# A function from each row's delta to the completed data sets, for a continuous column.
# Under a threshold, whole numbers move by whole steps: a fraction of one moves that share of them.
shifting <- function(sets, name, limits, whole_steps = FALSE) {
  function(delta) Map(function(set, i) {
    moved <- delta != 0
    if (whole_steps) delta <- floor(delta + ((sqrt(5) - 1) / 2 * seq_along(delta) + i / length(sets)) %% 1)
    values <- set[[name]][moved]
    set[[name]][moved] <- pmin(pmax(values + delta[moved], pmin(limits[1], values)), limits[2])
    set
  }, sets, seq_along(sets))
}

# The same for a binary or ordinal column, whose log-odds move. It is imputed again, by R's own
# proportional-odds model of it on `predictors` (for long data, on those at every visit).
shifting_odds <- function(sets, observed, name, predictors, long = NULL, extra = ~1) {
  values <- sort(unique(observed[[name]]))
  y <- match(observed[[name]], values)
  margins <- lapply(sets, function(set) {
    if (is.null(long)) return(latent_margins(cbind(design_of(~., set[predictors]), design_of(extra, set)), y, length(values)))
    full <- all_visits(set, long)
    wide <- by_subject(full, c(name, predictors))
    repeated <- !name %in% names(wide)
    found <- matrix(NA, length(y), length(values) - 1)
    for (j in seq_len(nlevels(full$.visit))) {
      rows <- as.integer(full$.visit) == j
      others <- wide[names(wide) != name & names(wide) != paste0(name, "..", j)]
      found[rows, ] <- if (repeated || j == 1) latent_margins(design_of(~., others), y[rows], length(values)) else found[which(rows) - 1, ]
    }
    found
  })
  function(delta) Map(function(set, margin) {
    holes <- is.na(y) & !is.na(set[[name]])
    set[[name]][holes] <- values[1 + rowSums(margin[holes, , drop = FALSE] + delta[holes] > 0)]
    set
  }, sets, margins)
}

# How far a drawn latent value lies above each threshold. The parameters are drawn from their
# posterior, under a prior SD of 5 for each standardised slope.
latent_margins <- function(x, y, levels) {
  x <- scale(independent_columns(replace(x, is.na(x), 0))[, -1, drop = FALSE])
  if (!anyNA(y)) return(matrix(0, length(y), levels - 1))
  cuts <- seq_len(levels - 1)
  seen <- rbind(x[!is.na(y), , drop = FALSE], matrix(0, levels, ncol(x)))
  level <- c(na.omit(y), seq_len(levels))
  weight <- c(rep(1, sum(!is.na(y))), rep(0.1, levels)) # so that every level has a threshold
  edges <- function(theta) outer(-drop(seen %*% theta[-cuts]), c(-Inf, theta[cuts], Inf), `+`)
  between <- function(f, at) f(at[cbind(seq_along(level), level + 1)]) - f(at[cbind(seq_along(level), level)])
  objective <- function(theta) sum(theta[-cuts]^2) / 50 - sum(weight * log(pmax(between(plogis, edges(theta)), 1e-300)))
  gradient <- function(theta) {
    at <- edges(theta)
    pull <- weight / between(plogis, at)
    by_cut <- vapply(cuts, function(k) sum(pull * dlogis(at[, k + 1]) * ((level == k) - (level == k + 1))), 0)
    c(-by_cut, crossprod(seen, pull * between(dlogis, at)) + theta[-cuts] / 25)
  }
  start <- c(qlogis(cumsum(rowsum(weight, level))[cuts] / sum(weight)), numeric(ncol(x)))
  fit <- optim(start, objective, gradient, method = "BFGS", hessian = TRUE, control = list(maxit = 500))
  theta <- fit$par + backsolve(chol(fit$hessian), rnorm(length(start)))
  outer(drop(x %*% theta[-cuts]) + rlogis(nrow(x)), theta[cuts], `-`)
}

# For each effect, the delta nearest to zero at which an end of its interval crosses zero.
tipping_points <- function(deltas, figures) {
  roots <- function(end) {
    at <- which(diff(end > 0) != 0)
    deltas[at] + diff(deltas)[at] * end[at] / (end[at] - end[at + 1])
  }
  vapply(seq_along(figures[[1]]$estimate), function(j) {
    found <- unlist(lapply(c("conf_low", "conf_high"), function(end) roots(sapply(figures, function(one) one[[end]][j]))))
    if (length(found)) found[which.min(abs(found))] else NA_real_
  }, 0)
}

# The figures at several deltas as one list, delta by delta.
along_deltas <- function(figures) {
  parts <- c("estimate", "std_error", "conf_low", "conf_high")
  found <- sapply(parts, function(part) unlist(lapply(figures, `[[`, part)), simplify = FALSE)
  c(found, precision = max(sapply(figures, `[[`, "precision")))
}

# How far each imputation's estimates move from those at the first delta.
moves_from_first <- function(fits) {
  draws <- lapply(fits, stacked, function(one) one$estimate)
  monte_carlo(asplit(do.call(cbind, lapply(draws[-1], `-`, draws[[1]])), 1))
}
