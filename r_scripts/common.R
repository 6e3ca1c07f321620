# Shared by the other scripts: names, formulas, rows and designs.
library(splines)

# pybridge gives ordered factors treatment contrasts too, where R's default is polynomial.
options(contrasts = c("contr.treatment", "contr.treatment"))

# The names of columns, as text.
columns <- column <- function(...) vapply(as.list(substitute(list(...)))[-1], as.character, "")

# Some packages paste column names into code. So a name that is not plain ASCII and syntactic gets
# one that is: in the data by plain_name(), and in a block of code by plainly().
plain_name <- function(names) {
  odd <- !grepl("^[A-Za-z][A-Za-z0-9._]*$", names, perl = TRUE) | make.names(names) != names
  in_hex <- function(name) paste(c("X_", charToRaw(enc2utf8(name))), collapse = "")
  replace(names, odd, vapply(names[odd], in_hex, ""))
}

plainly <- function(block, names) {
  rename <- function(node) {
    if (is.name(node) && as.character(node) %in% names) return(as.name(plain_name(as.character(node))))
    if (is.call(node)) for (j in seq_along(node)[-1]) if (is.language(node[[j]])) node[[j]] <- rename(node[[j]])
    node
  }
  eval(rename(substitute(block)), parent.frame())
}

# The formula with its knots, centres and quantiles written out, as `data` determine them. A term
# then means the same in every imputation.
learnt_from <- function(formula, data) {
  fix <- function(node) {
    if (!is.call(node)) return(node)
    for (j in seq_along(node)[-1]) node[[j]] <- fix(node[[j]])
    name <- as.character(node[[1]])
    if (name %in% c("mean", "median", "sd", "min", "max", "quantile")) {
      node$na.rm <- TRUE
      return(unname(eval(node, data)))
    }
    if (name == "cut") return(with_breaks(match.call(cut.default, node), data))
    if (!name %in% c("ns", "bs", "poly", "scale")) return(node)
    if (name == "scale") node <- match.call(scale, node)
    seen <- data[!is.na(eval(node[[2]], data)), , drop = FALSE]
    makepredictcall(suppressWarnings(eval(node, seen)), node)
  }
  fix(formula)
}

with_breaks <- function(call, data) {
  count <- eval(call$breaks, data)
  if (length(count) > 1) return(call)
  ends <- range(eval(call$x, data), na.rm = TRUE)
  inner <- seq(ends[1], ends[2], length.out = count + 1)[2:count]
  call$breaks <- c(ends[1] - diff(ends) / 1000, inner, ends[2] + diff(ends) / 1000)
  call
}

plus <- function(formula, term) {
  formula[[length(formula)]] <- call("+", formula[[length(formula)]], substitute(term))
  formula
}

# The rows that R's model functions would use, for the packages that do not pick them.
usable_rows <- function(formula, data) {
  droplevels(data[complete.cases(model.frame(formula, data, na.action = na.pass)), , drop = FALSE])
}

# The design in every row of `data`, NA where a value is missing, with the levels found in `like`.
design_of <- function(formula, data, like = NULL) {
  terms <- delete.response(terms(formula, data = data))
  levels <- if (!is.null(like)) .getXlevels(terms, model.frame(formula, like, drop.unused.levels = TRUE))
  frame <- model.frame(terms, data, na.action = na.pass)
  for (name in names(levels)) frame[[name]] <- factor(frame[[name]], levels[[name]])
  model.matrix(terms, frame)
}

independent_columns <- function(x) {
  decomposition <- qr(x)
  x[, sort(decomposition$pivot[seq_len(decomposition$rank)]), drop = FALSE]
}

# The outcome as a number: for a factor, 1 at its second level.
outcome_of <- function(formula, data) {
  y <- eval(formula[[2]], data)
  if (is.factor(y)) as.numeric(y) - 1 else as.numeric(y)
}

offset_of <- function(formula, data) {
  offset <- model.offset(model.frame(delete.response(terms(formula)), data, na.action = na.pass))
  if (is.null(offset)) numeric(nrow(data)) else offset
}

# Centred and scaled columns, and the matrix that takes their coefficients back to the raw scale.
standardised <- function(x) {
  spread <- apply(x, 2, sd)
  intercept <- all(x[, 1] == 1)
  centre <- if (intercept) colMeans(x) * (spread > 0) else 0 * spread
  spread[spread == 0] <- 1
  back <- diag(1 / spread, ncol(x))
  if (intercept) back[1, ] <- back[1, ] - centre / spread
  list(x = scale(x, centre, spread), back = back)
}

# Marks the rows at a level that, in some imputation, has no observed outcome.
at_unanswered_level <- function(formula, sets, observed) {
  answered <- complete.cases(eval(formula[[2]], observed))
  frames <- lapply(sets, function(set) model.frame(delete.response(terms(formula)), set, na.action = na.pass))
  marks <- lapply(names(Filter(is.factor, frames[[1]])), function(name) {
    informed <- Reduce(intersect, lapply(frames, function(frame) as.character(frame[[name]][answered & complete.cases(frame)])))
    lapply(frames, function(frame) !frame[[name]] %in% c(informed, NA))
  })
  Reduce(`|`, unlist(marks, recursive = FALSE), logical(nrow(observed)))
}

# These columns as they were observed, not imputed.
as_observed <- function(data, observed, names) replace(data, names, observed[names])
