"""The user's model as an R colleague would write it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pybridge.data.declarations import as_names
from pybridge.data.table import Source
from pybridge.design.study import StudyDesign
from pybridge.families.likelihood import LikelihoodFamily
from pybridge.formula.events import is_event
from pybridge.formula.formula import Formula, parse_formula
from pybridge.formula.syntax import Call, Literal, Name, Node, joined, names_in, walk
from pybridge.formula.syntax import call as node
from pybridge.imputation.imputations import Imputations
from pybridge.models.fit import Fit
from pybridge.models.regression import Regression
from pybridge.models.repeated import GEE, MMRM, Mixed, Repeated
from pybridge.models.sample import Sample
from pybridge.numerics.families import BINOMIAL, COX, GAUSSIAN, ExponentialFamily
from pybridge.rbridge.code import Code, Data, block, call, columns, r

IN_MMRM = {"unstructured": "us", "compound_symmetry": "cs", "ar1": "ar1"}
_LEARNT = {"ns", "bs", "poly", "scale", "cut", "mean", "median", "sd", "min", "max", "quantile"}
_ONE, _ZERO = Literal(1.0), Literal(0.0)
_ORDERED = "R was asked for treatment contrasts of ordered factors, not its polynomial ones."
_SUBTRACTED = "R was asked to keep rows that lack only a column which the formula takes away."
_OBSERVED = "R was given the survival outcome as observed: it is never imputed."
_EMPTY = "R was asked to leave out the rows in which nothing was observed."
_UNANSWERED = "R was asked to leave out the levels at which no outcome is observed."
_FIRTH = "R took Firth's standard errors from the information at logistf's estimate, not from vcov."
_STATA = "geepack's covariance was multiplied by G/(G - 1), for G subjects."


def family_in_r(regression: Regression) -> Code | None:
    family = regression.family
    if family is COX or not isinstance(family, ExponentialFamily):
        return None
    return Code((family.name_in_r,))


def response_in_r(regression: Regression) -> Node:
    """The user's, with the event spelt out wherever R would not take the same one."""
    formula = regression.formula
    *others, last = formula.response
    outcome = last.tree
    if regression.event is not None:
        values = np.unique(last.values(regression.table.observed))
        values = values[~np.isnan(values)]
        as_it_is = regression.event == 1 and np.isin(values, (0, 1)).all()
        if not as_it_is or (last.levels and regression.family is not BINOMIAL):
            outcome = is_event(last, regression.event)
            outcome = outcome if formula.pair else node("I", outcome)
    elif last.logical and not formula.pair:
        outcome = node("as.numeric", outcome)
    if formula.pair:
        return node(formula.pair, others[0].tree, outcome)
    if regression.family is GAUSSIAN and regression.event is not None:
        return node("as.numeric", outcome)
    return outcome


def right_side(formula: Formula) -> Node:
    if formula.typed:
        return formula.typed
    terms = [joined(":", [part.tree for part in term]) for term in formula.terms]
    offsets = [node("offset", offset.tree) for offset in formula.offsets]
    parts = [*([] if formula.intercept else [_ZERO]), *terms, *offsets]
    return joined("+", parts or [_ONE])


def one_sided(formula: Formula, learnt_from: Code | Data | None = None) -> Code:
    return _settled(r("~@right", right=right_side(formula)), formula, learnt_from)


def two_sided(left: Node, formula: Formula, learnt_from: Code | Data) -> Code:
    return _settled(r("@left ~ @right", left=left, right=right_side(formula)), formula, learnt_from)


def _settled(written: Code, formula: Formula, learnt_from: Code | Data | None) -> Code:
    if _takes_columns_away(formula):
        written = r("formula(terms(@written, simplify = TRUE))", written=written)
    parts = (part for expression in formula.expressions for part in walk(expression.tree))
    if learnt_from and any(isinstance(part, Call) and part.function in _LEARNT for part in parts):
        return call("learnt_from", written, learnt_from)
    return written


def _takes_columns_away(formula: Formula) -> bool:
    return bool(formula.typed) and not set(names_in(right_side(formula))) <= set(formula.predictors)


def weights_in_r(regression: Regression) -> Node | None:
    if (weights := regression.weights) is None:
        return None
    return node("as.numeric", weights.tree) if weights.logical else weights.tree


def long_in_r(design: StudyDesign, measured: Iterable[str] = ()) -> Code:
    levels = design.table[design.time].levels if design.time else ()
    order = design.visits if levels and design.visits != levels else None
    names = map(Name, filter(None, [design.id, design.time]))
    outcome = next(map(Name, measured), None)
    return r("long <- @long", long=call("long_data", *names, order=order, outcome=outcome))


@dataclass(frozen=True)
class Model:
    """R's side of one regression. Its code defines `formula`, `analyse` and maybe `long`."""

    regression: Regression
    also: tuple[str, ...] = ()
    """Further columns that the checks need."""

    @staticmethod
    def of(fit: Fit, *also: str) -> Model:
        return Model(replace(fit.regression, firth=fit.firth), also)

    @property
    def model(self) -> Repeated | None:
        return self.regression.model

    @property
    def robust(self) -> str | None:
        return self.regression.robust

    @property
    def firth(self) -> bool:
        return self.regression.firth

    @property
    def random(self) -> Formula:
        text = self.model.random if isinstance(self.model, Mixed) else "~ 1"
        return parse_formula(text, self.regression.table, one_sided=True)

    def data(self, source: Source | None = None) -> Data:
        """By default the data as the user gave them."""
        design = self.regression.design
        source = source or design.table
        time = as_names(design.time)
        names = [*self.regression.columns, *self.random.predictors, *time, *self.also]
        present = (name for name in dict.fromkeys(names) if name in source.table.names)
        return Data(source, tuple(present), design.id)

    @property
    def names(self) -> tuple[str, str]:
        """The package and the function that fit it."""
        family = self.regression.family
        if isinstance(self.model, GEE):
            return "geepack", "geeglm"
        if isinstance(self.model, MMRM):
            return "mmrm", "mmrm"
        if isinstance(self.model, Mixed):
            return "lme4", "glmer" if family is BINOMIAL else "lmer"
        if self.firth:
            return "logistf", "Firth's penalty"
        return family.in_r

    @property
    def kind(self) -> str:
        """Its entry in the table of tolerances."""
        return "glm" if self.names[0] in ("stats", "survival", "geepack") else "optimiser"

    @property
    def cost(self) -> float:
        return 10.0 if self.model else 1.0

    @property
    def why_not(self) -> str:
        if isinstance(self.model, MMRM) and self.model.covariance not in IN_MMRM:
            return "mmrm lacks this covariance structure."
        plain = self.regression.family is BINOMIAL and not self.regression.formula.pair
        if self.firth and (self.robust or not plain):
            return "Under Firth's penalty, logistf fits plain logistic models only."
        return ""

    @property
    def conventions(self) -> tuple[str, ...]:
        formula, table = self.regression.formula, self.regression.table
        ordered = any(c.kind == "ordinal" for c in table.columns(formula.predictors))
        applies = {
            _ORDERED: ordered,
            _SUBTRACTED: _takes_columns_away(formula),
            _FIRTH: self.firth,
            _STATA: isinstance(self.model, GEE),
        }
        return tuple(text for text, holds in applies.items() if holds)

    def formula(self, learnt_from: Code | Data | None = None) -> Code:
        formula, design = self.regression.formula, self.regression.design
        written = two_sided(response_in_r(self.regression), formula, learnt_from or self.data())
        return block(
            r("library(survival)") if formula.pair == "Surv" else None,
            r("formula <- @written", written=written),
            long_in_r(design, formula.measured) if design.id else None,
        )

    def function(self, name: str = "analyse") -> Code:
        text = "@name <- function(data, model = formula) {\n@body\n}"
        return r(text, name=Code((name,)), body=self._body())

    def definitions(self, learnt_from: Code | Data | None = None) -> Code:
        return block(self.formula(learnt_from), self.function())

    def _body(self) -> Code:
        regression = self.regression
        weights = weights_in_r(self.regression)
        model, data = r("model"), r("data")
        if self.firth:
            return _indented(call("fit_firth", model, data, weights=weights))
        if isinstance(regression.family, LikelihoodFamily):
            asked = None if self._left_to_r else bool(self.robust)
            fit = call(f"fit_{regression.family}", model, data, weights=weights, robust=asked)
            return _indented(fit)
        if self.model:
            return self._repeated(self.model)
        if weights:
            data = r("subset(data, @weights > 0)", weights=weights)
        if regression.family is COX:
            # coxph is robust by default if a weight is not whole.
            asked = None if self._left_to_r else bool(self.robust)
            rows = call("usable_rows", model, data)
            fit = call(
                "coxph", model, r("rows"), weights=weights, robust=asked, x=True, **_COX_CONTROL
            )
            return _indented(r("rows <- @rows", rows=rows), call("estimates_of", fit))
        fit = call(
            "glm", model, family_in_r(regression), data, weights=weights, method=r("to_convergence")
        )
        robust = None if self._left_to_r else self.robust or r("NULL")
        return _indented(r("fit <- @fit", fit=fit), call("estimates_of", r("fit"), robust=robust))

    @property
    def _left_to_r(self) -> bool:
        """Whether R can tell from the weights themselves what errors they call for."""
        regression = self.regression
        if regression.kind_is_stated or bool(self.robust) != (regression.weight_kind == "sampling"):
            return False
        if not (self.robust and regression.weights):
            return True
        weights = regression.weights.values(regression.table.observed)
        return bool((weights % 1 > 0).any())

    def _repeated(self, model: Repeated) -> Code:
        subject = Name(model.id)
        family = family_in_r(self.regression)
        if isinstance(model, GEE):
            options: dict[str, object] = {"corstr": model.correlation}
            if model.correlation == "ar1":
                options["waves"] = r(".visit")
            if model.correlation == "unstructured":
                pairs = r("visit_pairs(rows$@subject, rows$.visit)", subject=subject)
                options = {"corstr": "userdefined", "zcor": pairs}
            control = r("geepack::geese.control(epsilon = 1e-11, maxit = 200)")
            rows = r("sorted_visits(model, data, long)")
            if weights := weights_in_r(self.regression):
                rows = call("with_mean_weight_one", r("model"), rows, weights)
                options["weights"] = r(".weight")
            fit = call(
                "geepack::geeglm",
                r("model"),
                family,
                r("rows"),
                id=subject,
                **options,
                control=control,
            )
            return _indented(r("rows <- @rows", rows=rows), call("estimates_of", fit))
        if isinstance(model, MMRM):
            return self._mmrm(model)
        random = r("(@terms | @subject)", terms=right_side(self.random), subject=subject)
        both = call("plus", r("model"), random)
        if self.regression.family is BINOMIAL:
            control = r(
                'lme4::glmerControl("bobyqa", tolPwrss = 1e-12, calc.derivs = TRUE, '
                "optCtrl = list(rhoend = 1e-9))"
            )
            fit = call("lme4::glmer", both, r("data"), family, nAGQ=100, control=control)
        else:
            control = r('lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))')
            fit = call("lmerTest::lmer", both, r("data"), REML=model.reml, control=control)
        return _indented(r("fit <- suppressMessages(@fit)", fit=fit), r("estimates_of(fit)"))

    def _mmrm(self, model: MMRM) -> Code:
        """mmrm takes no offset, and needs the visit as a factor."""
        shape = Code((IN_MMRM.get(model.covariance, ""),))
        fit = call(
            "mmrm::mmrm",
            r("without_offset(model)" if self.regression.formula.offsets else "model"),
            r("rows"),
            covariance=r("~@shape(.visit | @subject)", shape=shape, subject=Name(model.id)),
            reml=model.reml,
            drop_visit_levels=False if model.covariance == "ar1" else None,
            optimizer=["nlminb", "L-BFGS-B", "BFGS"],
        )
        return _indented(
            r("rows <- sorted_visits(model, data, long)"),
            r("fit <- suppressMessages(@fit)", fit=fit),
            r("estimates_of(fit)"),
        )

    def prepared(self, sample: Sample) -> tuple[Code, tuple[str, ...]]:
        """Defines `prepared`, from one of the data sets to the rows to fit; and its notes."""
        source, formula = sample.source, self.regression.formula
        observed = self.data(sample.table)
        notes = []
        marks = []
        data = r("set")
        if not isinstance(source, Imputations):
            return r("prepared <- identity"), ()
        if sample.observed_outcome and set(formula.outcomes) & set(source.cells):
            data = call("as_observed", data, observed, columns(formula.outcomes))
            notes += [_OBSERVED] if formula.pair else []
        if source.empty.any():
            empty = np.flatnonzero(source.empty) + 1
            marks.append(r("seq_len(nrow(@observed)) %in% @empty", observed=observed, empty=empty))
            notes.append(_EMPTY)
        if sample.uninformed:
            marks.append(call("at_unanswered_level", r("formula"), self.data(source), observed))
            notes.append(_UNANSWERED)
        if not marks:
            return r("prepared <- function(set) @data", data=data), tuple(notes)
        left_out = marks[0] if len(marks) == 1 else r("@one | @other", one=marks[0], other=marks[1])
        text = "left_out <- @left_out\nprepared <- function(set) @data[!left_out, , drop = FALSE]"
        return r(text, left_out=left_out, data=data), tuple(notes)


_COX_CONTROL = {"eps": 1e-11, "iter.max": 100}


def _indented(*lines: Code) -> Code:
    return block(*(Code(("  ", *line.parts)) for line in lines))
