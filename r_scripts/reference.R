# Reference-based conditional means (Wolbers et al., 2022), to which multiple imputation tends as m
# grows. `imputation_model` fits an mmrm to a data frame. The result has every planned visit.
conditional_means <- function(formula, data, long, arm, reference, method, imputation_model) {
  full <- all_visits(data, long)
  fitted <- imputation_model(full)
  sigma <- mmrm::VarCorr(fitted$fit)
  visits <- nlevels(full$.visit)
  both <- rbind(full, full)
  both[[arm]][-seq_len(nrow(full))] <- reference
  means <- matching(design_of(formula, both, like = full), fitted) %*% fitted$estimate + offset_of(formula, both)
  own <- matrix(head(means, nrow(full)), visits)
  referred <- matrix(tail(means, nrow(full)), visits)
  y <- matrix(full[[long$outcome]], visits)
  for (i in which(colSums(is.na(y)) > 0)) {
    seen <- !is.na(y[, i])
    last <- max(0, which(seen))
    after <- seq_len(visits) > last
    lead <- if (last > 0) own[last, i] - referred[last, i] else 0
    mean <- switch(method,
      mar = own[, i],
      jump_to_reference = ifelse(after, referred[, i], own[, i]),
      copy_increments = ifelse(after, referred[, i] + lead, own[, i]),
      copy_reference = if (any(after)) referred[, i] else own[, i]
    )
    pull <- if (any(seen)) sigma[, seen, drop = FALSE] %*% solve(sigma[seen, seen], (y[, i] - mean)[seen]) else 0
    y[!seen, i] <- (mean + pull)[!seen]
  }
  full[[long$outcome]] <- c(y)
  full
}

# The mean outcome at each visit, arm by arm.
means_by_visit <- function(data, long, arm, arms) {
  unlist(lapply(arms, function(one) tapply(data[[long$outcome]][data[[arm]] == one], data$.visit[data[[arm]] == one], mean)))
}
