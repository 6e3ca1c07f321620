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

# In lower case. The first set never names a level; the second may; the third does among words.
ALWAYS_MISSING = (
    ".",
    "..",
    "nan",
    "<na>",
    "#n/a",
    "#null!",
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
)
DOUBTFUL = ("na", "n/a", "n.a.", "null")
_SPECIAL = [f".{letter}" for letter in "_abcdefghijklmnopqrstuvwxyz"]  # of SAS and Stata
MISSING_AMONG_NUMBERS = ("-", "--", "–", "—", "?", "missing", "unknown", *_SPECIAL)
MARKERS = ALWAYS_MISSING + DOUBTFUL + MISSING_AMONG_NUMBERS

_UNIT = r"^[$€£¥] ?|(?: ?[$€£¥%‰]| ?°[CF]| [A-Za-zμ][A-Za-zμ/]{0,7}2?)$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DATE = (
    r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}-\d\d$|\d{1,2}:\d\d"
    rf"|\d{{1,2}}[- ]?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})"
)
LIMIT = r"[<>≤≥]=? ?[\d.,]+"  # of detection
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234


def _number_pattern(decimal: str) -> str:
    point, group = re.escape(decimal), "[, '’]" if decimal == "." else "[. '’]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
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
        self.marker = self.among(MARKERS) & ~self.declared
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
        found = re.search(_UNIT, content[0].as_py()) if len(content) > 10 else None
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
        return any(re.search(r"\d", word) for word in self.words[:2000].to_pylist())

    @cached_property
    def mostly_numbers(self) -> bool:
        if not self.has_digits:
            return False
        numbers, words = self.numberlike, self.content & ~self.numberlike
        by_cell = self.counts[numbers].sum() > self.counts[words].sum()
        limits = (
            words.any()
            and numbers.sum() > 1
            and _matches(self.words.filter(words), f"^{LIMIT}$").all()
        )
        return bool(by_cell or limits or numbers.sum() > max(5, 2 * words.sum()))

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
        dated = (
            self.content & _matches(self.words, _DATE) & ~_matches(self.words, r"^1:\d+$")
        )  # titres
        return bool(self.counts[dated].sum() > 0.8 * self.counts[self.content].sum())

    def decimal_marks(self) -> tuple[set[str], str | None]:
        """The decimal marks that some number here proves, and a number that reads either way."""
        sample = self.bare.filter(self.numberlike)[:2000]
        point, comma = (_matches(sample, _number_pattern(mark)) for mark in ".,")
        proven = {
            mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()
        }
        unclear = sample.filter(_matches(sample, _EITHER_WAY))
        if not len(unclear):
            return proven, None
        explained = np.any([_matches(unclear, re.escape(mark)) for mark in proven], axis=0)
        return proven, unclear[int(np.argmin(explained))].as_py()

    def stands_apart(self, decimal: str) -> bool:
        """Whether reading 1,234 as thousands puts it far from every other number."""
        values = self.numbers(decimal)
        grouped = _matches(self.bare, _EITHER_WAY) & ~_matches(self.bare, re.escape(decimal))
        others = np.abs(values[self.content & ~grouped]) if values is not None else np.zeros(0)
        return bool(len(others) > grouped.sum() and np.nan_to_num(others).max() < 100)

    def numbers(self, decimal: str) -> Array | None:
        """Each word as a number, NaN if it is missing; None if any word is neither."""
        values = np.full(len(self.words), np.nan)
        if decimal == "." and self._plain is not None:
            values[self.content] = self._plain
        elif self.strays(decimal).any():
            return None
        else:
            grouping = "[, '’]" if decimal == "." else "[. '’]"
            digits = pc.replace_substring_regex(self.bare.filter(self.content), grouping, "")
            values[self.content] = pc.replace_substring(digits, ",", ".").cast(pa.float64())
        values[np.isin(values, self.declared_numbers)] = np.nan
        return values

    def respelt(self, values: Array) -> str | None:
        """Two words that became one of these numbers, as "1.1 and 1.10"."""
        words = np.flatnonzero(self.content & np.isfinite(values))
        twice = words[pd.Index(values[words]).duplicated(keep=False)]
        for value in np.unique(values[twice][values[twice] % 1 > 0])[:50]:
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
        keys = [
            # In genotypes such as AA, Aa and aa, case is the meaning.
            word
            if word in keep or re.fullmatch(r"([a-z])\1", key)
            else " ".join(key.split()).removesuffix(".")
            for word, key in zip(words, self.lower.to_pylist(), strict=True)
        ]
        tally: Counter[tuple[str, str]] = Counter()
        for key, word, count in zip(keys, words, self.counts, strict=True):
            tally[key, word] += count
        best = dict(sorted(tally, key=lambda pair: (tally[pair], pair)))
        return [best[key] for key in keys]
