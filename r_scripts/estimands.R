# What is asked of a fit: contrasts, differences between arms, and marginal effects.

# `contrasts` has a column for each estimate.
linear <- function(fitted, contrasts) {
  covariance <- contrasts %*% fitted$covariance %*% t(contrasts)
  cancelled <- diag(abs(contrasts) %*% abs(fitted$covariance) %*% t(abs(contrasts))) / diag(covariance)
  estimates(
    setNames(drop(contrasts %*% fitted$estimate), seq_len(nrow(contrasts))), covariance, fitted$n,
    function(outer) fitted$df_of(outer %*% contrasts), fitted$pooled_df,
    fitted$precision + 10 * .Machine$double.eps * max(0, cancelled, na.rm = TRUE)
  )
}

# The columns of `x` that go with these estimates. Packages differ in the order within a:b.
matching <- function(x, fitted) {
  key <- function(names) vapply(strsplit(names, ":", fixed = TRUE), function(parts) paste(sort(parts), collapse = ":"), "")
  x[, match(key(names(fitted$estimate)), key(colnames(x))), drop = FALSE]
}

terms_using <- function(formula, name) {
  factors <- attr(terms(formula), "factors")
  variables <- as.list(attr(terms(formula), "variables"))[-1]
  uses <- vapply(variables, function(variable) name %in% all.vars(variable), NA)
  which(colSums(factors[uses, , drop = FALSE]) > 0)
}

# Each arm less the reference at each visit, averaged over all subjects whether or not they stayed.
# A covariate that a visit lacks takes its last known value, or else its first.
arm_contrasts <- function(fitted, formula, data, long, arm, reference, others = setdiff(sort(unique(data[[arm]])), reference)) {
  everyone <- all_visits(data, long)
  for (name in all.vars(formula[[3]])) {
    earlier <- carried_forward(everyone[[name]], everyone[[long$id]])
    later <- rev(carried_forward(rev(everyone[[name]]), rev(everyone[[long$id]])))
    everyone[[name]] <- replace(earlier, is.na(earlier), later[is.na(earlier)])
  }
  copies <- everyone[rep(seq_len(nrow(everyone)), length(others) + 1), ]
  copy <- rep(0:length(others), each = nrow(everyone))
  copies[[arm]][] <- c(as.vector(reference), as.vector(others))[copy + 1]
  x <- design_of(formula, copies, like = data)
  x[, !attr(x, "assign") %in% terms_using(formula, arm)] <- 0
  fitted_visits <- as.character(with_visits(data, long)$.visit[complete.cases(model.frame(formula, data, na.action = na.pass))])
  contrasts <- do.call(rbind, lapply(seq_along(others), function(k) {
    change <- x[copy == k, , drop = FALSE] - x[copy == 0, , drop = FALSE]
    used <- complete.cases(change) & everyone$.visit %in% fitted_visits
    rowsum(change[used, , drop = FALSE], everyone$.visit[used]) / c(rowsum(used[used] * 1, everyone$.visit[used]))
  }))
  matching(contrasts[rowSums(contrasts != 0) > 0, , drop = FALSE], fitted)
}

# The same from emmeans, where the arm interacts with the visit alone.
arm_differences <- function(fitted, formula, data, long, arm, reference) {
  rows <- sorted_visits(formula, data, long)
  at <- lapply(rows[c(all.vars(formula[[3]]), ".visit", long$id)], function(column) column[1])
  at[[arm]] <- sort(unique(rows[[arm]]))
  at[[long$time]] <- sort(unique(rows[[long$time]]))
  at <- lapply(at, function(values) if (is.factor(values)) as.character(values) else values)
  settings <- list(lmer.df = "satterthwaite", lmerTest.limit = Inf)
  means <- suppressMessages(do.call(emmeans::emmeans, c(list(fitted$fit, arm, long$time, at = at, data = rows, nesting = NULL), settings)))
  found <- summary(emmeans::contrast(means, "trt.vs.ctrl", ref = match(reference, at[[arm]]), adjust = "none"))
  found <- found[order(found$contrast), ]
  found <- found[is.na(found$SE) | found$SE > 0, ]
  list(estimate = found$estimate, std_error = found$SE, df = found$df, count = nrow(found), precision = fitted$precision)
}

# Averages over the rows fitted, by marginaleffects: each of `levels` against the first or, with
# none, the slope. A glm of the same formula carries the estimates, whichever model made them.
average_effects <- function(fitted, formula, family, data, name, levels, ratio, weights = NULL) {
  data$.weight <- if (is.null(substitute(weights))) 1 else eval(substitute(weights), data)
  rows <- usable_rows(formula, subset(data, .weight > 0))
  carrier <- suppressWarnings(glm(formula, family, rows, control = list(maxit = 1)))
  known <- colnames(matching(model.matrix(carrier), fitted))
  carrier$coefficients[] <- NA
  carrier$coefficients[known] <- fitted$estimate
  step <- if (is.null(levels)) 1e-4 * sd(rows[[name]]) else 1
  settings <- if (is.null(levels)) list(rows[[name]] - step / 2, rows[[name]] + step / 2) else as.list(levels)
  copies <- do.call(rbind, lapply(seq_along(settings), function(k) {
    rows[[name]][] <- settings[[k]]
    cbind(rows, .setting = k)
  }))
  means <- suppressWarnings(marginaleffects::avg_predictions(carrier, newdata = copies, by = ".setting", wts = ".weight", vcov = FALSE))
  means <- means$estimate[order(means$.setting)]
  # The delta method, with the analytic slope of each mean in the coefficients.
  x <- matching(design_of(formula, copies, like = rows), fitted)
  eta <- drop(x %*% fitted$estimate) + offset_of(formula, copies)
  share <- copies$.weight / sum(rows$.weight)
  slopes <- rowsum(share * carrier$family$mu.eta(eta) * x, copies$.setting)
  if (ratio) slopes <- slopes / means
  effects <- linear(fitted, sweep(slopes[-1, , drop = FALSE], 2, slopes[1, ]) / step)
  if (ratio) means <- log(means)
  effects$estimate[] <- (means[-1] - means[1]) / step
  effects
}
