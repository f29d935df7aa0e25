"""Gives a column the type that a person would see in it: numbers and dates however they are spelled."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from obsigen.content.documents.jobs import Scalar, listed
from obsigen.content.documents.query.functions import (
    ANY_CASE,
    BY_FIGURE,
    CLOCK,
    MONTH,
    MONTHS,
    Number,
    hour_of_day,
    without_noise,
)

_NOTHING = {"", "-", "--", "\u2013", "\u2014", "n/a", "na", "null", "nan", "none", "\\n"}
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₽₩]|EUR|USD|GBP|CHF|JPY|CAD|AUD|PLN|CZK|SEK|NOK|DKK|zł|Kč|kr\.?)"
_NUMBER = re.compile(
    rf"(?P<before>[-+(]? ?(?P<unit>{_CURRENCY})? ?[-(]?)(?P<digits>[\d.,' ]*\d[.,]?)"
    rf"(?P<power>[eE][-+]?\d{{1,2}})?(?(unit)(?P<scale>[kKmMB]|bn)?)"
    rf" ?(?P<after>{_CURRENCY}|%)?(?P<end>[-)]?)"
)
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9}
_SPELLINGS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d*)?"),
}
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\xa0\u202f\u2009\u2019", "--   '")
_PLAIN_SIGNS |= {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # East Asian full-width forms
_TIME = r"(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AaPp][Mm])? ?(Z|[-+]\d\d:?\d\d)?)?"
_DATE = re.compile(
    r"(\d{1,4}|[A-Za-z]{3,9})(\. ?|[-/ ])(\d\d?|[A-Za-z]{3,9})(?:[.,] ?|[-/ ])(\d{1,4})" + _TIME
)
# A leading zero, more digits than a spreadsheet keeps, or a telephone number.
IDENTIFIER = re.compile(r"0\d+|\d{16,}|\+[\d ]{10,}")
_MEASURE = re.compile(r"(.*\d) ([^\W\d][\w/²³.]{0,11})")
# These could be dates with two digits for the year, and are likelier to be versions or keys.
_VERSION = re.compile(r"\d\.\d\d?\.\d\d?|\d\d\.\d\.\d\d?")
_SHORT_IN_WORKBOOK = re.compile(r"\d\d?[-.]\d\d?[-.]\d\d?")
_SAME_CURRENCY = {"EUR": "€", "GBP": "£", "USD": "$", "US$": "$", "PLN": "zł", "CZK": "Kč", "kr.": "kr"}
_OTHER_TYPES = {dt.time: "time", dt.timedelta: "duration in hours", bool: "1 for true, 0 for false"}
_UNSEEN = str.maketrans("\xa0\u202f", "  ", "\u200b\u200e\u200f\ufeff\xad")
# In a key such as 0035g00000aB, a small letter and its capital can be different signs.
_CASED_KEY = re.compile(r"(?=.*\d)(?=.*[a-z])[\w-]+", re.ASCII)
MOSTLY = 0.6


@dataclass(frozen=True, slots=True)
class Column:
    values: Sequence[Scalar]
    declaration: str
    reading: str
    """How it was read, in words."""
    has_figures: bool = False
    spelled: Mapping[str, Number] = field(default_factory=dict)
    """The numbers in a column that stays text."""
    texts: Collection[str] = ()
    """Each value that is other text."""
    caution: str = ""
    """What a query that reads the column must be told first."""
    unit: str = ""
    """Its currency or measure."""
    is_date_in_doubt: bool = False
    """Whether it stays text because nothing tells day from month."""
    cells: Sequence[object] = ()
    """As the file has them."""

    def figures(self) -> list[Number | None]:
        return [self.spelled.get(value) if isinstance(value, str) else value for value in self.values]


@dataclass(frozen=True, slots=True)
class _Parsed:
    meanings: Mapping[str, Any]
    reading: str
    caution: str = ""
    stays_text: bool = False
    unit: str = ""


def typed_column(cells: Sequence[object], decimal_sign: str, *, is_typed: bool) -> Column:
    """`decimal_sign` settles a column in which every number could be read either way.

    With `is_typed`, the file has told text from numbers, so text such as 1.10 keeps its spelling.
    """
    types = set(map(type, cells))
    if types == {float}:
        floats = cast(Sequence[float], cells)
        return Column([n if n.is_integer() else without_noise(n) for n in floats], "NUMERIC", "number", True)
    counts = Counter(cells)
    texts = {cell: tidy(cell) for cell in counts if isinstance(cell, str)}
    words = {text for text in texts.values() if text.lower() not in _NOTHING}
    if words and types == {str}:
        if all(word.lower() in ("true", "false") for word in words):
            truths = [{"true": 1, "false": 0}.get(texts[str(cell)].lower()) for cell in cells]
            return Column(truths, "NUMERIC", _OTHER_TYPES[bool])
        if all(map(CLOCK.fullmatch, words)) or all(map(MONTH.fullmatch, words)):
            times = [text if (text := texts[str(cell)]) in words else None for cell in cells]
            return Column(times, f"TEXT COLLATE {BY_FIGURE}", "text, in the order of its times")
    parsed = _dates(words, is_typed=is_typed)
    if is_number := not (parsed.meanings or parsed.caution or types & {dt.date, dt.datetime}):
        parsed = _numbers(words, decimal_sign)
        if is_typed and parsed.meanings and (float not in types or not _are_spelled_plainly(parsed)):
            parsed = replace(parsed, stays_text=True)
    unread = words - parsed.meanings.keys()
    unread_count = sum(counts[cell] for cell, text in texts.items() if text in unread and text[0] != "#")
    read_count = len(cells) - sum(counts[cell] for cell, text in texts.items() if text not in parsed.meanings)
    meanings = {cell: _plain(cell) for cell in counts if cell not in texts}
    is_mostly_read = read_count > 0 and read_count >= MOSTLY * (read_count + unread_count)
    # SQLite would store 00123 in a column of numbers as 123.
    has_keys = is_number and any(text.isdigit() and IDENTIFIER.fullmatch(text) for text in unread)
    if parsed.stays_text or has_keys or not is_mostly_read:
        meanings |= {cell: text or None for cell, text in texts.items()}
        values = [meanings[cell] for cell in cells]
        explained = parsed if is_number or parsed.caution else None
        column = _text_column(values, explained, unread, is_mostly_read and not has_keys)
        unit = parsed.unit if column.has_figures else ""
        return replace(column, unit=unit, is_date_in_doubt=not is_number and bool(parsed.caution))
    meanings |= {
        cell: parsed.meanings.get(text, text if text in unread else None) for cell, text in texts.items()
    }
    reading = parsed.reading
    if is_number and not parsed.meanings:
        reading = next((told for kind, told in _OTHER_TYPES.items() if kind in types), reading)
    if gaps := sum(counts[cell] for cell, text in texts.items() if text and text not in words):
        reading += f"; {gaps:,} such as n/a taken as NULL"
    if unread:
        count = sum(counts[cell] for cell, text in texts.items() if text in unread)
        reading += f"; {count:,} left as text: {listed(repr(text[:20]) for text in sorted(unread)[:3])}"
    values, has_figures = [meanings[cell] for cell in cells], is_number and dt.time not in types
    declaration = "NUMERIC" if is_number else "TEXT"
    return Column(values, declaration, reading, has_figures, {}, unread, parsed.caution, parsed.unit)


def _text_column(values: list[Scalar], parsed: _Parsed | None, texts: set[str], is_figures: bool) -> Column:
    if parsed is None:
        declaration, caution = case_rule(texts)
        return Column(values, declaration, "text", texts=texts, caution=caution)
    if not is_figures:
        is_explained = not parsed.meanings and parsed.reading.startswith("text")
        reading, caution = (parsed.reading, parsed.caution) if is_explained else ("text", "")
        declaration, of_case = case_rule(texts)
        return Column(values, declaration, reading, False, parsed.meanings, texts, caution or of_case)
    # The collation is slow, and digits of one length are in order without it.
    is_in_order = all(map(str.isdigit, parsed.meanings)) and len({len(str(value)) for value in values}) == 1
    declaration = "TEXT" if is_in_order else f"TEXT COLLATE {BY_FIGURE}"
    reading = f"text; calculations and ORDER BY read it as a {parsed.reading}"
    return Column(values, declaration, reading, True, parsed.meanings, texts, parsed.caution)


def case_rule(texts: set[str]) -> tuple[str, str]:
    """The declaration that makes ACME equal Acme, as in a spreadsheet, and a caution if both occur."""
    first: dict[str, str] = {}
    pairs = [
        (one, text) for text in sorted(texts) if (one := first.setdefault(text.casefold(), text)) != text
    ]
    example = " and ".join(repr(text[:40]) for text in pairs[0]) if pairs else ""
    if any(map(_CASED_KEY.fullmatch, texts)):
        return "TEXT", example and f"keys such as {example} stay apart; COLLATE NOCASE joins them"
    collation = "NOCASE" if all(one.isascii() for one, _ in pairs) else ANY_CASE
    caution = example and f"spellings such as {example} count as one; COLLATE BINARY parts them"
    return f"TEXT COLLATE {collation}", caution


def tidy(text: str) -> str:
    """What looks the same is the same."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text.translate(_UNSEEN))).strip()


def _are_spelled_plainly(parsed: _Parsed) -> bool:
    return all(str(number) == text for text, number in parsed.meanings.items())


def decimal_sign_in(texts: Sequence[str]) -> str | None:
    """The one that more of these numbers can only be read with."""
    digits = [
        found["digits"].strip()
        for text in texts
        if (found := _NUMBER.fullmatch(text.translate(_PLAIN_SIGNS)))
    ]
    point, comma = (sum(bool(_SPELLINGS[sign].fullmatch(number)) for number in digits) for sign in ".,")
    return "." if point > comma else "," if comma > point else None


def is_nothing(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _NOTHING


def is_date(cell: object) -> bool:
    return isinstance(cell, dt.date) or (isinstance(cell, str) and bool(_DATE.fullmatch(cell.strip())))


def is_figure(cell: object) -> bool:
    if not isinstance(cell, str):
        return True
    return bool(_NUMBER.fullmatch(text := cell.strip().translate(_PLAIN_SIGNS)) or _DATE.fullmatch(text))


def _plain(cell: object) -> Scalar:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else without_noise(cell)
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds() / 3600
    if isinstance(cell, dt.datetime):
        return (cell + dt.timedelta(milliseconds=500)).isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return cell if isinstance(cell, int) else str(cell)


def _numbers(texts: set[str], usual_sign: str) -> _Parsed:
    found = {text: match for text in texts if (match := _NUMBER.fullmatch(text.translate(_PLAIN_SIGNS)))}
    if any(IDENTIFIER.fullmatch(text) for text in found):
        return _Parsed({}, "text, to keep every digit")
    measure = ""
    if not found and (measured := _with_one_measure(texts)):
        measure, found = measured
    evident = decimal_sign_in([match[0] for match in found.values()])
    sign, numbers, units = evident or usual_sign, dict[str, Scalar](), {measure}
    for text, match in found.items():
        if _SPELLINGS[sign].fullmatch(digits := match["digits"].strip()):
            number = float(re.sub(rf"[^\d{sign}]", "", digits).replace(",", ".") + (match["power"] or ""))
            number *= -1 if re.search("[-(]", match["before"] + match["end"]) else 1
            number *= _SCALES[match["scale"][0].lower()] if match["scale"] else 1
            numbers[text] = _plain(number / 100 if match["after"] == "%" else number)
            units.add(match["unit"] or match["after"] or "")
    currencies = sorted({_SAME_CURRENCY.get(unit, unit) for unit in units - {"", "%"}})
    if len(currencies) > 1:
        return _Parsed({}, f"text, since it mixes {' and '.join(currencies)}")
    reading, caution = "number", ""
    if example := next((text for text in sorted(numbers) if re.search("[.,]", text)), None):
        if not evident:
            caution = f"{example} could be read two ways, and was taken as {numbers[example]}"
            reading += f"; {caution}"
        elif sign == ",":
            reading += ", decimal comma"
    reading += "".join(f", in {currency}" for currency in currencies)
    reading += ", 5% as 0.05" if "%" in units else ""
    stays_text = bool(measure) or _is_outline(numbers.keys())
    return _Parsed(numbers, reading, caution, stays_text, "".join(currencies))


def _with_one_measure(texts: set[str]) -> tuple[str, dict[str, re.Match[str]]] | None:
    """Figures that all end in the same word, such as kg, can be added up."""
    measures, found = set(), {}
    for text in texts:
        if text[0] in "-0123456789":
            split = _MEASURE.fullmatch(text.translate(_PLAIN_SIGNS))
            if not (split and (figure := _NUMBER.fullmatch(split[1]))):
                return None
            measures.add(split[2])
            found[text] = figure
    return (measures.pop(), found) if len(measures) == 1 else None


def _is_outline(texts: Collection[str]) -> bool:
    """Numbered as sections are, where 1.10 follows 1.9 and is not 1.1."""
    has_both = any(text.endswith(".10") and text[:-1] in texts for text in texts)
    return has_both and all(re.fullmatch(r"\d+(?:\.[1-9]\d*)?", text) for text in texts)


def _dates(texts: set[str], *, is_typed: bool) -> _Parsed:
    found = {text: match for text in texts if (match := _DATE.fullmatch(text))}
    if any((_SHORT_IN_WORKBOOK if is_typed else _VERSION).fullmatch(text) for text in found):
        return _Parsed({}, "date")
    day_first, month_first = (
        {text: date for text, match in found.items() if (date := _date(match, day_first=order))}
        for order in (True, False)
    )
    if day_first == month_first:
        return _Parsed(day_first, "date")
    is_dotted = all(match[2].startswith(".") for match in found.values())
    if len(day_first) > len(month_first) or is_dotted:
        return _Parsed(day_first, "date, day first")
    if len(month_first) > len(day_first):
        return _Parsed(month_first, "date, month first")
    example = min(text for text in found if day_first.get(text) != month_first.get(text))
    doubt = f"text, since {example} could be day first or month first; ask the user, and use substr"
    return _Parsed({}, doubt, doubt)


def _date(match: re.Match[str], *, day_first: bool) -> str | None:
    first, _, second, third, hour, minute, seconds, half, zone = match.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif second.isalpha() or (day_first and first.isdigit()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    try:
        if len(year) not in (2, 4):
            return None
        number = MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
        date = dt.date(int(year) + (0 if len(year) == 4 else 2000 if year < "69" else 1900), number, int(day))
        if hour is None:
            return str(date)
        hours = hour_of_day(hour, half)
        return f"{date} {dt.time(hours, int(minute), int(seconds or 0))}" + re.sub(
            r"(\d\d):?(\d\d)", r"\1:\2", zone or ""
        )
    except ValueError:
        return None
