"""The R checks of delta adjustment: R shifts the imputations, and finds the tipping point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pybridge.formula.syntax import Name
from pybridge.mnar.delta.adjustment import Sensitivity
from pybridge.mnar.delta.curves import Curve
from pybridge.mnar.delta.shifts import LogOddsShift
from pybridge.mnar.tipping import interval_noise
from pybridge.models.fit import Fit
from pybridge.numerics.linalg import Array
from pybridge.numerics.tails import critical_t
from pybridge.rbridge.checks.estimand import arm_contrasts, value_in_r
from pybridge.rbridge.checks.figures import monte_carlo
from pybridge.rbridge.code import NOTHING, Code, block, call, column, columns, r
from pybridge.rbridge.jobs import Expected, Job, Reply, expect, precision
from pybridge.rbridge.model_code import Model, one_sided
from pybridge.rbridge.tolerances import FALSE_ALARM

_ENDS = {"conf_low": "lower", "conf_high": "upper"}


def delta_jobs(result: Sensitivity, curve: Curve) -> Iterator[Job]:
    """Along each axis, with any other arm under MAR; then at the far corner of a map."""
    fit = result.fit
    terms = [term for term in curve.terms if np.isfinite(_at(curve, 0)["estimate"][term])]
    model = Model.of(fit, *filter(None, [result.arm]))
    random = isinstance(curve.shift, LogOddsShift)
    if random:
        model = replace(model, also=(*model.also, *_predictors(result, curve)))
    why_not = model.why_not or _why_not(result, curve) or ("" if terms else "Nothing is estimable.")
    setup = block(*_definitions(result, curve, model, terms))
    for axis in range(len(curve.axes)):
        arm = curve.axes[axis].arm
        job = Job(
            "base" if random else model.names[0],
            f"{curve.column} shifted" + (f" in arm {arm}" if arm else ""),
            setup if axis == 0 else NOTHING,
            continues=axis > 0,
            cost=5 * model.cost,
            why_not=why_not,
        )
        if not why_not:
            job = (_redrawn if random else _shifted)(job, curve, axis, terms, model.kind)
        yield job
    if len(curve.axes) > 1 and not random and not why_not:
        corner = int(np.linalg.norm(curve.points, axis=1).argmax())
        answer = r("combined(at(@deltas))", deltas=curve.points[corner])
        expected = _figures(curve, [corner], terms, model.kind)
        yield Job(
            job.reference,
            f"{curve.column} shifted in both arms",
            answer=answer,
            expected=expected,
            continues=True,
        )


def _why_not(result: Sensitivity, curve: Curve) -> str:
    formula = result.fit.sample.regression.formula
    if any(fit.firth != result.fit.firth for fit in curve.fits):
        return "Only some deltas need Firth's penalty."
    curved = curve.column in formula.with_terms(formula.nonlinear).predictors
    if isinstance(curve.shift, LogOddsShift) and (curved or result.imputations.plan.by):
        return "R's own model of this column has no groups, nor the formula's interactions with it."
    return ""


def _predictors(result: Sensitivity, curve: Curve) -> list[str]:
    """Of the shifted column, when it was imputed."""
    imputed, sample = result.imputations, result.fit.sample
    known = imputed.table.choose(None)[0] if imputed.plan.imported else imputed.plan.columns
    left_out = [name for s in imputed.plan.steps if s.column == curve.column for name in s.left_out]
    names = dict.fromkeys([*known, *sample.regression.formula.columns])
    return [name for name in names if name not in (curve.column, *left_out)]


def _definitions(
    result: Sensitivity, curve: Curve, model: Model, terms: list[str]
) -> Iterator[Code]:
    """They leave `at`, from a delta for each axis to each imputation's estimates of `terms`."""
    fit, sample = result.fit, result.fit.sample
    sets = model.data(sample.source)
    observed = model.data(sample.table)
    name = column(curve.column)
    yield model.definitions()
    yield model.prepared(sample)[0]
    if isinstance(curve.shift, LogOddsShift):
        formula = sample.regression.formula
        own_terms = curve.column in formula.outcomes and not fit.model and formula.nonlinear
        shifted = call(
            "shifting_odds",
            *(sets, observed, name, columns(_predictors(result, curve))),
            long=r("long") if result.imputations.plan.subject and fit.model else None,
            extra=one_sided(formula, observed) if own_terms else None,
        )
        yield call("set.seed", (result.seed or 0) % 2**31)
    else:
        limits = call("shift_limits", r("formula"), sample.regression.family.name, observed, name)
        shifted = call("shifting", sets, name, limits, whole_steps=curve.shift.dithered or None)
    yield r("shifted <- @shifted", shifted=shifted)
    yield r("multiples <- @multiples", multiples=_multiples(result, curve, model))
    yield r(
        """
        at <- function(deltas) lapply(shifted(drop(multiples %*% deltas)), function(set) {
          data <- prepared(set)
          fitted <- analyse(data)
          linear(fitted, @contrasts[@positions, , drop = FALSE])
        })
        """,
        **_followed(fit, terms),
    )


def _multiples(result: Sensitivity, curve: Curve, model: Model) -> Code:
    """A column for each axis, with the multiple of its delta in each row."""
    design, table = result.fit.sample.design, result.imputations.table
    observed = model.data(table)
    options = dict[str, object]()
    if design.time and (result.visits is not None or result.cumulative):
        names = design.visits
        options = {"long": r("long"), "cumulative": result.cumulative}
        if result.visits is not None:
            options["visits"] = [names.index(visit) + 1 for visit in result.visits]
            options["multiple"] = list(result.visits.values())
    each = call("delta_multiples", observed, column(curve.column), **options)
    if isinstance(curve.shift, LogOddsShift) and curve.shift.sign < 0:
        each = r("-@each", each=each)  # The event is the lower value.
    if result.arm is None:
        return call("cbind", each)
    arm = table[result.arm]
    arms = [value_in_r(table, arm, arm.value_of(axis.arm)) for axis in curve.axes]
    text = "@each * outer(as.vector(@observed$@arm), @arms, `==`)"
    return r(text, each=each, observed=observed, arm=Name(arm.name), arms=arms)


def _followed(fit: Fit, terms: list[str]) -> dict[str, object]:
    """The contrasts that give every coefficient and difference, and the positions of `terms`."""
    names = np.array(fit.terms)[fit.estimable].tolist()
    contrasts = r("diag(length(fitted$estimate))")
    if by_arm := fit.by_arm:
        contrasts = call("rbind", contrasts, arm_contrasts(by_arm.estimand))
        names += by_arm.terms
    return {"contrasts": contrasts, "positions": [names.index(term) + 1 for term in terms]}


def _at(curve: Curve, point: int) -> dict[str, dict[str, float]]:
    return curve.fits[point].tidy().set_index("term").to_dict()


def _along(curve: Curve, axis: int) -> Array:
    """The positions of the points at which every other delta is zero, in order."""
    return np.flatnonzero(~np.delete(curve.points, axis, axis=1).any(axis=1))


def _place(curve: Curve, point: int) -> str:
    deltas = [f"{delta:.3g}" for delta in curve.points[point] if delta]
    return f"delta {' and '.join(deltas) or 0}"


def _figures(curve: Curve, points: list[int], terms: list[str], kind: str) -> list[Expected]:
    tables = [_at(curve, point) for point in points]
    shown = np.repeat(curve.points[points].any(axis=1), len(terms))
    places = [f"{term} at {_place(curve, point)}" for point in points for term in terms]
    estimate, error = (
        np.array([table[key][term] for table in tables for term in terms])
        for key in ("estimate", "std_error")
    )
    return [
        expect("estimate", [f"estimate of {at}" for at in places], estimate, kind, error, shown),
        expect("std_error", [f"SE of {at}" for at in places], error, kind, where=shown),
    ]


def _shifted(job: Job, curve: Curve, axis: int, terms: list[str], kind: str) -> Job:
    """R fits at zero, at both ends, and on either side of each tipping point that we found."""
    along = _along(curve, axis)
    grid = curve.points[along, axis]
    tipping = [curve.tipping(axis, term) for term in terms]
    roots = np.array([[one.significance, one.opposite] for one in tipping])
    after = np.searchsorted(grid, roots[np.isfinite(roots)]).clip(1, len(grid) - 1)
    chosen = np.unique(np.r_[0, np.searchsorted(grid, 0), len(grid) - 1, after - 1, after])
    unit = np.eye(len(curve.axes))[axis]
    step = r("delta") if len(unit) == 1 else r("delta * @unit", unit=unit)
    setup = r(
        "deltas <- @deltas\nfigures <- lapply(deltas, function(delta) combined(at(@step)))",
        deltas=grid[chosen],
        step=step,
    )

    def tolerance(reply: Reply) -> Array:
        """The error of an interval's end, over that end's slope in delta."""
        found = []
        for term, root in zip(terms, roots[:, 0], strict=True):
            rows = curve.along(axis, term)[1]
            j = np.searchsorted(grid, np.nan_to_num(root)).clip(1, len(grid) - 1)
            ends = rows[["conf_low", "conf_high"]].to_numpy()[j - 1 : j + 1]
            rise = np.abs(np.diff(ends[:, np.abs(ends[0]).argmin()]))[0]
            size = np.abs(ends).max() * (grid[j] - grid[j - 1])
            found.append(2 * precision(kind, reply) * size / max(rise, 1e-300))
        return np.array(found)

    labels = [f"tipping point of {term}" for term in terms]
    points = Expected("tipping", labels, roots[:, 0], tolerance, may_be_absent=True)
    return replace(
        job,
        setup=block(job.setup, setup),
        answer=r("c(along_deltas(figures), list(tipping = tipping_points(deltas, figures)))"),
        expected=[points, *_figures(curve, along[chosen].tolist(), terms, kind)],
    )


def _redrawn(job: Job, curve: Curve, axis: int, terms: list[str], kind: str) -> Job:
    """R's draws are its own, so all is compared within Monte Carlo error.

    That is each estimate's move from MAR, at both ends of the grid and beside each tipping point;
    and there also the end of the interval that crosses zero.
    """
    along = _along(curve, axis)
    grid = curve.points[along, axis]
    roots = {term: curve.tipping(axis, term).significance for term in terms}
    beside = {
        t: int(along[np.abs(grid - at).argmin()]) for t, at in roots.items() if np.isfinite(at)
    }
    zero = int(along[np.searchsorted(grid, 0)])
    points = list(dict.fromkeys([zero, int(along[0]), int(along[-1]), *beside.values()]))

    def draws(point: int) -> Array:
        fit = curve.fits[point]
        return fit.estimates[:, [fit.terms.index(term) for term in terms]]

    ours = np.hstack([draws(point) - draws(zero) for point in points[1:]])
    labels = [f"move of {term} at {_place(curve, point)}" for point in points[1:] for term in terms]
    comparisons = len(labels) + len(beside)
    setup = r("fits <- lapply(@points, at)", points=call("list", *curve.points[points]))
    return replace(
        job,
        setup=block(job.setup, setup),
        answer=r("c(moves_from_first(fits), along_deltas(lapply(fits, combined)))"),
        expected=[
            monte_carlo(labels, ours, len(ours), comparisons),
            *(_ends(curve, points, terms, beside, key, comparisons) for key in _ENDS),
        ],
    )


def _ends(
    curve: Curve, points: list[int], terms: list[str], beside: dict[str, int], key: str, count: int
) -> Expected:
    tables = [curve.fits[point].tidy().set_index("term").loc[terms] for point in points]
    rows = pd.concat(tables)
    places = [(term, point) for point in points for term in terms]
    nearer = rows[key].abs() <= rows[list(_ENDS)].abs().min(axis=1)
    wanted = nearer.to_numpy() & [beside.get(term) == point for term, point in places]
    critical = critical_t(curve.fits[0].m - 1, FALSE_ALARM / count)
    margin = critical * np.sqrt(2) * interval_noise(rows) + 1e-6 * rows["std_error"].to_numpy()
    labels = [
        f"{_ENDS[key]} limit of {term} beside its tipping point, at {_place(curve, point)}"
        for term, point in places
    ]
    return Expected(key, labels, rows[key].to_numpy(), lambda _: margin, wanted)
