# Little's test, and the normal model behind it.

# Factors as indicators, where naniar would take their codes as numbers. Any indicator that follows
# from other columns is in `without`. Rows with no value are left out.
as_numbers <- function(data, names, without = NULL) {
  data[names] <- lapply(data[names], function(column) if (is.logical(column)) 1 * column else column)
  x <- design_of(~., data[names])[, -1, drop = FALSE]
  x <- x[rowSums(!is.na(x)) > 0, setdiff(seq_len(ncol(x)), without), drop = FALSE]
  `dimnames<-`(x, list(NULL, paste0("v", seq_len(ncol(x)))))
}

little_by_naniar <- function(x) as.list(naniar::mcar_test(as.data.frame(scale(x)))[c("statistic", "df")])

em_by_norm <- function(x) {
  on_raw_scale(x, function(z) {
    prepared <- norm::prelim.norm(z)
    norm::getparam.norm(prepared, norm::em.norm(prepared, showits = FALSE, criterion = 1e-11, maxits = 1e5))
  })
}

on_raw_scale <- function(x, fit) {
  z <- scale(x)
  found <- fit(z)
  spread <- attr(z, "scaled:scale")
  covariance <- found$sigma * outer(spread, spread)
  list(mean = attr(z, "scaled:center") + spread * found$mu, covariance = covariance[lower.tri(covariance, diag = TRUE)])
}

# Both packages fail beyond 31 columns. These are the same computations in base R.
rows_by_pattern <- function(z) split(seq_len(nrow(z)), apply(is.na(z), 1, paste, collapse = ""))

em_in_base_r <- function(z) {
  mu <- numeric(ncol(z))
  sigma <- diag(ncol(z))
  patterns <- rows_by_pattern(z)
  for (iteration in 1:5000) {
    filled <- z
    unknown <- 0 * sigma
    for (rows in patterns) {
      seen <- !is.na(z[rows[1], ])
      if (all(seen)) next
      slopes <- solve(sigma[seen, seen], sigma[seen, !seen, drop = FALSE])
      filled[rows, !seen] <- t(mu[!seen] + crossprod(slopes, t(z[rows, seen, drop = FALSE]) - mu[seen]))
      unknown[!seen, !seen] <- unknown[!seen, !seen] + length(rows) * (sigma[!seen, !seen] - sigma[!seen, seen, drop = FALSE] %*% slopes)
    }
    before <- c(mu, sigma)
    mu <- colMeans(filled)
    sigma <- (crossprod(filled) + unknown) / nrow(z) - tcrossprod(mu)
    if (max(abs(c(mu, sigma) - before)) < 1e-9) return(list(mu = mu, sigma = sigma))
  }
  stop("R's fit did not converge.")
}

little_in_base_r <- function(x) {
  z <- scale(x)
  fit <- em_in_base_r(z)
  parts <- sapply(rows_by_pattern(z), function(rows) {
    seen <- !is.na(z[rows[1], ])
    gap <- colMeans(z[rows, seen, drop = FALSE]) - fit$mu[seen]
    c(length(rows) * sum(gap * solve(fit$sigma[seen, seen], gap)), sum(seen))
  })
  list(statistic = sum(parts[1, ]), df = sum(parts[2, ]) - ncol(z))
}
