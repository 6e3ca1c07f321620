"""One column of text cells: which are numbers, which mark a missing value, which are levels."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pybridge.data.declarations import numbers_among
from pybridge.numerics.linalg import Array

# Markers of a missing value, in lower case.
_SPREADSHEET_ERRORS = ("#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!")
_SPECIAL = [f".{letter}" for letter in "_abcdefghijklmnopqrstuvwxyz"]  # of SAS and Stata
_MISSING_AMONG_NUMBERS = ("-", "--", "–", "—", "?", "missing", "unknown", *_SPECIAL)
ALWAYS_MISSING = (".", "..", "nan", "<na>", *_SPREADSHEET_ERRORS)
DOUBTFUL = ("na", "n/a", "n.a.", "null")  # which may also name a level
_MARKERS = ALWAYS_MISSING + DOUBTFUL + _MISSING_AMONG_NUMBERS

SAMPLED_WORDS = 2000  # distinct ones, searched for digits and decimal marks
_SAMPLED_NUMBERS = 50  # searched for two spellings
_MOST_DOSES = 10  # distinct values with a unit that are still levels
_MOST_NUMBERED_LEVELS = 5  # distinct numbers that a column of mostly words may have
_DATED_SHARE = 0.8  # of the cells, in a column of dates
_FAR_BELOW_THOUSANDS = 100

_UNIT = r"^[$€£¥] ?|(?: ?[$€£¥%‰]| ?°[CF]| [A-Za-zμ][A-Za-zμ/]{0,7}2?)$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DATE = (
    r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    rf"|\d{{1,2}}[- ]?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})"
)
LIMIT = r"[<>≤≥]=? ?[\d.,]+"  # of detection
_TITRE = r"^1:\d+$"  # which looks like a time of day
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234
_THOUSANDS = {".": "[, '’]", ",": "[. '’]"}  # the separators that go with each decimal mark


def _number_pattern(decimal: str) -> str:
    point = re.escape(decimal)
    whole = rf"(\d+|[1-9]\d{{0,2}}({_THOUSANDS[decimal]}\d{{3}})+)"
    return rf"^[+-]?(({whole}({point}\d*)?|{point}\d+)(e[+-]?\d+)?|inf|infinity)$"


def _matches(words: pa.Array, pattern: str) -> Array:
    found = pc.match_substring_regex(words, pattern, ignore_case=True)
    return found.to_numpy(zero_copy_only=False)


class Cells:
    """Work is done once per distinct word; `codes` leads from rows to words, -1 being no word."""

    def __init__(self, text: pa.Array | pa.ChunkedArray, missing: Sequence[str] = ()) -> None:
        if isinstance(text, pa.ChunkedArray):
            text = text.combine_chunks()
        encoded = text.dictionary_encode()
        self.codes = encoded.indices.fill_null(-1).to_numpy()
        self.raw = encoded.dictionary
        words = self.raw
        if not pc.all(pc.string_is_ascii(words)).as_py():
            words = pc.replace_substring(pc.utf8_normalize(words, "NFKC"), "−", "-")
        self.words = pc.utf8_trim(words, " \t\r\n\u200b\ufeff")
        self.lower = pc.utf8_lower(self.words)
        self.counts = np.bincount(self.codes + 1, minlength=len(words) + 1)[1:]
        self.blank = self.among([""])
        self.declared_numbers = numbers_among(missing)
        self.declared = self.among([word.strip().lower() for word in missing])
        self.marker = self.among(_MARKERS) & ~self.declared
        self.content = ~(self.blank | self.declared | self.marker)

    def among(self, words: Sequence[str]) -> Array:
        if not words:
            return np.zeros(len(self.lower), bool)
        found = pc.is_in(self.lower, pa.array(words, self.lower.type))
        return found.to_numpy(zero_copy_only=False)

    def spelt(self, chosen: Array) -> list[str]:
        return self.words.filter(chosen).to_pylist()

    @cached_property
    def unit(self) -> str | None:
        """A unit or currency on every number. With few distinct values, these are dose levels."""
        content = self.words.filter(self.content)
        found = re.search(_UNIT, content[0].as_py()) if len(content) > _MOST_DOSES else None
        if found is None:
            return None
        carries = pc.starts_with if found.start() == 0 else pc.ends_with
        return found[0] if pc.all(carries(content, found[0])).as_py() else None

    @cached_property
    def bare(self) -> pa.Array:
        return pc.replace_substring(self.words, self.unit, "") if self.unit else self.words

    @cached_property
    def _plain(self) -> Array | None:
        """The content as numbers, if all of it is written as programs write numbers."""
        try:
            return self.bare.filter(self.content).cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None

    @cached_property
    def numberlike(self) -> Array:
        if self._plain is not None:
            return self.content
        return self.content & _matches(self.bare, f"{_number_pattern('.')}|{_number_pattern(',')}")

    @cached_property
    def has_digits(self) -> bool:
        return any(re.search(r"\d", word) for word in self.words[:SAMPLED_WORDS].to_pylist())

    @cached_property
    def mostly_numbers(self) -> bool:
        if not self.has_digits:
            return False
        numbers = self.numberlike
        words = self.content & ~numbers
        if self.counts[numbers].sum() > self.counts[words].sum():
            return True
        if numbers.sum() > max(_MOST_NUMBERED_LEVELS, 2 * words.sum()):
            return True
        return bool(numbers.sum() > 1 and _matches(self.words.filter(words), f"^{LIMIT}$").all())

    @cached_property
    def zero_padded(self) -> bool:
        """Codes such as 006 and 02139, whose zeros a number would lose."""
        content = self.words.filter(self.content)
        if not self.has_digits or not pc.all(pc.ascii_is_decimal(content)).as_py():
            return False
        return bool(_matches(content, r"^0\d\d|^\d{16}").any())

    @cached_property
    def dates(self) -> bool:
        if not self.has_digits:
            return False
        dated = self.content & _matches(self.words, _DATE) & ~_matches(self.words, _TITRE)
        return bool(self.counts[dated].sum() > _DATED_SHARE * self.counts[self.content].sum())

    def decimal_marks(self) -> tuple[set[str], str | None]:
        """The decimal marks that some number here proves, and a number that reads either way."""
        sample = self.bare.filter(self.numberlike)[:SAMPLED_WORDS]
        fits = {mark: _matches(sample, _number_pattern(mark)) for mark in ".,"}
        fits_both = fits["."] & fits[","]
        proven = {mark for mark in ".," if (fits[mark] & ~fits_both).any()}
        unclear = sample.filter(_matches(sample, _EITHER_WAY))
        if not len(unclear):
            return proven, None
        explained = np.any([_matches(unclear, re.escape(mark)) for mark in proven], axis=0)
        return proven, unclear[int(np.argmin(explained))].as_py()

    def stands_apart(self, decimal: str) -> bool:
        """Whether reading 1,234 as thousands puts it far from every other number."""
        if (values := self.numbers(decimal)) is None:
            return False
        grouped = _matches(self.bare, _EITHER_WAY) & ~_matches(self.bare, re.escape(decimal))
        others = np.nan_to_num(np.abs(values[self.content & ~grouped]))
        return bool(len(others) > grouped.sum() and others.max() < _FAR_BELOW_THOUSANDS)

    def numbers(self, decimal: str) -> Array | None:
        """Each word as a number, NaN if it is missing; None if any word is neither."""
        values = np.full(len(self.words), np.nan)
        if decimal == "." and self._plain is not None:
            values[self.content] = self._plain
        elif self.strays(decimal).any():
            return None
        else:
            content = self.bare.filter(self.content)
            digits = pc.replace_substring_regex(content, _THOUSANDS[decimal], "")
            values[self.content] = pc.replace_substring(digits, ",", ".").cast(pa.float64())
        values[np.isin(values, self.declared_numbers)] = np.nan
        return values

    def respelt(self, values: Array) -> str | None:
        """Two words that became one of these numbers, as "1.1 and 1.10"."""
        words = np.flatnonzero(self.content & np.isfinite(values))
        repeated = values[words][pd.Index(values[words]).duplicated()]
        for value in np.unique(repeated[repeated % 1 > 0])[:_SAMPLED_NUMBERS]:
            spellings = sorted(set(self.spelt(values == value)))
            if len(spellings) > 1:
                return " and ".join(spellings[:2])
        return None

    def strays(self, decimal: str) -> Array:
        return self.content & ~_matches(self.bare, _number_pattern(decimal))

    def by_row(self, by_word: Array, absent: object) -> Array:
        return np.append(by_word, np.array([absent], by_word.dtype))[self.codes]

    def usual_spellings(self, keep: Sequence[str]) -> list[str]:
        """Each word in its commonest spelling, among those that differ in case, spaces or a dot."""
        words = [" ".join(word.split()) for word in self.raw.to_pylist()]
        keys = []
        for word, lower in zip(words, self.lower.to_pylist(), strict=True):
            genotype = re.fullmatch(r"([a-z])\1", lower)  # In AA, Aa and aa, case is the meaning.
            folded = " ".join(lower.split()).removesuffix(".")
            keys.append(word if genotype or word in keep else folded)
        tally: Counter[tuple[str, str]] = Counter()
        for key, word, count in zip(keys, words, self.counts, strict=True):
            tally[key, word] += count
        commonest_last = sorted(tally, key=lambda pair: (tally[pair], pair))
        usual = dict(commonest_last)
        return [usual[key] for key in keys]
