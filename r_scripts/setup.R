# The version of R and of each package; "" for one that is not installed.
versions <- function(packages) {
  version <- function(name) tryCatch(as.character(packageVersion(name)), error = function(e) "")
  c(list(R = as.character(getRversion())), sapply(packages, version, simplify = FALSE))
}

# isni is on CRAN only. It is plain R, and its dependencies are already in place.
install_isni <- function(mirror) {
  suppressWarnings(install.packages("isni", .Library, repos = mirror, dependencies = FALSE, type = "source", quiet = TRUE))
  versions("isni")
}

# Checks run in a workspace, as the lines of an exported script would.
new_workspace <- function(scripts) {
  if (!exists(".helpers", globalenv())) {
    helpers <- new.env(parent = globalenv())
    for (script in scripts) sys.source(script, helpers)
    assign(".helpers", helpers, globalenv())
  }
  assign(".workspace", new.env(parent = get(".helpers", globalenv())), globalenv())
  list(done = 1)
}

# `source` is pybridge's own code. The user's names, levels and numbers come beside it as data, and
# take the places of its symbols ._name1, ._text1, ._frame1 and so on.
run_in_workspace <- function(source, names = character(), texts = character(), frames = list()) {
  workspace <- get(".workspace", globalenv())
  places <- function(values, kind) setNames(as.list(values), sprintf("._%s%d", kind, seq_along(values)))
  list2env(places(frames, "frame"), workspace)
  values <- c(places(lapply(get("plain_name", workspace)(names), as.name), "name"), places(texts, "text"))
  code <- as.call(c(as.name("{"), parse(text = source, keep.source = FALSE)))
  eval(do.call(substitute, list(code, values)), workspace)
}
