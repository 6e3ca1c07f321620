# The isni package's indices. It gets R's standardised designs, whose coefficients are then taken
# back to the raw scale.

side_of <- function(frame, prefix) paste(c("1", grep(paste0("^", prefix, "[0-9]+$"), names(frame), value = TRUE)), collapse = " + ")

without_intercept <- function(x, prefix) setNames(as.data.frame(x[, -1, drop = FALSE]), sprintf("%s%d", prefix, seq_len(ncol(x) - 1)))

quietly <- function(run, arguments) {
  saved <- options("na.action") # which the package overwrites
  on.exit(options(saved))
  capture.output(fit <- suppressWarnings(do.call(run, arguments)))
  fit
}

# `problems` are from selection_problem(). `replicate` turns whole weights into rows.
index_by_isniglm <- function(problems, replicate) {
  averaged(problems, function(one) {
    frame <- cbind(y = one$y, without_intercept(one$x, "x"), without_intercept(one$s, "s"))
    rows <- if (replicate) rep(seq_along(one$y), one$w) else seq_along(one$y)
    formula <- as.formula(paste("y | is.na(y) ~", side_of(frame, "x"), "|", side_of(frame, "s")))
    arguments <- list(formula, family = one$family$family, data = frame[rows, , drop = FALSE])
    if (!replicate && any(one$w != 1)) arguments$weights <- one$w
    if (any(one$offset != 0)) arguments$offset <- one$offset[rows]
    list(isni = quietly(isni::isniglm, arguments)$isni)
  })
}

# `model` is "CS", "AR1", "UN", "mixed" or "logistic". The index is that of the fixed effects.
longitudinal_index <- function(formula, missing_model, random, data, long, model) {
  full <- all_visits(data, long)
  y <- outcome_of(formula, full)
  if (!"yp" %in% names(full)) full$yp <- carried_forward(y, full[[long$id]], lag = 1)
  status <- visit_status(!is.na(y), full[[long$id]])
  x <- design_of(formula, full, like = full)
  known <- complete.cases(x)
  design <- standardised(x[known, colnames(independent_columns(x[known & !is.na(y), , drop = FALSE])), drop = FALSE])
  scaled <- function(terms, prefix) {
    x <- design_of(learnt_from(terms, full), full)[known, , drop = FALSE]
    x <- x[, order(colSums(is.na(x)) > 0), drop = FALSE] # The package needs a complete one first.
    without_intercept(sweep(x, 2, apply(x, 2, sd, na.rm = TRUE), `/`), prefix)
  }
  frame <- data.frame(y, id = as.integer(full[[long$id]]), g = factor(status), gp = factor(previous_status(status, full$.visit)))
  frame <- cbind(frame[known, ], without_intercept(design$x, "x"), scaled(missing_model, "s"), scaled(random, "z"))
  arguments <- list(as.formula(paste("y | g + gp ~", side_of(frame, "x"), "|", side_of(frame, "s"))), data = frame, id = quote(id))
  arguments <- c(arguments, if (model %in% c("mixed", "logistic")) list(random = as.formula(paste("~", side_of(frame, "z")))) else list(cortype = model))
  fit <- quietly(switch(model, mixed = isni::isnilmm, logistic = isni::isniglmmbin, isni::isnimgm), arguments)
  list(isni = drop(design$back %*% fit$isni[seq_len(ncol(design$back))]))
}
