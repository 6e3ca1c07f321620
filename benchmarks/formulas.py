"""Random formulas on random data shapes, against R's lm: the same rows, columns and fit.

    python -m benchmarks.formulas [CASES]

R is given each formula as text, so this shares nothing with our parser or with check_r.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import pybridge as pb
from pybridge.rbridge.runtime.session import Session

PER_DATA_SET = 25
NUMBERS = [
    "x",
    "z",
    "k",
    "log(p)",
    "sqrt(k)",
    "I(x^2)",
    "I(-x^2 + 2^-z)",
    "I(x + k %in% c(1, 2))",
    "I(2 * k %% 3)",
    "I(k %/% 2 * z)",
    "I(-k %% 3)",
    "I(x - mean(x, na.rm = TRUE))",
    "scale(x, scale = FALSE)",
    "scale(z, center = FALSE)",
    "scale(p, 1, 2)",
    "pmin(k, 3)",
    "ifelse(g == 'b', x, 0)",
    "ifelse(is.na(z), 0, z)",
    "as.numeric(h)",
    "poly(whole, 2)",
    "poly(x, 2, raw = TRUE)",
    "ns(x, 2)",
    "ns(z, knots = 0, Boundary.knots = c(-1, 1))",
    "ns(x, df = 3, Boundary.knots = quantile(x, c(0.1, 0.9), na.rm = TRUE))",
    "ns(k, 4)",
    "bs(z, degree = 2)",
    "bs(p, df = 4)",
]
FACTORS = [
    "g",
    "h",
    "f",
    "flag",
    "I(z > 0)",
    "I(!x > 0 & k < 2 | g == 'a')",
    "I(k %in% 2)",
    "I(k %in% 1:2)",
    "I(h %in% 'pq')",
    "I(h %in% c('p', 'r'))",
    "factor(k > 0)",
    "factor(pmin(k, 2))",
    "factor(h, levels = c('r', 'pq', 'p'))",
    "factor(g, labels = c('one', 'two'))",
    "relevel(h, ref = 'r')",
    "relevel(factor(pmin(k, 2) * 3 + 2), ref = 2)",
    "cut(x, c(-Inf, 0, 1, Inf))",
    "cut(k, c(0, 1, 99), include.lowest = TRUE)",
    "cut(k, c(0, 1, 99), right = FALSE, labels = c('none', 'some'))",
    "cut(whole, quantile(whole, 0:3/3), include.lowest = TRUE)",
    "cut(p, 2)",
]
LM = """
library(splines)
fits <- function(data, formulas) {
  data[c("g", "h", "f")] <- lapply(data[c("g", "h", "f")], factor)
  data$flag <- data$flag == 1
  list(fits = lapply(formulas, function(text) tryCatch({
    fit <- suppressWarnings(lm(as.formula(text), data))
    known <- !is.na(coef(fit))
    list(
      rows = as.numeric(rownames(model.frame(fit))), width = length(known), df = fit$df.residual,
      x = c(model.matrix(fit)[, known]), estimate = coef(fit)[known],
      error = sqrt(diag(vcov(fit)))[known]
    )
  }, error = function(e) list(failed = conditionMessage(e)))))
}
"""


def data_set(random):
    """It may have missing cells, empty cells of a table, and levels with no observed outcome."""
    n = int(random.integers(150, 400))
    data = pd.DataFrame(random.normal(size=(n, 3)), columns=["x", "z", "whole"])
    data["p"] = random.gamma(3, 1, n) + 0.1
    data["k"] = random.poisson(random.choice([1, 2, 3]) * random.gamma(2, 0.5, n)).astype(float)
    data["g"] = random.choice(["a", "b"], n)
    data["h"] = random.choice(["p", "pq", "r"], n)
    data["f"] = random.choice(["s", "t", "u", "v"], n)
    data["flag"] = random.random(n) < 0.4
    data["y"] = data["x"] + (data["g"] == "b") * data["z"] + random.normal(size=n)
    if random.random() < 0.4:
        data.loc[(data["g"] == "b") & (data["h"] == "r"), "h"] = "p"
    if random.random() < 0.4:
        data.loc[data["f"] == random.choice(["s", "u", "v"]), "y"] = np.nan
    for name in ("x", "z", "p", "k", "g", "h", "y"):
        if random.random() < 0.4:
            data.loc[random.random(n) < 0.06, name] = np.nan
    return pb.declare(data, types={"k": "continuous"})


def formula(random):
    variables = [
        *random.choice(NUMBERS, 2, replace=False),
        *random.choice(FACTORS, 3, replace=False),
    ]

    def terms(depth):
        if depth == 0 or random.random() < 0.25:
            return random.choice(variables)
        operator = random.choice([" + ", " + ", ":", " * ", "/", " %in% ", "^"])
        if operator == "^":
            return f"({terms(0)} + {terms(0)} + {terms(0)})^2"
        sides = [terms(depth - 1), terms(depth - 1)]
        if random.random() < 0.1 and operator == " * ":
            sides[0] = f"(1 + {sides[0]})"
        return operator.join(f"({side})" if random.random() < 0.5 else side for side in sides)

    text = " + ".join(terms(random.integers(3)) for _ in range(random.integers(1, 4)))
    if random.random() < 0.15:
        first, second = random.choice(variables, 2, replace=False)
        text += f" + {first} * {second} - {second}:{first}"
    text = random.choice(["{}"] * 5 + ["0 + {}", "{} - 1", "-1 + {}", "{} + 0 + 1"]).format(text)
    return f"y ~ {text}" + random.choice(["", "", "", " + offset(whole / 2)"])


def verdict(text, data, theirs):
    """What both sides did; it starts with "differ" if that is not the same."""
    try:
        fit = pb.fit(text, data)
    except pb.PybridgeError as error:
        unfit = "failed" in theirs or theirs["df"][0] < 1
        return "both refuse" if unfit else f"differ: we refuse. {error}"
    if "failed" in theirs:
        return "R alone refuses"
    known, sample = ~np.isnan(fit.estimates[0]), fit.sample
    if (sample.rows + 1).tolist() != theirs["rows"]:
        return "differ: rows"
    if not sample.uninformed and len(known) != theirs["width"][0]:
        return "differ: number of columns"
    x = sample.problem(range(1)).x[0, known].ravel()
    if len(x) != len(theirs["x"]) or not np.allclose(x, theirs["x"], rtol=1e-8, atol=1e-9):
        return "differ: columns"
    estimate, error = fit.estimates[0, known], fit.combined.std_error[known]
    same = np.abs(estimate - theirs["estimate"]) <= 1e-6 * np.maximum(error, np.abs(estimate))
    return "agree" if same.all() and np.allclose(error, theirs["error"], 1e-6, 0) else "differ: fit"


def run(cases, seed=0):
    """Each formula, with its verdict."""
    with Session() as session, tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "lm.R")
        script.write_text(LM)
        for number in range(cases // PER_DATA_SET):
            random = np.random.default_rng([seed, number])
            data = data_set(random)
            texts = [formula(random) for _ in range(PER_DATA_SET)]
            fits = session.call(script, "fits", {"data": data, "formulas": texts})["fits"]
            for text, theirs in zip(texts, fits, strict=True):
                yield text, verdict(text, data, theirs)


if __name__ == "__main__":
    counts = Counter()
    for text, found in run(int(sys.argv[1]) if sys.argv[1:] else 5000, seed=1):
        counts[found.partition(":")[0]] += 1
        if found.startswith("differ"):
            print(f"{found}\n  {text}")
    print(dict(counts))
    sys.exit("differ" in counts)
