# Missing values by column, complete rows, and the number of distinct patterns.
count_patterns <- function(data) {
  holes <- is.na(data)
  list(missing = colSums(holes), complete = sum(complete.cases(data)), patterns = nrow(unique(holes)))
}
