"""Telling identifiers, dates, free text and codes from measurements and categories."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from pybridge.limits import SMALLEST_GROUP
from pybridge.numerics.linalg import Array

FEW = 12  # values: no more than a list of choices has
_GLANCE = 300  # values, among which a measurement usually has a tie
_CHANCE_TIES = 15  # so many are expected that finding none is no accident
_ISSUED = (1e5, 1e15)  # the range of numbers such as a hospital issues
_DATE_RANGES = ((1_000, 60_000), (18_000_101, 21_001_231))  # a spreadsheet's days, and YYYYMMDD
_HIGHEST_CODE = 9  # of categories numbered from 1, under a name that does not say so

_NUMBER = "(id|no|nr|num|number|code)"
_PERSON = "patient|pat|pt|ppt|subject|subj|usubj|participant|person|respondent|individual"
_SUBJECT = (
    rf"id|mrn|ssn|seqn|patient|subject|subj|participant|({_PERSON}) ?{_NUMBER}"
    rf"|(record|medical record|nhs|mr) ?{_NUMBER}|id ({_PERSON})"
)
_GROUPS = (
    "site|cent(er|re)|clinic|hospital|ward|school|region|country|district|practice|cluster"
    "|arm|group|grp|treatment|trt"
)
_CATEGORY = re.compile(
    rf"(.* )?({_GROUPS}|race|ethnic\w*|marital( status)?|religion|occupation|diagnosis|dx"
    rf"|aetiology|etiology|cause|type|category|cat)( ?{_NUMBER}| \d)?"
)
_QUANTITY = re.compile(  # as in age_at_diagnosis, but not age_group
    r"\b(n|num|number|age|time|(day|week|month|year)s?|duration|length|dose|per|in|since|to|on|at)"
    r" (?!(group|grp|cat|category)$)"
)
_DATE = re.compile(
    r"(?i)(^|[\W_]|birth|death|visit|start|end)(date|datum|dob|dod|dt)([\W_\d]|$)"
    r"|[\W_]on$|(?-i:[a-z]Date)"
)
_DURATION = re.compile("(?i)days|time|(^|_)(to|since)_")


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    """PatientID, patient_id and Patient.Id are all "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.replace("#", " no"))).lower()


def _named_like(pattern: str) -> Callable[[str], bool]:
    """A test of whether the words of a column's name match the pattern."""
    compiled = re.compile(pattern)
    return lambda name: bool(compiled.fullmatch(_words(name)))


named_like_subject = _named_like(_SUBJECT)
named_like_identifier = _named_like(
    rf"{_SUBJECT}|(.* )?(id|pid|uid|uuid|mrn)|id .*|unnamed \d+|s ?no"
    rf"|(case|study|hosp|hospital|chart|unit|reg|serial|sample|row|rand|screening) ?{_NUMBER}"
)
named_like_personal = _named_like(
    rf"((first|last|full|given|family|middle|sur|fore|nick|{_PERSON}) ?)?name|initials"
    r"|(.* )?(address|street|e ?mail|(tele)?phone|comments?|remarks?|notes)( \d+)?"
)
named_like_full_name = _named_like(rf"((full|{_PERSON}) ?)?name")
named_like_trait = _named_like("sex|gender|age")  # which tells two people apart
named_like_group = _named_like(  # site_id repeats without any patient doing so
    rf"(.* )?({_GROUPS}|hosp|unit|visit|event|trial|batch|doctor|surgeon|provider|rater)( .*)?"
)
named_like_place = _named_like(
    rf"(site|cent(er|re)|clinic|region|country|district|cluster)( ?{_NUMBER})?"
)
named_like_visit = _named_like(
    r"(.* )?([an]?visit|time|timepoint|day|week|month|year|wave|period|occasion|event name"
    r"|instance|session|cycle|follow ?up|fu|t)s?( ?(n|no|num|number))?"
)


def named_like_category(name: str) -> bool:
    words = _words(name)
    return bool(_CATEGORY.fullmatch(words)) and not _QUANTITY.search(words)


def is_free_text(name: str, subjects: Array) -> bool:
    """Whether words that this many subjects share label individuals rather than groups."""
    if named_like_personal(name) and len(subjects) > 2:
        return True
    if named_like_identifier(name) and len(subjects) > FEW:
        return True
    half = len(subjects) / 2
    unshared = (subjects == 1).sum()
    rare = (subjects < SMALLEST_GROUP).sum()
    return bool(unshared > max(half, SMALLEST_GROUP - 1) or rare > max(half, FEW))


def is_serial_number(name: str, seen: Array) -> bool:
    """Whole numbers named like an identifier, or all distinct in a way that measures are not."""
    named = named_like_identifier(name)
    if not named and len(np.unique(seen[:_GLANCE])) < min(_GLANCE, len(seen)):
        return False
    if not (named_like_subject(name) or (seen == np.rint(seen)).all()):
        return False
    distinct = len(np.unique(seen))
    if named:
        return distinct > min(FEW, len(seen) - 1)
    if distinct < len(seen):
        return False
    # Among n measurements over a range r, n²/2r pairs would be expected to tie.
    if len(seen) ** 2 > 2 * _CHANCE_TIES * (np.ptp(seen) + 1):
        return True
    one_width = len(f"{seen.min():.0f}") == len(f"{seen.max():.0f}")
    issued = one_width and _ISSUED[0] <= seen.min() < _ISSUED[1]
    return bool(issued and distinct > FEW and np.gcd.reduce(seen.astype(int)) == 1)


def is_date_number(name: str, seen: Array) -> bool:
    """Dates as a spreadsheet's serial numbers or as YYYYMMDD, under a name that says so."""
    if not _DATE.search(name) or _DURATION.search(name):
        return False
    return any(low <= seen.min() and seen.max() <= high for low, high in _DATE_RANGES)


def could_be_codes(name: str, values: Array) -> bool:
    """Whether these numbers could stand for categories: by their name, or as 1, 2, 3 ..."""
    named = named_like_category(name) or named_like_identifier(name)
    from_one = np.fmin.reduce(values) == 1 and np.fmax.reduce(values) <= _HIGHEST_CODE
    if not named and (not from_one or named_like_visit(name)):
        return False
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3 or not (distinct == np.rint(distinct)).all():
        return False
    # Each code stands for a group, whereas a measurement seldom repeats.
    shared = SMALLEST_GROUP * len(distinct) <= len(values)
    if len(distinct) > FEW:
        return shared and named_like_place(name)
    return shared and bool(named or distinct[-1] == len(distinct) or counts.min() >= SMALLEST_GROUP)
