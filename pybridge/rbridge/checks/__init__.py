"""For each kind of result, the R code that checks it."""
