"""The manifests of versions 1 to 3, which say in words what version 4 has fields for.

The words are those that were written then, so they must not follow today's.
"""

from __future__ import annotations

import re
from typing import Any

from pybridge.data.declarations import as_names
from pybridge.formula.syntax import tokenise

_OMISSIONS = {
    "not in your list": "NOT_LISTED",
    "correlation below 0.1": "UNCORRELATED",
    "not among the 25 most correlated": "NOT_STRONGEST",
    "too many predictors for the rows observed": "CROWDED",
    "one of many auxiliaries, and predicts neither it nor its being missing": "WEAK",
    "missing with it, and nearly a function of it": "ECHO",
    "a condition links them": "LINKED",
    "derived from it": "DERIVED",
    "applies depending on it": "CONDITIONAL",
    "the hazard stands in for it": "HAZARD",
}
_COMPUTED = "computed as "
_RESTRICTED = re.compile(r"(^|, )(between .+ and |only where )")
_SKIP = re.compile(r"'.+' is never observed where ")


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["format_version"] >= 4:
        return manifest
    manifest.setdefault("computed", [])
    for notice in [*manifest["notices"], *manifest["declarations"]["notices"]]:
        notice["code"] = "skip_pattern" if _SKIP.match(notice["fact"]) else "stored"
    plan = manifest["plan"]
    respected = plan.pop("respected", [])
    plan["survival"] = next((label for label in respected if label.startswith("Surv(")), None)
    plan["terms"] = [_variables(label) for label in respected if label != plan["survival"]]
    plan["time"] = plan["columns"][-1] if plan.setdefault("subject", None) else None
    for step in plan["steps"]:
        _add_fields(step, plan, respected)
    return manifest


def _variables(term: str) -> list[str]:
    """Split at the colons that are outside brackets."""
    variables: list[str] = []
    for piece in term.split(":"):
        if variables and variables[-1].count("(") > variables[-1].count(")"):
            variables[-1] += f":{piece}"
        else:
            variables.append(piece)
    return variables


def _add_fields(step: dict[str, Any], plan: dict[str, Any], respected: list[str]) -> None:
    detail = step["detail"]
    columns = plan["columns"]
    step["left_out"] = {name: _OMISSIONS[why] for name, why in step["left_out"].items()}
    step["compatible"] = detail.endswith("compatible with the analysis model")
    step["restricted"] = bool(_RESTRICTED.search(detail))
    if plan["time"]:
        owners = (
            name for name in columns if step["column"].startswith(f"{name} at {plan['time']} ")
        )
        step["repeats"] = next(owners, None)
    if detail.startswith(_COMPUTED):
        definition = detail.removeprefix(_COMPUTED).partition(", only where ")[0]
        tokens = tokenise(definition, columns)
        step["parts"] = as_names(t.text for t in tokens if t.kind == "name" and t.text in columns)
        step["definition"] = definition
        step["in_analysis"] = any(definition in label for label in respected)
    elif step["method"] == "derived":
        step["parts"] = [name for name in columns if f"'{name}'" in detail]
