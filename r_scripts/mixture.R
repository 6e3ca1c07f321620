# A pattern-mixture model (Hedeker and Gibbons, 1997). Subjects are grouped by their last visit:
# `starts` are the groups' earliest. Each group departs from the completers in whatever it can
# estimate, and the average is the least-squares fit to every subject's fitted means.
pattern_mixture <- function(formula, data, long, starts, analyse) {
  full <- all_visits(data, long)
  subject <- as.integer(factor(full[[long$id]]))
  used <- complete.cases(model.frame(formula, full, na.action = na.pass))
  pattern <- findInterval(ave(as.integer(full$.visit) * used, subject, FUN = max), starts)
  plain <- analyse(full)
  known <- full
  for (name in all.vars(formula[[3]])) known[[name]] <- carried_forward(full[[name]], subject)
  x <- matching(design_of(formula, known, like = full), plain)
  x[!complete.cases(x) | pattern == 0, ] <- 0

  departures <- do.call(cbind, lapply(seq_len(length(starts) - 1), function(k) x * (pattern == k)))
  colnames(departures) <- paste0(".departure", seq_len(ncol(departures)))
  z <- cbind(x, departures)
  z <- z[, colnames(independent_columns(z[used, ]))]
  added <- intersect(colnames(departures), colnames(z))
  stratified <- analyse(cbind(full, z[, added, drop = FALSE]), update(formula, reformulate(c(".", added), ".")))
  z <- matching(z, stratified)

  inverse <- solve(crossprod(x))
  average <- linear(stratified, inverse %*% crossprod(x, z))
  # The groups' shares are estimated too.
  influence <- rowsum(x * drop(z %*% stratified$estimate - x %*% average$estimate), subject) %*% inverse
  estimate <- setNames(average$estimate, names(plain$estimate))
  estimates(estimate, average$covariance + crossprod(influence), plain$n, precision = average$precision)
}
