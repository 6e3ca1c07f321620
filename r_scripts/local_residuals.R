# Local residual draws (Schenker and Taylor, 1996), as docs/methods.md specifies them.

# A method, in the sense of draws.R. Classes have about n^power of the n donors.
by_local_residuals <- function(observed, scale, power) {
  rules <- value_rules(observed)
  function(y, x, new, times) {
    z <- scale$to(y)
    beta <- drawn_linear(z, x)$beta
    fitted <- drop(x %*% beta)
    predicted <- drop(new %*% beta)
    donor <- local_donors(fitted, predicted, max(length(y)^power, 4), times)
    values <- made_possible(scale$back(predicted + (z - fitted)[donor]), rules)
    equally_likely(ifelse(y[donor] %in% rules$spikes, y[donor], values), times)
  }
}

# `times` donors for each recipient, by the approximate Bayesian bootstrap within its class.
local_donors <- function(fitted, predicted, size, times) {
  n <- length(fitted)
  sorted <- order(fitted, runif(n))
  class <- ceiling(seq_len(n) * max(1, floor(n / size)) / n)
  below <- findInterval(predicted, fitted[sorted], left.open = TRUE)
  tied <- findInterval(predicted, fitted[sorted]) - below
  place <- below + ifelse(tied > 0, ceiling(runif(length(below)) * tied), rbinom(length(below), 1, 0.5))
  joins <- rep(class[pmin(pmax(place, 1), n)], times)

  pools <- lapply(split(sorted, class), function(donors) resampled(donors, max(1, length(donors) - 1)))
  sizes <- lengths(pools, use.names = FALSE)
  unlist(pools, use.names = FALSE)[cumsum(sizes)[joins] - floor(runif(length(joins)) * sizes[joins])]
}

resampled <- function(values, size) values[sample.int(length(values), size, replace = TRUE)]

# What the observed values say of the possible ones.
value_rules <- function(observed) {
  values <- sort(unique(observed))
  k <- length(values)
  counts <- tabulate(match(observed, values))
  closed <- (k <= 7 && mean(counts) >= 3) || (k <= 30 && all(counts >= 3))
  spike <- counts >= 0.05 * length(observed) & counts >= 5 * pmax(c(0, counts[-k]), c(counts[-1], 0))
  spike[c(1, k)] <- closed | counts[c(1, k)] >= 3

  above <- c(1, 100) - values[k]
  natural <- c(1, 100)[above >= 0 & above < values[k] - quantile(observed, 0.95)]
  list(
    list = if (closed) values, spikes = values[spike], least = values[1], step = step_of(values),
    floor = if (spike[1] || values[1] == 0) values[1] else -Inf,
    ceiling = if (spike[k] || values[k] == 0) values[k] else min(natural, Inf)
  )
}

# The least gap if every gap is a multiple of it, or else the last decimal place; 0 if neither.
step_of <- function(values) {
  multiples <- function(v, step) all(abs(v / step - round(v / step)) < 1e-6)
  gaps <- diff(values)
  if (length(gaps) && multiples(gaps, min(gaps))) return(min(gaps))
  c(Filter(function(step) multiples(values, step), 10^-(0:6)), 0)[1]
}

made_possible <- function(v, rules) {
  least <- rules$least
  v <- pmin(pmax(v, rules$floor), rules$ceiling)
  if (length(rules$list) > 1) {
    place <- approx(rules$list, seq_along(rules$list), v)$y
    return(rules$list[floor(place + runif(length(v)))])
  }
  if (least > 0) v <- ifelse(v < least, least * exp(pmax(v / least - 1, -2)), v)
  if (rules$step == 0) return(v)
  steps <- floor((v - least) / rules$step + runif(length(v)))
  if (least > 0) steps <- pmax(steps, floor(1e-6 - least / rules$step) + 1)
  pmin(signif(least + steps * rules$step, 14), rules$ceiling)
}
