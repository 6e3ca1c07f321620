# The simple methods: one value for each hole of the columns `names`.

fill_each <- function(data, names, values_for) {
  filled <- data
  for (name in names) {
    holes <- is.na(data[[name]])
    filled[[name]][holes] <- rep(values_for(name), length.out = nrow(data))[holes]
  }
  filled
}

with_missing_category <- function(data, names) {
  data[names] <- lapply(data[names], function(column) `levels<-`(addNA(factor(column)), c(levels(factor(column)), "(missing)")))
  data
}

# `centre` is mean or median. Columns that are `discrete` get their mode.
with_centre <- function(data, names, centre, discrete) {
  fill_each(data, names, function(name) if (name %in% discrete) mode_of(data[[name]]) else centre(data[[name]], na.rm = TRUE))
}

with_last_observation <- function(full, names, long) {
  fill_each(full, names, function(name) carried_forward(full[[name]], full[[long$id]]))
}

# The first visit's value; or for the column `outcome`, its `baseline` in every row.
with_baseline <- function(full, names, long, outcome = NULL, baseline = NULL) {
  first <- match(full[[long$id]], full[[long$id]])
  fill_each(full, names, function(name) if (name %in% outcome) baseline else full[[name]][first])
}

# Least squares on whichever of the columns `among` a row has. A discrete column takes the value
# whose indicator is predicted highest.
with_predictions <- function(data, names, among, discrete) {
  fill_each(data, names, function(name) {
    others <- data[setdiff(among, name)]
    column <- data[[name]]
    values <- sort(unique(column))
    y <- if (name %in% discrete) 1 * outer(as.vector(column), as.vector(values), `==`) else cbind(column)
    holes <- which(is.na(column))
    for (rows in split(holes, apply(is.na(others[holes, , drop = FALSE]), 1, paste, collapse = ""))) {
      known <- names(others)[!is.na(others[rows[1], , drop = FALSE])]
      x <- design_of(reformulate(c("1", known)), data)
      used <- complete.cases(x, y)
      if (sum(used) <= ncol(x)) next
      slopes <- qr.coef(qr(x[used, , drop = FALSE]), y[used, , drop = FALSE])
      fitted <- x[rows, , drop = FALSE] %*% replace(slopes, is.na(slopes), 0)
      column[rows] <- if (name %in% discrete) values[max.col(fitted, "first")] else fitted
    }
    column
  })
}

# The subjects who have every column of `names` at every visit.
completers <- function(full, names, long) full[ave(complete.cases(full[names]), full[[long$id]], FUN = all), ]
