"""The usual column names, most telling first, in the form that :func:`key` gives them."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

# A count adds up over lanes and over time, a rate over lanes only, and a level such as speed never.
Quantity = Literal["count", "rate", "level"]


def _spellings(stems: str, endings: str) -> tuple[str, ...]:
    return tuple(stem + end for end in [*endings.split(), ""] for stem in stems.split())


TIME = _spellings("timestamp datetime time date starttime intervalstart begin ts ds", "utc")
STEP = ("step", "timestep", "t", "interval", "period", "seconds", "simtime")
YEAR, MONTH, DAY = (
    ("year", "yr", "yyyy", "y"),
    ("month", "mo", "mon", "m", "mm"),
    ("day", "dd", "d"),
)
HOUR = (
    "hour",
    "hr",
    "hh",
    "hourofday",
    "hourending",
    "hourbeginning",
    "starthour",
    "he",
    "stunde",
    "heure",
    "hora",
    "uur",
)
MINUTE = ("minute", "min", "mm", "mi")
CLOCK = ("time", "timeofday", "starttime", *HOUR, "interval", "period", "seconds", "minutes")
CALENDAR = (
    *YEAR[:3],
    "month",
    "day",
    "hour",
    "minute",
    "week",
    "weekday",
    "dayofweek",
    "dow",
    "interval",
)
SOURCE = (*_spellings("source from src origin init tail start", "nodeid node id"), "u", "anode")
TARGET = (
    *_spellings("target to dst dest destination term head end", "nodeid node id"),
    "v",
    "bnode",
)
EDGE = _spellings("edge link segment section road", "id")
EDGE_ID = ("edgeid", "linkid", "segmentid", "sectionid", "edge", "link")
SENSOR = (
    *_spellings("sensor detector station counter site loop node countpoint", "id"),
    *("uniqueid", "entityid", "detid", "locationid", "siteno", "stationno"),
)
NODE = (*_spellings("node sensor station detector site", "id"), "geoid", "id", "osmid")
ROW_NUMBER = ("", "id", "no", "nr", "num", "number", "index", "row", "objectid", "fid", "dynaid")
FLOW = (
    *_spellings("flow totalflow volume count vehiclecount vehicles traffic value vol", "s"),
    *("aadt", "aadf", "adt", "trafficflow", "trafficvolume", "trafficcount", "totalvolume"),
)
X = ("x", "xcoord", "lon", "lng", "long", "longitude", "easting")
Y = ("y", "ycoord", "lat", "latitude", "northing")
WEIGHT = ("weight", "edgeweight", "linkweight")
TOTAL = ("total", "totals", "sum", "grandtotal")
PART = _spellings("lane class type vehicletype vehicleclass category", "id no number")
ATTRIBUTES = {
    "lanes": ("lanes", "numlanes", "nlanes", "numberoflanes", "lanecount", "permlanes"),
    "length": ("length", "len", "linklength", "shapelength", "distance", "dist"),
    "speed": ("speed", "freespeed", "freeflowspeed", "ffspeed", "speedlimit", "maxspeed"),
    "capacity": ("capacity", "totalcapacity", "cap"),
    "free_flow_time": ("freeflowtime", "fftt", "fft", "traveltime", "duration"),
    "class": (
        *_spellings("road link facility functional", "class type")[:8],
        *("highway", "fclass", "frc", "class", "type"),
    ),
}

_UNIT = re.compile(r"[ _]+(in[ _])?(m|km|mi|ft|meters|metres|miles|s|sec|min|km/?h|kph|mph|vph)$")
_LEVEL = re.compile(
    r"speeds?\b|velocity|occupancy|\bocc\b|density|duration|headway|travel ?time|\btemp(erature)?\b"
    r"|\b(km ?h|kph|mph|m s|percent|pct|ratio|share)\b|%"
)
_RATE = re.compile(
    r"(/| per )\s*(h|hr|hour|s|sec|min|minute|d|day)\b|\b(vph|[kmg]w|rate|power|aad[tf]|adt)\b"
)
_MEAN = re.compile(r"\b(avg|average|mean|median)")
_COUNT = re.compile(
    r"(counts?|volumes?|vehicles|trips)\b|\b(vol|veh|total|[kmg]wh|entries|exits|cars|bikes|"
    r"pedestrians|passengers|anzahl|kfz|antall?|aantal)\b"
)


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def bare_key(name: str) -> str:
    """The key of a name without a unit in brackets, as in ``Flow (veh/h)``."""
    return key(re.sub(r"[(\[（].*", "", name))


def unitless_key(name: str) -> str:
    """The key of a name without its unit, as in ``length_m`` too."""
    return bare_key(_UNIT.sub("", name.lower()))


def words(name: str) -> list[str]:
    """The words of a name, in small letters: ``realTime_count`` has three."""
    return re.findall(r"[^\W_]+|%", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).lower())


def quantity(name: str) -> Quantity | None:
    """What a channel's name shows it to be, if anything."""
    spaced = " ".join(words(name))
    if _LEVEL.search(spaced):
        return "level"
    is_count = bool(_COUNT.search(spaced))
    if _RATE.search(name.lower()) or _RATE.search(spaced):
        return "rate"
    if _MEAN.search(spaced):
        return "rate" if is_count or "flow" in spaced else "level"
    return "count" if is_count else None


def has_word(name: str, among: str) -> bool:
    return not set(among.split()).isdisjoint(words(name))


def is_flag(name: str) -> bool:
    return has_word(
        name, "status flag flags quality valid validity qc qflag error imputed observed"
    )


def is_direction(name: str) -> bool:
    return has_word(
        name, "direction dir heading bound approach richtung retning richting sens sentido"
    )


def is_part(name: str) -> bool:
    """Whether a column is named like lanes or classes, which add up to a link's flow."""
    return bare_key(name) in PART


def is_subdivision(name: str) -> bool:
    return is_part(name) or is_direction(name)


def is_ending(name: str) -> bool:
    """Whether a column of times is named as the end of each period."""
    return has_word(name, "end ending ended") or key(name) in ("endtime", "he", "to")


def is_total(label: str) -> bool:
    return has_word(label, "total totals totalt totaal totale sum summe gesamt all alle both")


def clean(text: str) -> str:
    """A cell without the padding and the invisible differences that editors bring."""
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").strip(" \t\r\n\0\ufeff")
    # A space after the separator hides the quotes from the CSV parser.
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def looks_like_date(text: str) -> bool:
    return bool(_DATE.match(text))


def looks_like_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?", text))


_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"([a-z]{3,9},? )?("
    r"(\d{4}|\d\d?)([-/.])\d\d?\4(\d{4}|\d\d?)(?![\d.])|\d{8}[T ]\d"
    rf"|\d\d?[- ]?{_MONTH}[-, ]*\d\d|{_MONTH}\.? \d\d?,? \d\d)",
    re.IGNORECASE,
)


def fold(name: str) -> str:
    """An id without what a spreadsheet or a typist changes: case, leading zeros, a final .0."""
    return re.sub(r"^0+(?=\d)|\.0*$", "", unicodedata.normalize("NFKC", name).casefold())
