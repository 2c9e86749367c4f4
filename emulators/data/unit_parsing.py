"""Parsing of unit strings, as climate and economic data spell them, into Pint's root units."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import cache, lru_cache
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, NamedTuple, cast

if TYPE_CHECKING:
    from pint import UnitRegistry

CARBON_PER_CO2 = 12.011 / 44.009  # The ratio of molar masses (IUPAC standard atomic weights).
MAX_UNIT_LENGTH = 200
MULTIPLIERS = {"thousand": 1e3, "million|mn|mio": 1e6, "billion|bn": 1e9, "trillion|tn": 1e12}
_CURRENCIES = {
    "USD": r"us ?\$|usd|(?:us ?)?dollars?|\$",
    "EUR": "euros?|eur|€",
    "GBP": "gbp|£",
    "JPY": "jpy|yen",
    "CNY": "cny|rmb|yuan",
}
_ANNUAL_FLOWS = ("currency", "carbon", "species_COtwoe")
FRACTION_PATTERN = r"(?i)\b(fraction|share)\b(\s*of)?(\s*gdp)?"
PERCENT_PATTERN = r"(?i)(%|\bper ?cent\b)(\s*of)?(\s*gdp)?"
_DEGREES = r"(?:°|\bdeg(?:rees?)?) ?"
_MASS = r"(?:[kMGTPmμ]?[tg]|[kMG]?tonnes?)"
# Substitutions, applied in order, from the spellings in data files to Pint's expression syntax.
_REWRITES = [
    (r"(?i)^\s*([kcf])\s*$", r"°\1"),
    (rf"(?i){_DEGREES}(k|kelvins?)\b|\bkelvins?\b", " kelvin "),
    (rf"(?i){_DEGREES}(c|celsius|centigrade)\b|\b(celsius|centigrade)\b", " degC "),
    (rf"(?i){_DEGREES}(f|fahrenheit)\b|\bfahrenheit\b", " degF "),
    (r"^\s*C(?=\s*(/|per\b))", "degC"),
    (FRACTION_PATTERN, " 1 "),
    (PERCENT_PATTERN, " percent "),
    (r"(?i)\b(people|persons?|inhabitants?|capita|cap|head)\b", "person"),
    (r"(?i)\bper\b", "/"),
    (r"(?i)\bof\b", " "),
    (r"(?i)co\^?2[- ]?e(q|quiv|quivalents?)?\b\.?", "COtwoe"),
    (r"(?i)co\^?2", "COtwo"),
    (r"(?i)\b(pp[mbt])v?( ?\(?COtwo\b\)?)?(?![a-z])", lambda match: match[1].lower()),
    (r"\b([μunp]?)mol(/mol| mol\^?-1)", r"(\1mol/mol*1e6*ppm)"),
    (r"(?i)\b(gt|pg|tg) ?(c|COtwoe?)\b", lambda m: f"{m[1].title()} {m[2][0].upper()}{m[2][1:]}"),
    (r"\b([kMG])tons?\b", r"\1t"),
    (rf"\b({_MASS})\s*(COtwoe?|[CNS](?:[A-Z]|\d(?=[A-Z]))*\d?)\b", r"(\1*species_\2)"),
    (r"\bkt\b", "kilotonne"),
    (r"(?i)\b(mm|kg|yrs?|years?|days?|months?|hours?)(?![a-z])", lambda m: _fold_case(m[1])),
    (r"\b[Ww] ?(/?) ?[Mm](?=\^?-?2)", r"W \1m"),
    (r"\bkgm(?=\^?-2)", "kg m"),
    (r"\bmm(s|h|d|day|month|yr|year)(?=\^?-1)", r"mm \1"),
    (r"\bmon\b", "month"),
    (r"\by\b", "year"),
    (r"(?<=\d),(?=\d{3}\b)", ""),
    (r"(?<=[A-Za-z])\.|\.(?=[A-Za-z])", " "),
    (r"(?<![^\W\d])(?!e-?\d)([^\W\d_]+)(-?\d)(?![\d.])", r"\1^\2 "),
    (r"(?i)\bdecades?\b", "(10*year)"),  # Pint's decade is a logarithmic unit.
    (r"\(\s*,?\s*\)", " "),
    (r"/\s*(\d[\d.e+^]*\s+[^\W\d]\w*(\^-?\d)?)", r"/(\1)"),
    (r"^\s*/", "1/"),
    (r"(?<=[\w)])\s+(?=[\w(])", "*"),
]
# The scale and the dimension of the names that Pint lacks, or defines otherwise than our data do.
_DEFINITIONS = {
    "ppm": (1.0, "ppm"),
    "ppb": (1e-3, "ppm"),
    "ppt": (1e-6, "ppm"),
    "species_C": (1.0, "carbon"),
    "species_COtwo": (CARBON_PER_CO2, "carbon"),
    # Ambiguous: a metric ton or a megatonne, and a short or a metric ton.
    "mt": (1.0, "mt"),
    "MT": (1.0, "MT"),
    "ton": (1.0, "ton"),
    "tons": (1.0, "ton"),
}


class ParsedUnit(NamedTuple):
    """`scale` and `offset` convert to the root units, whose exponents are `dimensions`."""

    scale: float
    dimensions: Mapping[str, float]
    offset: float = 0.0
    price_basis: frozenset[str] = frozenset()
    is_difference: bool = False
    is_per_month: bool = False
    is_water_mass: bool = False


@cache
def _get_registry() -> UnitRegistry:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=1024)
def parse_unit(unit: str) -> ParsedUnit:
    """Parse a unit string.

    Args:
        unit: The unit as a source spells it.

    Returns:
        The parsed unit. Text that is not a unit expression is compatible only with itself.
    """
    from pint.errors import PintError
    from pint.util import ParserHelper

    unparsed = ParsedUnit(1.0, {f"unparsed {' '.join(unit.split())}": 1})
    if len(unit) > MAX_UNIT_LENGTH:
        return unparsed
    text, price_basis = _extract_price_basis(_normalize_text(unit))
    text, delta_count = re.subn(r"(?i)\b(delta|anomaly)\b|Δ", " ", text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    # Pint skips characters that it does not know, and evaluates any power, however large.
    if not re.fullmatch(r"(?:[\w\s*/().]|(?<=\de)[+-]|\^-?\d\d?(?![\w.]|[\s)]*\^))+", text):
        return unparsed
    try:
        powers: Any = ParserHelper.from_string(text.strip())
        parsed = _resolve_names(float(powers.scale), dict(powers.items()), price_basis)
    except PintError, TokenError, ArithmeticError, AssertionError, TypeError, ValueError:
        return unparsed
    if not 0 < parsed.scale < math.inf:
        return unparsed
    return parsed._replace(is_difference=delta_count > 0)


def _normalize_text(unit: str) -> str:
    """Write exponents with `^` and multipliers as numbers, and drop typographic variants."""
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", re.sub("[º˚]", "°", unit))
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").replace("**", "^")
    text = re.sub(r"\^\s*[({]?([+-]?\d+)(?:(?<=\d)\}|(?<=\(-\d)\)|(?<=\(\d)\))?", r"^\1 ", text)
    text = re.sub(r"[_·⋅\[\]]", " ", text)
    for spelling, multiplier in MULTIPLIERS.items():
        pattern = rf"(?i)(?<![a-z])({spelling})s?(?![a-z])"
        text = re.sub(pattern, f" 1e{round(math.log10(multiplier))} ", text)
    return text


def _extract_price_basis(text: str) -> tuple[str, frozenset[str]]:
    """Replace a currency by the name `currency`, and remove its price year and PPP or MER."""
    for code, spelling in _CURRENCIES.items():
        pattern = rf"(?<![A-Za-z])([kMG]?)(?i:{spelling})(\d\d(?!\d))?(?![a-z])"
        if match := re.search(pattern, text):
            multiplier = {"": "1", "k": "1e3", "M": "1e6", "G": "1e9"}[match[1]]
            text = f"{text[: match.start()]} ({multiplier}*currency) {text[match.end() :]}"
            qualifier = r"(?i)(?<!\d)(?:19|20)\d\d(?!\d)|(?<![a-z])(?:ppp|mer)(?![a-z])"
            basis = {code, match[2] or code, *map(str.upper, re.findall(qualifier, text))}
            text = re.sub(rf"{qualifier}|\b(?:constant|prices|at|in)\b|,(?!\d)", " ", text)
            return text, frozenset(basis)
    return text, frozenset()


def _fold_case(name: str) -> str:
    return name if name == "Mm" else name.lower()


def _resolve_names(
    scale: float, powers: Mapping[str, float], price_basis: frozenset[str]
) -> ParsedUnit:
    """Reduce a product of powers of unit names to root units."""
    registry, offset = _get_registry(), 0.0
    exponents: Counter[str] = Counter()
    for name, power in powers.items():
        root_units: Mapping[str, Any]
        if name in _DEFINITIONS:
            factor, root_units = _DEFINITIONS[name][0], {_DEFINITIONS[name][1]: 1}
        elif price_basis and power == 1 and name.lower() in ("int", "intl", "international"):
            factor, root_units, price_basis = 1.0, {}, price_basis | {"PPP"}
        elif name == "Mm":  # `Mm3` is a million m3 in hydrology, and 1e18 m3 in SI.
            factor, root_units = 1.0, {name: 1}
        elif registry.parse_unit_name(name) and not name.startswith("dB"):
            root_factor, root_unit = registry.get_root_units(name, check_nonmult=False)
            factor = cast("float", root_factor)
            root_units = dict(registry.Quantity(1, root_unit).unit_items())
            if powers == {name: 1} and root_units == {"kelvin": 1}:
                offset = registry.Quantity(0.0, name).m_as("kelvin")
        else:
            factor, root_units = 1.0, {name.lower() if name.istitle() and name[3:] else name: 1}
        scale *= factor**power
        exponents.update({root: power * exponent for root, exponent in root_units.items()})
    dimensions: dict[str, float] = {name: power for name, power in exponents.items() if power}
    if not powers and scale > 1:
        dimensions = {"person": 1}  # A bare `million` is the IAMC unit of population.
    if "second" not in dimensions and any(dimensions.get(name) == 1 for name in _ANNUAL_FLOWS):
        # Tables of annual GDP and emissions often omit the "/yr".
        scale, dimensions["second"] = scale / cast("float", registry.get_root_units("year")[0]), -1
    return ParsedUnit(
        scale,
        dimensions,
        offset,
        price_basis,
        is_per_month=-1 in (powers.get("month"), powers.get("months")),
        is_water_mass=(powers.get("kg"), powers.get("m")) == (1, -2),
    )
