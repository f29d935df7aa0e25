"""A cell's value as its number format shows it. Separators and month names are the English ones."""

import calendar
import datetime as dt
import functools
import itertools
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

ELAPSED = re.compile(r"(?i)\[(h+|m+|s+)\]")
_PIECE = re.compile(
    r'(?i)"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[+-]|e+|g+|b+|a{3,4}|y+|m+|d+|h+|s+|.', re.DOTALL
)
# These follow the reader's own locale, so they are given in the form that no one can misread.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
# East Asian and Thai editions have built-in dates and times of their own.
LOCAL_FORMATS = {
    **dict.fromkeys((*range(27, 32), *range(34, 37), *range(50, 59), 71, 72, 73, 74, 81), "yyyy-mm-dd"),
    **dict.fromkeys((32, 33, 75, 76), "hh:mm:ss"),
    77: "yyyy-mm-dd hh:mm",
    78: "mm:ss",
    79: "[h]:mm:ss",
    80: "mm:ss.0",
}
_DATE_CODE = re.compile(r"(?i)y+|m+|d+|h+|s+|\[(?:h+|m+|s+)\]")
_LOCAL_CODE = re.compile(r"(?i)e+|g+|b+|a{3,4}")  # an era's year and name, the Buddhist year, the weekday
# A locale that also names a calendar, such as the Hijri or the Buddhist.
_OTHER_CALENDAR = re.compile(r"(?i)\[\$-(?:[0-9A-F]*(?:0[3-9A-F]|[1-9A-F][0-9A-F])[0-9A-F]{4}|[^\]]*,\w+)\]")
_BRACKETS = re.compile(
    r"(?i)\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?(?:[1-9]|[1-4]\d|5[0-6])|h+|m+|s+"
    r"|(?:<=|>=|<>|<|>|=)-?\d+(?:\.\d+)?|\$[^\]]*|dbnum[1-4])\]"
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq}
_COMPARISONS |= {">": operator.gt, ">=": operator.ge, "<>": operator.ne}
_FRACTION = re.compile(r'(?:\[[^\]]*\])*([#0?]+(?:\\? |" "))?[#0?]+/(?:([#?]{1,5})|([1-9]\d*))')
_DIGITS = ("0", "#", "?")
_DAY_ZERO = dt.datetime(1899, 12, 30)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def cell_text(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    try:
        if isinstance(value, int | float):
            is_general = number_format == "General"
            return _general_text(value or 0) if is_general else _number_text(value, _sections(number_format))
        if isinstance(value, dt.timedelta) and value < dt.timedelta():
            return "-" + cell_text(-value, number_format)
        if isinstance(value, dt.date | dt.time | dt.timedelta):
            return _date_text(_as_moment(value), _date_layout(number_format))
    except (ArithmeticError, ValueError):
        pass  # a format that makes no sense for this value
    return str(value)


def is_date_format(number_format: str) -> bool:
    pieces = _sections(number_format)[0]
    if any(map(_DATE_CODE.fullmatch, pieces)):
        return not {"#", "?"} & set(pieces)
    return any(map(_LOCAL_CODE.fullmatch, pieces)) and not re.search(
        "[0#?]|^G/", "".join(piece for piece in pieces if len(piece) == 1)
    )


def decimals_shown(value: float, number_format: str) -> int | None:
    """None if the format rounds nothing away. Raises ValueError if it does not go by decimal places."""
    pieces = _section_for(value, _sections(number_format))[0]
    places = [place for place, piece in enumerate(pieces) if piece in _DIGITS]
    if is_date_format(number_format) or not places:
        return None
    if {"/", "e+", "e-"} & set(map(str.lower, pieces)) or pieces[places[-1] + 1 : places[-1] + 2] == [","]:
        raise ValueError(number_format)
    point = pieces.index(".") if "." in pieces else len(pieces)
    return sum(place > point for place in places) + 2 * pieces.count("%")


@functools.lru_cache(maxsize=512)
def stored_format(typed: str) -> str:
    """As Excel stores it, with words in quotes. Raises ValueError for one that Excel would call damaged."""
    sections = _sections(typed)
    if len(sections) > 4 or re.search("[\0-\x1f\ud800-\udfff\ufffe\uffff]", typed):
        raise ValueError("it has more than four sections, or a control character")
    if any("@" in pieces for pieces in sections[:-1]):
        raise ValueError("the section for text must be the last")
    if len(stored := ";".join(map(_stored_section, sections))) > 255:
        raise ValueError("it is over 255 characters")
    return stored


def _stored_section(pieces: list[str]) -> str:
    for piece in pieces:
        if piece in ('"', "[", "]", "\\", "_", "*"):
            raise ValueError(f"its {piece} is not complete")
        if piece.startswith("[") and not _BRACKETS.fullmatch(piece):
            raise ValueError(f"{piece} is no colour, condition or currency")
    codes = re.sub(
        r"(?i)(s\]?)\.0{1,3}", r"\1", "".join(piece[0] if piece[0] in '"\\_*' else piece for piece in pieces)
    )
    codes = re.sub(r"\[[^\]]*\]", "", codes)
    is_number = bool(re.search("(?i)[0#?@]|general", codes))
    if "@" in codes and re.search("[0#?]", codes):
        raise ValueError("it has both @ and digits in one section")
    stored = ""
    for is_word, run in itertools.groupby(pieces, lambda piece: _is_word(piece, is_number)):
        word = "".join(run)
        if is_word and not is_number and word.isascii() and word not in ("T", "Z"):
            raise ValueError(f"{word} is no English code; put words in double quotes")
        stored += f'"{word}"' if is_word else word
    return stored


def _is_word(piece: str, is_number: bool) -> bool:
    is_code = not is_number and (_DATE_CODE.fullmatch(piece) or _LOCAL_CODE.fullmatch(piece))
    return piece.isalpha() and piece.lower() != "general" and not is_code


def _date_pieces(number_format: str) -> list[str]:
    """A date in another calendar, or with an era, is given in the form that no one can misread."""
    pieces = _sections(_LOCAL_DATES.get(number_format, number_format))[0]
    if _OTHER_CALENDAR.search(number_format) or any(map(_LOCAL_CODE.fullmatch, pieces)):
        has_time = any(piece.lower() in ("h", "hh") for piece in pieces)
        return _sections("yyyy-mm-dd hh:mm:ss" if has_time else "yyyy-mm-dd")[0]
    return ["am/pm" if piece.lower() == "a/p" else piece for piece in pieces]


@functools.lru_cache(maxsize=512)
def _sections(number_format: str) -> list[list[str]]:
    """The pieces for positive numbers, negative ones and zero."""
    sections: list[list[str]] = [[]]
    for piece in _PIECE.findall(number_format):
        if piece == ";":
            sections.append([])
        else:
            sections[-1].append(piece)
    return sections


def _literal(piece: str) -> str:
    if piece.startswith("[$"):
        return piece[2:-1].partition("-")[0]
    return {'"': piece[1:-1], "\\": piece[1:], "[": "", "_": "", "*": ""}.get(piece[0], piece)


def _section_for(value: float, sections: list[list[str]]) -> tuple[list[str], str]:
    """The section that applies, and the minus sign if that section does not bring its own."""
    conditions = [_CONDITION.search("".join(pieces)) for pieces in sections]
    if conditions[0]:
        for pieces, condition in zip(sections, conditions, strict=True):
            if not condition or _COMPARISONS[condition[1]](value, float(condition[2])):
                return pieces, ("-" if value < 0 and not {"-", "\\-", "(", "\\("} & set(pieces) else "")
        raise ValueError("no section applies")
    index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    return sections[index], ("-" if value < 0 and index == 0 else "")


def _general_text(value: float) -> str:
    text = f"{value:.15g}" if isinstance(value, float) else str(value)
    return f"{Decimal(text):f}" if 1e-10 < abs(value) < 1e-4 else text


def _number_text(value: float, sections: list[list[str]]) -> str:
    general = _general_text(value)
    pieces, sign = _section_for(value, sections)
    if fraction := _FRACTION.fullmatch("".join(pieces)):
        return sign + _fraction_text(abs(value), *fraction.groups())
    if "@" in pieces or "/" in pieces:
        return general
    places = [place for place, piece in enumerate(pieces) if piece in _DIGITS]
    if not places:
        words = (general.lstrip("-") if piece.lower() == "general" else _literal(piece) for piece in pieces)
        return sign + "".join(words).strip()
    first, last = places[0] - (pieces[places[0] - 1 : places[0]] == ["."]), places[-1] + 1
    number = abs(Decimal(general)) * 100 ** pieces.count("%")
    while pieces[last : last + 1] == [","]:
        number, pieces = number / 1000, pieces[:last] + pieces[last + 1 :]
    before, after = ("".join(map(_literal, side)) for side in (pieces[:first], pieces[last:]))
    digits = _digits_text(number, pieces[first:last])
    return (sign if digits.strip("0.,") else "") + ((before + digits + after).strip() or "0")


def _fraction_text(value: float, mixed: str | None, places: str | None, fixed: str | None) -> str:
    below = (
        int(fixed) if fixed else Fraction(value).limit_denominator(10 ** len(places or "") - 1).denominator
    )
    above = round(value * below)
    whole, above = divmod(above, below) if mixed else (0, above)
    return f"{whole or ''} {above}/{below}".strip() if above else str(whole)


def _digits_text(number: Decimal, pieces: list[str]) -> str:
    point = pieces.index(".") if "." in pieces else len(pieces)
    power = next((place for place, piece in enumerate(pieces) if piece.lower() in ("e+", "e-")), None)
    whole, decimals = pieces[:point], [piece for piece in pieces[point + 1 : power] if piece in _DIGITS]
    if power is not None:
        step = len(whole) if "#" in whole else 1  # ##0.0E+0 keeps to thousands
        if step == 1 or not number:
            return f"{float(number):.{len(decimals)}E}"
        exponent = number.adjusted() // step * step
        return f"{number.scaleb(-exponent):.{len(decimals)}f}E{exponent:+03}"
    rounded = number.quantize(Decimal(1).scaleb(-len(decimals)), context=_EXACT)
    integer, _, fraction = f"{rounded:f}".partition(".")
    integer = integer.lstrip("0").zfill(whole.count("0"))
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    if "," in whole:
        integer = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", integer)
    elif any(piece not in _DIGITS for piece in whole):  # such as 000-0000
        digits, shown = list(integer), ""
        for piece in reversed(whole):
            shown = ((digits.pop() if digits else "") if piece in _DIGITS else _literal(piece)) + shown
        integer = "".join(digits) + shown
    return f"{integer}.{fraction}" if fraction else integer


def _as_moment(value: dt.date | dt.time | dt.timedelta) -> dt.datetime:
    if isinstance(value, dt.timedelta):
        return _DAY_ZERO + value
    if isinstance(value, dt.time):
        return dt.datetime.combine(_DAY_ZERO, value)
    return value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())


class _DateLayout(NamedTuple):
    pieces: list[str]
    codes: list[str]
    """The pieces in small letters."""
    units: set[int]
    """The places of those that show a part of a date or a time."""
    minutes: set[int]


@functools.lru_cache(maxsize=512)
def _date_layout(number_format: str) -> _DateLayout:
    pieces = _date_pieces(number_format)
    codes = [piece.lower() for piece in pieces]
    units = [place for place, code in enumerate(codes) if re.fullmatch(r"\[?[ymdhs]+\]?", code)]
    letters = "." + "".join(codes[place].strip("[")[0] for place in units) + "."
    # An m beside hours or seconds is minutes.
    minutes = {place for n, place in enumerate(units) if letters[n] == "h" or letters[n + 2] == "s"}
    return _DateLayout(pieces, codes, set(units), minutes)


def _date_text(moment: dt.datetime, layout: _DateLayout) -> str:
    pieces, codes, units, minutes = layout
    if "0" not in codes:
        moment += dt.timedelta(milliseconds=500)
    if not units:
        return moment.replace(microsecond=0).isoformat(" ").removesuffix(" 00:00:00")
    fraction = iter(f"{moment.microsecond:06}")
    shown = []
    for place, (piece, code) in enumerate(zip(pieces, codes, strict=True)):
        if code == "0":
            shown.append(next(fraction, "0"))
        elif place in units or code == "am/pm":
            shown.append(_date_part(moment, code, place in minutes, "am/pm" in codes) or _literal(piece))
        else:
            shown.append(_literal(piece))
    return "".join(shown).strip()


def _date_part(moment: dt.datetime, code: str, minutes: bool, twelve_hours: bool) -> str | None:
    if code == "am/pm":
        return "AM" if moment.hour < 12 else "PM"
    if ELAPSED.fullmatch(code):
        seconds = int((moment - _DAY_ZERO).total_seconds())
        return str(seconds // {"h": 3600, "m": 60, "s": 1}[code[1]]).zfill(len(code) - 2)
    if code[0] == "y":
        return f"{moment.year:04}"[0 if len(code) > 2 else 2 :]
    if code[0] in "md" and len(code) > 2:
        name = calendar.month_name[moment.month] if code[0] == "m" else calendar.day_name[moment.weekday()]
        return name[:3] if len(code) == 3 else name
    numbers = {
        "m": moment.minute if minutes else moment.month,
        "d": moment.day,
        "h": (moment.hour - 1) % 12 + 1 if twelve_hours else moment.hour,
        "s": moment.second,
    }
    return str(numbers[code[0]]).zfill(min(2, len(code))) if code[0] in numbers else None
