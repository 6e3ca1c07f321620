# Chained equations with the methods that mice lacks, as docs/methods.md specifies them.

# A list of completed data sets; the arguments are those of impute_by_mice(). `analysis` is from
# analysis_model(), and its likelihood weighs the draws of the columns `compatible`.
impute_by_chains <- function(data, used, imputed, method, m, sweeps, predictors = NULL, by = NULL, analysis = NULL, compatible = NULL) {
  if (is.null(predictors)) predictors <- lapply(imputed, function(name) setdiff(used, name))
  within_groups(data, used, imputed, m, by, function(group) {
    coding <- shared_design(group, used, analysis)
    if (!is.null(analysis)) {
      straight <- intersect(unlist(analysis$involves[!analysis$nonlinear]), names(Filter(anyNA, group)))
      analysis$logged <- intersect(coding$skewed, intersect(compatible, straight))
    }
    visits <- lapply(which(vapply(group[imputed], anyNA, NA)), function(j) {
      planned_visit(group, imputed[j], method[j], predictors[[j]], imputed[-seq_len(j)], coding, analysis, imputed[j] %in% compatible, by)
    })
    replicate(m, one_chain(group, visits, coding, analysis, sweeps)[imputed], simplify = FALSE)
  })
}

# One design serves every regression. Its columns have a `role`: the intercept; "plain" for the
# columns of the data and "curve" and "arms" for their curves; and "term" for the analysis model's design.
shared_design <- function(data, used, analysis) {
  coders <- lapply(setNames(nm = used), function(name) {
    column <- data[[name]]
    observed <- column[!is.na(column)]
    plain <- prior_coding(observed)
    curve <- curve_of(column, Filter(function(other) is.numeric(other) && anyNA(other), data[setdiff(used, name)]))
    if (is.null(curve)) return(list(code = plain, role = rep("plain", ncol(plain(observed)))))
    curved <- prior_coding(curve$at(observed))
    hyperbola <- function(v) sqrt(1 + ((v - mean(observed)) / sd(observed))^2)
    arms <- prior_coding(hyperbola(observed))
    list(code = function(v) cbind(plain(v), curved(curve$at(v)), arms(hyperbola(v))), role = c("plain", "curve", "arms"), form = curve$form)
  })
  roles <- lapply(coders, `[[`, "role")
  coding <- list(role = c("intercept", unlist(roles, use.names = FALSE)), owner = c("", rep(used, lengths(roles))))
  coding$skewed <- names(Filter(function(coder) identical(coder$form, "logarithm"), coders))
  coding$squared <- names(Filter(function(coder) identical(coder$form, "square"), coders))
  coding$column <- function(name, values) coders[[name]]$code(values)
  coding$terms <- function(rows) NULL
  if (!is.null(analysis)) {
    seen <- analysis$design(data)
    seen[!is.finite(seen)] <- NA
    # Each coding is a straight line, which two points give.
    lines <- vapply(seq_len(ncol(seen)), function(j) c(prior_coding(seen[, j])(0:1), 0, 0)[1:2], numeric(2))
    coding$terms <- function(rows) t(lines[1, ] + (lines[2, ] - lines[1, ]) * t(analysis$design(rows)))
    coding$role <- c(coding$role, rep("term", ncol(seen)))
    coding$owner <- c(coding$owner, rep("", ncol(seen)))
  }
  coding$all <- function(rows) unname(do.call(cbind, c(list(rep(1, nrow(rows))), Map(coding$column, used, rows[used]), list(coding$terms(rows)))))
  coding$observed <- coding$all(data)
  coding$observed[!is.finite(coding$observed)] <- NA
  coding
}

# How one column is drawn: its `direct` regression and, if it is compatible, its `own` model.
planned_visit <- function(data, name, method, predictors, later, coding, analysis, compatible, by) {
  y <- data[[name]]
  observed <- y[!is.na(y)]
  of <- function(names, role) which(coding$owner %in% names & coding$role %in% role)
  within <- vapply(analysis$involves, function(names) all(names %in% c(predictors, by)), NA)
  nonlinear <- which(coding$role == "term")[analysis$nonlinear & within]
  is_outcome <- name %in% analysis$outcomes && analysis$kind != "Cox"

  shape <- list(terms = c(1, of(predictors, "plain"), if (is_outcome) nonlinear))
  if (method == "lrd") {
    skewed <- setdiff(intersect(predictors, coding$skewed), if (is_outcome) analysis$covariates)
    shape <- chosen_shape(y, coding$observed, shape$terms, of(predictors, "curve"), of(skewed, "curve"), of(skewed, "plain"))
  }
  group <- NULL
  if (method == "lrd" && !identical(shape$scale, own_scale)) {
    two_valued <- Filter(function(other) length(unique(na.omit(data[[other]]))) == 2, predictors)
    group <- matched_on(shape$scale$to(y), coding$observed, shape$terms, of(two_valued, "plain"))
  }
  made <- function(power, terms = NULL) {
    switch(method,
      lrd = by_local_residuals(observed, shape$scale, power, which(terms %in% group)), norm = by_normal(observed), negbin = by_counts(observed),
      logreg = , polyreg = by_category(observed), polr = by_category(observed, ordered = TRUE), by_mice_method(method)
    )
  }

  # Where its later near copies are missing too, the column is drawn without them.
  holes <- which(is.na(y))
  twins <- Filter(function(other) !is_outcome && are_near_copies(y, data[[other]]), intersect(later, predictors))
  together <- length(twins) > 0 & rowSums(!is.na(data[holes, twins, drop = FALSE])) == 0
  alone <- setdiff(shape$terms, of(twins, c("plain", "curve")))
  direct <- list(
    list(rows = holes[together], terms = alone, method = made(0.5, alone)),
    list(rows = holes[!together], terms = shape$terms, method = made(0.5, shape$terms))
  )
  outcome_terms <- of(c(analysis$outcomes, analysis$stand_ins), c("plain", "curve"))
  squared <- coding$owner[intersect(shape$terms, of(intersect(analysis$covariates, coding$squared), "curve"))]
  own <- if (compatible) list(rows = holes, terms = c(setdiff(shape$terms, outcome_terms), nonlinear, of(squared, "arms")), method = made(0.8))
  list(name = name, holes = holes, direct = Filter(function(part) length(part$rows), direct), own = own)
}

are_near_copies <- function(a, b) {
  is.numeric(a) && is.numeric(b) && isTRUE(abs(suppressWarnings(cor(a, b, use = "pairwise.complete.obs"))) > 0.95)
}

by_mice_method <- function(method) {
  function(y, x, new, times) {
    seen <- seq_len(nrow(x) + nrow(new)) <= nrow(x)
    x <- independent_columns(rbind(x, new))[, -1, drop = FALSE]
    colnames(x) <- sprintf("x%d", seq_len(ncol(x)))
    equally_likely(getExportedValue("mice", paste0("mice.impute.", method))(y[seq_along(seen)], seen, x), 1)
  }
}

one_chain <- function(data, visits, coding, analysis, sweeps) {
  for (visit in visits) data[[visit$name]][visit$holes] <- resampled(data[[visit$name]][-visit$holes], length(visit$holes))
  at_mean <- function(x) replace(x, !is.finite(x), 0)
  x <- at_mean(coding$all(data))
  terms <- which(coding$role == "term")
  weighed <- unlist(lapply(visits, function(visit) visit$own$terms))

  opening <- if (length(weighed)) min(2, length(visits)) + 1 else 0
  for (sweep in seq_len(opening + sweeps)) {
    outcome <- if (length(weighed) && sweep > opening) drawn_outcome(data, x, coding, analysis, weighed)
    for (visit in visits) {
      name <- visit$name
      holes <- visit$holes
      if (sweep == opening) {
        data[[name]][holes] <- loosened(data, x, visit, coding, analysis)
      } else if (is.null(outcome) || is.null(visit$own)) {
        for (part in visit$direct) {
          offer <- part$method(data[[name]][-holes], x[-holes, part$terms, drop = FALSE], x[part$rows, part$terms, drop = FALSE], 1)
          data[[name]][part$rows] <- one_of(offer)
        }
      } else {
        data[[name]][holes] <- compatible_draw(data, x, visit, outcome)
      }
      x[holes, coding$owner == name] <- coding$column(name, data[[name]][holes])
      if (name %in% analysis$covariates) x[holes, terms] <- at_mean(coding$terms(data[holes, , drop = FALSE]))
    }
  }
  data
}

# Between the opening and the compatible sweeps. A value stays with probability R^2, of the outcome
# on the column; the others are drawn from the column's own model of the observed rows.
loosened <- function(data, x, visit, coding, analysis) {
  y <- data[[visit$name]]
  outcome <- tail(which(coding$owner %in% analysis$stand_ins & coding$role == "plain"), 1)
  if (is.null(visit$own) || !is.numeric(y) || !length(outcome)) return(y[visit$holes])
  terms <- visit$own$terms
  unexplained <- function(terms) sum(lm.fit(x[, terms, drop = FALSE], x[, outcome])$residuals^2)
  explained <- 1 - unexplained(union(terms, which(coding$owner == visit$name | coding$role == "term"))) / unexplained(terms)
  drawn <- one_of(visit$own$method(y[-visit$holes], x[-visit$holes, terms, drop = FALSE], x[visit$holes, terms, drop = FALSE], 1))
  ifelse(runif(length(drawn)) < explained, y[visit$holes], drawn)
}

# One sweep's draw of the analysis model, and of the outcome's part in the auxiliaries.
drawn_outcome <- function(data, x, coding, analysis, weighed) {
  logs <- which(coding$role == "curve" & coding$owner %in% analysis$logged)
  design <- x[, c(which(coding$role %in% c("intercept", "term")), logs), drop = FALSE]
  drawn <- drawn_analysis(analysis$kind, analysis$response(data), design)
  stand_ins <- which(coding$owner %in% analysis$stand_ins & coding$role == "plain")
  auxiliary <- intersect(weighed, which(!coding$owner %in% c("", analysis$covariates)))
  part <- matrix(0, length(stand_ins), ncol(x))
  if (length(auxiliary) && length(stand_ins)) {
    part[, auxiliary] <- outcome_in_auxiliaries(x[, auxiliary, drop = FALSE], design, x[, stand_ins, drop = FALSE])
  }
  loglik <- function(data, rows, name, values) {
    tried <- list2DF(replace(lapply(data[analysis$covariates], `[`, rows), name, list(values)))
    logged <- lapply(coding$owner[logs], function(owner) coding$column(owner, tried[[owner]])[, 2])
    drawn$loglik(rows, drop(cbind(1, coding$terms(tried), do.call(cbind, logged)) %*% drawn$beta))
  }
  list(stand_ins = stand_ins, part = part, loglik = loglik)
}

# A covariate's own model, fitted to all rows, offers values; the likelihood weighs them.
compatible_draw <- function(data, x, visit, outcome) {
  y <- data[[visit$name]]
  terms <- visit$own$terms
  own <- x[, terms, drop = FALSE] - x[, outcome$stand_ins, drop = FALSE] %*% outcome$part[, terms, drop = FALSE]
  offer <- visit$own$method(y, own, own[visit$holes, , drop = FALSE], 10)
  if (isTRUE(offer$drawn)) offer <- equally_likely(c(offer$values, y[visit$holes]), ncol(offer$log_weights) + 1)
  loglik <- outcome$loglik(data, rep(visit$holes, ncol(offer$log_weights)), visit$name, offer$values)
  offer$log_weights <- offer$log_weights + replace(loglik, !is.finite(loglik), -1e300)
  one_of(offer)
}

# One value for each row, in proportion to its weight: the largest log weight plus Gumbel noise.
one_of <- function(offer) {
  rows <- nrow(offer$log_weights)
  chosen <- max.col(offer$log_weights - log(rexp(length(offer$values))), "first")
  offer$values[(chosen - 1) * rows + seq_len(rows)]
}
