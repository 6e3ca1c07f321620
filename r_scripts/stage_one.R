# Stage one of Van Ness et al. (2007): screen alone, screen for collinearity, select forwards.
# `base` is the model with no terms; `family` is a glm's, or NULL for a Cox model.
select_forwards <- function(base, family, data, candidates, keep, screen, collinearity, selection) {
  data[candidates] <- lapply(data[candidates], function(v) if (is.factor(v)) v else c(scale(v)))
  with_terms <- function(terms) update(base, reformulate(c("1", terms), "."))

  log_p <- function(name, model) {
    rows <- usable_rows(with_terms(c(model, name)), data[c(all.vars(base), model, name)])
    varies <- function(terms) Filter(function(term) length(unique(rows[[term]])) > 1, terms)
    if (!length(varies(name)) || (!is.null(family) && !length(varies(all.vars(base))))) return(0)
    fits <- lapply(list(model, c(model, name)), function(terms) {
      formula <- with_terms(varies(terms))
      suppressWarnings(if (is.null(family)) coxph(formula, rows) else glm(formula, family, rows, maxit = 100))
    })
    size <- vapply(fits, function(fit) sum(!is.na(coef(fit))), 0)
    gain <- if (is.null(family)) 2 * diff(sapply(fits, function(fit) tail(fit$loglik, 1))) else -diff(sapply(fits, deviance))
    if (diff(size) < 1 || nrow(rows) <= size[2]) return(0)
    if (is.null(family) || fits[[1]]$family$family %in% c("binomial", "poisson")) {
      return(pchisq(gain, diff(size), lower.tail = FALSE, log.p = TRUE))
    }
    pf(gain / diff(size) / summary(fits[[2]])$dispersion, diff(size), nrow(rows) - size[2], lower.tail = FALSE, log.p = TRUE)
  }

  association <- function(a, b) {
    rows <- droplevels(na.omit(data[c(a, b)]))
    if (nrow(rows) < 3 || any(lengths(lapply(rows, unique)) < 2)) return(0)
    coded <- lapply(rows, function(v) if (is.factor(v)) model.matrix(~v)[, -1] else rank(v))
    cancor(coded[[1]], coded[[2]])$cor[1]
  }
  fits_with <- function(name, others) all(vapply(others, association, 0, name) <= collinearity)
  best_of <- function(pool) {
    tests <- vapply(Filter(function(name) fits_with(name, model), setdiff(pool, model)), log_p, 0, model = model)
    if (length(tests) && min(tests) <= log(selection) && min(tests) < 0) names(which.min(tests))
  }

  model <- screened <- keep
  alone <- sort(vapply(setdiff(candidates, keep), log_p, 0, model = NULL))
  strong <- names(alone)[alone <= log(screen) & alone < 0]
  for (name in strong) if (fits_with(name, screened)) screened <- c(screened, name)
  repeat {
    # One that yielded to another is offered again, if nothing in the model is collinear with it.
    best <- best_of(screened)
    if (is.null(best)) best <- best_of(setdiff(strong, screened))
    if (is.null(best)) break
    model <- c(model, best)
  }
  list(screened = 1 * (candidates %in% c(screened, model)), entry = match(candidates, model, nomatch = 0))
}
