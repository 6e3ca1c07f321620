# R's side of the benchmarks. Each time_ function returns the seconds that its job took.

seconds <- function(job, warm = TRUE) {
  if (warm) job()
  list(seconds = system.time(job())[["elapsed"]])
}

typed <- function(path) {
  data <- read.csv(path, stringsAsFactors = TRUE, na.strings = "")
  two <- vapply(data, function(v) length(unique(na.omit(v))) == 2, NA)
  data[two] <- lapply(data[two], factor)
  ordinal <- grepl("^o[0-9]", names(data))
  data[ordinal] <- lapply(data[ordinal], ordered)
  data
}

time_mice <- function(path, m, sweeps) {
  data <- typed(path)
  mice::mice(mice::nhanes2, 1, maxit = 1, printFlag = FALSE)
  seconds(function() suppressWarnings(mice::mice(data, m, maxit = sweeps, printFlag = FALSE)), FALSE)
}

time_little <- function(path) {
  data <- typed(path)
  naniar::mcar_test(airquality)
  seconds(function() naniar::mcar_test(data), FALSE)
}

time_norm <- function(path, m, sweeps) {
  data <- as.matrix(typed(path))
  seconds(function() {
    prepared <- norm::prelim.norm(data)
    start <- norm::em.norm(prepared, showits = FALSE, criterion = if (m > 0) 1e-4 else 1e-9)
    norm::rngseed(1)
    for (i in seq_len(m)) norm::imp.norm(prepared, norm::da.norm(prepared, start, steps = sweeps - 1), data)
  })
}

time_pool <- function(path, formula) {
  imputed <- readRDS(path)
  fit <- if (startsWith(formula, "Surv")) "survival::coxph(survival::%s)" else "glm(%s, binomial)"
  call <- str2lang(sprintf(fit, formula))
  seconds(function() summary(mice::pool(do.call(with, list(imputed, call)))))
}

time_isni <- function(path, formula) {
  if (!requireNamespace("isni", quietly = TRUE)) return(list(seconds = NA))
  data <- read.csv(path, na.strings = "")
  saved <- options("na.action")
  on.exit(options(saved))
  seconds(function() capture.output(isni::isniglm(as.formula(formula), binomial, data)))
}

# glmer gets its default, the Laplace approximation; ours uses 30 adaptive nodes.
time_repeated <- function(path, model) {
  data <- transform(na.omit(read.csv(path, stringsAsFactors = TRUE)), week = factor(visit), id = factor(id), age = age / 10 - 6)
  for (package in c("geepack", "lme4", "mmrm")) loadNamespace(package)
  seconds(warm = nrow(data) < 1e4, function() switch(model,
    geeglm = geepack::geeglm(score ~ arm * visit + age, data = data, id = id, corstr = "exchangeable"),
    lmer = lme4::lmer(score ~ arm * visit + age + (1 | id), data),
    `lmer with slopes` = lme4::lmer(score ~ arm * visit + age + (visit | id), data),
    mmrm = mmrm::mmrm(score ~ arm * visit + age + us(week | id), data),
    glmer = lme4::glmer(high ~ arm * visit + age + (1 | id), data, binomial)
  ))
}

time_other <- function(path, job) {
  data <- read.csv(path, stringsAsFactors = TRUE, na.strings = "")
  formula <- y ~ x0 + x3 + x6
  x <- cbind(1, scale(data[c("x0", "x3", "x6")]))
  seen <- !is.na(data$y)
  selection <- function(theta, gamma) {
    risk <- plogis(drop(x %*% theta[1:4]))
    odds <- drop(x %*% theta[5:8])
    kept <- dbinom(data$y, 1, risk) * plogis(-odds - gamma * data$y)
    -sum(log(ifelse(seen, kept, risk * plogis(odds + gamma) + (1 - risk) * plogis(odds))))
  }
  seconds(function() suppressWarnings(switch(job,
    read.csv = read.csv(path, stringsAsFactors = TRUE, na.strings = ""),
    md.pattern = mice::md.pattern(data, plot = FALSE),
    `glm + sandwich` = {
      data$w <- 1 / fitted(glm(!is.na(y) ~ x0 + x3 + x6, binomial, data))
      sandwich::vcovHC(glm(y ~ x0 + x3 + x6, quasibinomial, data, weights = w))
    },
    `glm + rms` = {
      fit <- glm(formula, binomial, data)
      list(rstandard(fit), cooks.distance(fit), rms::vif(fit), rms::val.prob(fitted(fit), fit$y, pl = FALSE))
    },
    optim = lapply(seq(-3, 3, by = 0.3), function(g) optim(numeric(8), selection, gamma = g, method = "BFGS", hessian = TRUE)),
    ampute = mice::ampute(data[c("x0", "x3", "x6")], 0.3, c(0, 1, 1))
  )), warm = job != "optim")
}

time_trial <- function(path, job) {
  data <- transform(read.csv(path, stringsAsFactors = TRUE), week = factor(visit), id = factor(id))
  data$yp <- c(NA, head(data$score, -1))
  data$pattern <- factor(ave(!is.na(data$score), data$id, FUN = all))
  fit <- function(formula = score ~ arm * visit + us(week | id)) mmrm::mmrm(formula, data)
  found <- seconds(function() switch(job,
    `reshape + mice` = {
      wide <- reshape(data[c("id", "arm", "age", "visit", "score")], v.names = "score", timevar = "visit", direction = "wide")
      mice::mice(wide[-1], 20, "norm", maxit = 10, printFlag = FALSE)
    },
    `glm + geeglm` = {
      risk <- data$visit > 0 & !is.na(data$yp)
      chance <- replace(rep(1, nrow(data)), risk, fitted(glm(!is.na(score) ~ week + arm + yp, binomial, data[risk, ])))
      data$w <- 1 / ave(chance, data$id, FUN = cumprod)
      geepack::geeglm(score ~ arm * visit, data = data[!is.na(data$score), ], id = id, weights = w)
    },
    `one mmrm` = fit(score ~ arm * visit * pattern + us(week | id)),
    `21 mmrm fits` = fit()
  ))
  list(seconds = found$seconds * if (job == "21 mmrm fits") 21 else 1)
}

# One resample of SUPPORT: impute, screen alone and for collinearity, eliminate by pooled Wald
# tests, and measure the model in the resample and in the original.
time_resamples <- function(path, resamples, m, sweeps) {
  data <- typed(path)
  original <- mice::complete(mice::mice(data, 1, maxit = 1, printFlag = FALSE))
  candidates <- setdiff(names(data), c("poor", "aps", "sps", "hday"))
  seconds(warm = FALSE, function() suppressWarnings(for (b in seq_len(resamples)) {
    sets <- mice::complete(mice::mice(data[sample(nrow(data), replace = TRUE), ], m, maxit = sweeps, printFlag = FALSE), "all")
    fits <- function(terms) lapply(sets, function(one) glm(reformulate(terms, "poor"), binomial, one))
    p_values <- function(terms) {
      found <- fits(terms)
      owner <- attr(model.matrix(found[[1]]), "assign")
      estimates <- sapply(found, coef)
      total <- Reduce(`+`, lapply(found, vcov)) / m + (1 + 1 / m) * cov(t(estimates))
      wald <- function(own) pchisq(rowMeans(estimates)[own] %*% solve(total[own, own], rowMeans(estimates)[own]), sum(own), lower.tail = FALSE)
      setNames(vapply(seq_along(terms), function(j) wald(owner == j), 0), terms)
    }
    alone <- sort(unlist(lapply(candidates, p_values)))
    near <- abs(cor(data.matrix(sets[[1]][names(alone)]), method = "spearman")) > 0.4
    model <- Reduce(function(kept, name) if (any(near[name, kept])) kept else c(kept, name), names(alone)[alone <= 0.2], character())
    while (max(p <- p_values(model)) > 0.05) model <- model[-which.max(p)]
    for (fit in fits(model)) {
      rms::val.prob(fitted(fit), fit$y, pl = FALSE)
      rms::val.prob(predict(fit, original, type = "response"), original$poor == 1, pl = FALSE)
    }
  }))
}

# One term's pooled interval in each replicate, after mice's default imputation. A survival time
# gives way to its Nelson-Aalen hazard. With one incomplete column, further sweeps change nothing.
mice_intervals <- function(path, formula, term, family, ordinal, m) {
  library(survival)
  stacked <- read.csv(path)
  formula <- as.formula(formula)
  set.seed(1)
  found <- sapply(split(stacked[names(stacked) != "replicate"], stacked$replicate), function(data) {
    binary <- vapply(data, function(column) anyNA(column) && all(column %in% c(0, 1, NA)), NA)
    data[binary] <- lapply(data[binary], factor)
    if (nzchar(ordinal)) data[[ordinal]] <- ordered(data[[ordinal]])
    if ("t" %in% names(data)) data$hazard <- mice::nelsonaalen(data, "t", "d")
    predictors <- mice::make.predictorMatrix(data)
    predictors[, names(data) == "t"] <- 0
    sweeps <- if (sum(vapply(data, anyNA, NA)) > 1) 5 else 1
    sets <- mice::complete(mice::mice(data, m, predictorMatrix = predictors, maxit = sweeps, printFlag = FALSE), "all")
    if (!nzchar(family)) family <- if (setequal(data[["y"]], 0:1)) "binomial" else "gaussian"
    fits <- lapply(sets, function(set) {
      if (nzchar(ordinal)) set[[ordinal]] <- factor(set[[ordinal]], ordered = FALSE)
      if ("t" %in% names(set)) coxph(formula, set) else glm(formula, family, set)
    })
    j <- which(startsWith(names(coef(fits[[1]])), term))[1]
    pooled <- mice::pool.scalar(sapply(fits, function(fit) coef(fit)[j]), sapply(fits, function(fit) vcov(fit)[j, j]), nrow(data), length(coef(fits[[1]])))
    pooled$qbar + c(0, -1, 1) * qt(0.975, pooled$df) * sqrt(pooled$t)
  })
  list(estimate = unname(found[1, ]), low = unname(found[2, ]), high = unname(found[3, ]))
}
