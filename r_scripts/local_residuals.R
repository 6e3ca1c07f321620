# Local residual draws (Schenker and Taylor, 1996), as docs/methods.md specifies them.

# A method, in the sense of draws.R. Classes have about n^power of the n donors, and keep
# apart the two values of the column `group` of x, if there is one.
by_local_residuals <- function(observed, scale, power, group) {
  rules <- value_rules(observed)
  function(y, x, new, times) {
    z <- scale$to(y)
    beta <- drawn_linear(z, x)$beta
    fitted <- drop(x %*% beta)
    predicted <- drop(new %*% beta)
    gap <- 10 * sd(c(fitted, predicted))
    apart <- function(rows) gap * rowSums(rows[, group, drop = FALSE] > 0)
    donor <- local_donors(fitted + apart(x), predicted + apart(new), max(length(y)^power, 7), times)
    if (length(rules$spikes) && is.null(rules$list)) {
      free <- !y %in% rules$spikes
      slope <- drawn_slope(z[free], fitted[free])
      fitted <- slope * fitted
      predicted <- slope * predicted
    }
    values <- made_possible(scale$back(predicted + (z - fitted)[donor]), rules)
    equally_likely(ifelse(y[donor] %in% rules$spikes, y[donor], values), times)
  }
}

# Of z on x, under a standard normal prior.
drawn_slope <- function(z, x) {
  x <- x - mean(x)
  variance <- sum(lm.fit(cbind(1, x), z)$residuals^2) / max(1, length(z) - 2) + 1e-12
  precision <- sum(x^2) / variance + 1
  rnorm(1, sum(x * z) / variance / precision, 1 / sqrt(precision))
}

# `times` donors for each recipient, by the approximate Bayesian bootstrap within its class.
local_donors <- function(fitted, predicted, size, times) {
  n <- length(fitted)
  count <- max(1, floor(n / size))
  # Rounding error must not part equal predictions.
  grain <- 1e-9 * max(abs(fitted), 1e-300)
  fitted <- round(fitted / grain)
  sorted <- order(fitted)
  class <- pmin(floor((rank(fitted)[sorted] - 0.5) * count / n), count - 1) + 1
  between <- (fitted[sorted][-1] + fitted[sorted][-n]) / 2
  joins <- rep(class[1 + findInterval(round(predicted / grain), between)], times)

  pools <- lapply(seq_len(count), function(j) {
    k <- max(sum(class == j), min(n, 7))
    before <- min(max(sum(class < j) - ceiling((k - sum(class == j)) / 2), 0), n - k)
    resampled(sorted[before + seq_len(k)], max(1, k - 3))
  })
  sizes <- lengths(pools)
  unlist(pools)[cumsum(sizes)[joins] - floor(runif(length(joins)) * sizes[joins])]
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
    floor = if (spike[1] || values[1] == 0) values[1] else 2 * values[1] - mean(observed),
    ceiling = if (spike[k] || values[k] == 0) values[k] else min(natural, 2 * values[k] - mean(observed))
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
  if (least > 0) v <- ifelse(v < least, least * exp(pmax(v / least - 1, -1)), v)
  if (rules$step == 0) return(v)
  steps <- floor((v - least) / rules$step + runif(length(v)))
  if (least > 0) steps <- pmax(steps, floor(1e-6 - least / rules$step) + 1)
  pmin(signif(least + steps * rules$step, 14), rules$ceiling)
}
