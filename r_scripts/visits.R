# Long data: subjects, and their planned visits.

# The columns of subjects and visits; the visits' order, if it is not their own; and the outcome.
long_data <- function(id, time = NULL, order = NULL, outcome = NULL) {
  name <- function(symbol) if (!is.null(symbol)) as.character(symbol)
  list(id = name(substitute(id)), time = name(substitute(time)), order = order, outcome = name(substitute(outcome)))
}

# Adds .visit, a factor whose levels are in order of time.
with_visits <- function(data, long) {
  time <- if (is.null(long$time)) rep(1, nrow(data)) else data[[long$time]]
  data$.visit <- if (is.null(long$order)) factor(time) else factor(time, long$order)
  data
}

# Complete rows, sorted by subject and visit, as geepack needs them.
sorted_visits <- function(formula, data, long) {
  data <- with_visits(data, long)
  rows <- usable_rows(formula, data)
  rows$.visit <- factor(rows$.visit, levels(data$.visit))
  rows[order(rows[[long$id]], rows$.visit), ]
}

constant_within <- function(values, group, across) {
  seen <- !is.na(values)
  shown <- anyDuplicated(group[seen]) > 0 || length(unique(across[seen])) == 1
  shown && all(values[seen] == values[seen][match(group[seen], group[seen])])
}

# A row for every subject and visit, sorted. A column that is constant within a visit or a subject
# is filled in from there, unless it is the outcome.
all_visits <- function(data, long) {
  data <- with_visits(data, long)
  subject <- factor(data[[long$id]])
  grid <- expand.grid(visit = seq_len(nlevels(data$.visit)), subject = seq_len(nlevels(subject)))
  cell <- function(subject, visit) (as.integer(subject) - 1) * nlevels(data$.visit) + as.integer(visit)
  full <- data[match(seq_len(nrow(grid)), cell(subject, data$.visit)), , drop = FALSE]
  fixed <- list(visit = character(), subject = character())
  for (name in setdiff(names(data), long$outcome)) {
    for (by in c("visit", "subject")) {
      values <- full[[name]]
      if (name == long$id && by == "visit") next
      if (name == long$id || constant_within(values, grid[[by]], grid[[setdiff(names(grid), by)]])) {
        full[[name]] <- values[!is.na(values)][match(grid[[by]], grid[[by]][!is.na(values)])]
        fixed[[by]] <- c(fixed[[by]], name)
        break
      }
    }
  }
  structure(full, row.names = seq_len(nrow(full)), by_visit = fixed$visit, by_subject = fixed$subject)
}

# The last observed value, `lag` or more rows earlier within a subject.
carried_forward <- function(values, subject, lag = 0) {
  latest <- cummax(seq_along(values) * !is.na(values))
  latest <- c(numeric(lag), latest)[seq_along(values)]
  values[ifelse(latest >= match(subject, subject), latest, NA)]
}

# In the rows of all_visits(): "O" observed, "I" missed but observed later, "D" dropped out.
visit_status <- function(observed, subject) {
  returns <- ave(observed * 1, subject, FUN = function(seen) rev(cummax(rev(seen))))
  ifelse(observed, "O", ifelse(returns == 1, "I", "D"))
}

previous_status <- function(status, visit) ifelse(as.integer(visit) == 1, "U", c("U", head(status, -1)))

# A row for each subject: a column that changes becomes one for each visit, named as in score..2
by_subject <- function(full, names) {
  first <- as.integer(full$.visit) == 1
  parts <- lapply(setdiff(names, attr(full, "by_visit")), function(name) {
    if (name %in% attr(full, "by_subject")) return(full[first, name, drop = FALSE])
    setNames(list2DF(split(full[[name]], full$.visit)), paste0(name, "..", seq_len(nlevels(full$.visit))))
  })
  do.call(cbind, c(list(full[first, character()]), parts))
}

# The reverse: these columns of `full`, from `wide`.
by_visit <- function(full, wide, names) {
  for (name in setdiff(names, attr(full, "by_visit"))) {
    for (j in seq_len(nlevels(full$.visit))) {
      full[[name]][as.integer(full$.visit) == j] <- wide[[if (name %in% names(wide)) name else paste0(name, "..", j)]]
    }
  }
  full
}

count_dropout <- function(data, long) {
  full <- all_visits(data, long)
  status <- matrix(visit_status(!is.na(full[[long$outcome]]), full[[long$id]]), nlevels(full$.visit))
  list(subjects = ncol(status), dropouts = sum(status[nrow(status), ] == "D"), with_gaps = sum(colSums(status == "I") > 0))
}
