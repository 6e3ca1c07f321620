"""Telling identifiers, dates, free text and codes from measurements and categories."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from pybridge.limits import SMALLEST_GROUP
from pybridge.numerics.linalg import Array

FEW = 12  # values: no more than a list of choices has
_NUMBER = "(id|no|nr|num|number|code)"
_PERSON = "patient|pat|pt|ppt|subject|subj|usubj|participant|person|respondent|individual"
_SUBJECT = re.compile(
    rf"id|mrn|ssn|seqn|patient|subject|subj|participant|({_PERSON}) ?{_NUMBER}"
    rf"|(record|medical record|nhs|mr) ?{_NUMBER}|id ({_PERSON})"
)
_IDENTIFIER = re.compile(
    rf"(.* )?(id|pid|uid|uuid|mrn)|id .*|unnamed \d+|s ?no"
    rf"|(case|study|hosp|hospital|chart|unit|reg|serial|sample|row|rand|screening) ?{_NUMBER}"
)
_PERSONAL = re.compile(
    rf"((first|last|full|given|family|middle|sur|fore|nick|{_PERSON}) ?)?name|initials"
    r"|(.* )?(address|street|e ?mail|(tele)?phone|comments?|remarks?|notes)( \d+)?"
)
_FULL_NAME = re.compile(rf"((full|{_PERSON}) ?)?name")
_TRAIT = re.compile("sex|gender|age")
_GROUPS = (
    "site|cent(er|re)|clinic|hospital|ward|school|region|country|district|practice|cluster"
    "|arm|group|grp|treatment|trt"
)
_GROUP = re.compile(
    rf"(.* )?({_GROUPS}|hosp|unit|visit|event|trial|batch|doctor|surgeon|provider|rater)( .*)?"
)
_CATEGORY = re.compile(
    rf"(.* )?({_GROUPS}|race|ethnic\w*|marital( status)?|religion|occupation|diagnosis|dx"
    rf"|aetiology|etiology|cause|type|category|cat)( ?{_NUMBER}| \d)?"
)
_QUANTITY = re.compile(  # as in age_at_diagnosis, but not age_group
    r"\b(n|num|number|age|time|(day|week|month|year)s?|duration|length|dose|per|in|since|to|on|at)"
    r" (?!(group|grp|cat|category)$)"
)
_PLACE = re.compile(rf"(site|cent(er|re)|clinic|region|country|district|cluster)( ?{_NUMBER})?")
_VISIT = re.compile(
    r"(.* )?([an]?visit|time|timepoint|day|week|month|year|wave|period|occasion|event name"
    r"|instance|session|cycle|follow ?up|fu|t)s?( ?(n|no|num|number))?"
)
_DATE_NAME = re.compile(
    r"(^|[\W_]|birth|death|visit|start|end)(date|datum|dob|dod|dt)([\W_\d]|$)|[\W_]on$|(?-i:[a-z]Date)",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    """PatientID, patient_id and Patient.Id are all "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.replace("#", " no"))).lower()


def named_like_subject(name: str) -> bool:
    return bool(_SUBJECT.fullmatch(_words(name)))


def named_like_identifier(name: str) -> bool:
    return named_like_subject(name) or bool(_IDENTIFIER.fullmatch(_words(name)))


def named_like_group(name: str) -> bool:
    """Of subjects, or of rows: site_id repeats without any patient doing so."""
    return bool(_GROUP.fullmatch(_words(name)))


def named_like_category(name: str) -> bool:
    words = _words(name)
    return bool(_CATEGORY.fullmatch(words)) and not _QUANTITY.search(words)


def named_like_visit(name: str) -> bool:
    return bool(_VISIT.fullmatch(_words(name)))


def named_like_personal(name: str) -> bool:
    return bool(_PERSONAL.fullmatch(_words(name)))


def named_like_full_name(name: str) -> bool:
    return bool(_FULL_NAME.fullmatch(_words(name)))


def named_like_trait(name: str) -> bool:
    """One that tells two people apart."""
    return bool(_TRAIT.fullmatch(_words(name)))


def named_like_place(name: str) -> bool:
    return bool(_PLACE.fullmatch(_words(name)))


def is_free_text(name: str, subjects: Array) -> bool:
    """Whether words that this many subjects share label individuals rather than groups."""
    if named_like_personal(name) and len(subjects) > 2:
        return True
    if named_like_identifier(name) and len(subjects) > FEW:
        return True
    half = len(subjects) / 2
    own = (subjects == 1).sum()
    rare = (subjects < SMALLEST_GROUP).sum()
    return bool(own > max(half, SMALLEST_GROUP - 1) or rare > max(half, FEW))


def is_serial_number(name: str, seen: Array) -> bool:
    """Whole numbers named like an identifier, or all distinct in a way that measures are not."""
    named = named_like_identifier(name)
    if not named and len(np.unique(seen[:300])) < min(300, len(seen)):
        return False
    if not (named_like_subject(name) or (seen == np.rint(seen)).all()):
        return False
    distinct = len(np.unique(seen))
    if named:
        return distinct > min(FEW, len(seen) - 1)
    # Among n measurements over a range r, n²/2r pairs would be expected to tie.
    dense = len(seen) ** 2 > 30 * (np.ptp(seen) + 1)
    widths = {len(f"{end:.0f}") for end in (seen.min(), seen.max())}
    issued = len(widths) == 1 and 1e5 <= seen.min() < 1e15 and np.gcd.reduce(seen.astype(int)) == 1
    return distinct == len(seen) and bool(dense or (issued and distinct > FEW))


def is_date_number(name: str, seen: Array) -> bool:
    """Dates as a spreadsheet's serial numbers or as YYYYMMDD, under a name that says so."""
    ranges = ((1_000, 60_000), (18_000_101, 21_001_231))
    named = _DATE_NAME.search(name) and not re.search(
        "days|time|(^|_)(to|since)_", name, re.IGNORECASE
    )
    return bool(named) and any(a <= seen.min() and seen.max() <= b for a, b in ranges)


def could_be_codes(name: str, values: Array) -> bool:
    """Whether these numbers could stand for categories: by their name, or as 1, 2, 3 ..."""
    named = named_like_category(name) or named_like_identifier(name)
    if not named and (
        np.fmin.reduce(values) != 1 or np.fmax.reduce(values) > 9 or named_like_visit(name)
    ):
        return False
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3 or not (distinct == np.rint(distinct)).all():
        return False
    # Each code stands for a group, whereas a measurement seldom repeats.
    shared = SMALLEST_GROUP * len(distinct) <= len(values)
    if len(distinct) > FEW:
        return shared and named_like_place(name)
    return shared and bool(named or distinct[-1] == len(distinct) or counts.min() >= SMALLEST_GROUP)
