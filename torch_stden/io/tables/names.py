"""The usual column names, most telling first, in the form that :func:`key` gives them."""

import re
import unicodedata
from functools import lru_cache


def _spellings(stems: str, endings: str) -> tuple[str, ...]:
    return tuple(stem + end for end in [*endings.split(), ""] for stem in stems.split())


TIME = _spellings("timestamp datetime time date starttime intervalstart begin ts ds", "utc")
STEP = ("step", "timestep", "t", "interval", "period")
CLOCK = ("time", "timeofday", "starttime", "hour", "hr")
SOURCE = (*_spellings("source from src origin init tail start", "nodeid node id"), "u", "anode")
TARGET = (
    *_spellings("target to dst dest destination term head end", "nodeid node id"),
    "v",
    "bnode",
)
EDGE = _spellings("edge link segment section road", "id")
EDGE_ID = ("edgeid", "linkid", "segmentid", "sectionid", "edge", "link")
SENSOR = _spellings("sensor detector station counter site loop node", "id")
NODE = (*_spellings("node sensor station detector", "id"), "id", "osmid")
FLOW = (
    *_spellings("flow totalflow volume count vehiclecount vehicles traffic value vol", "s"),
    *("aadt", "aadf", "adt"),
)
X = ("x", "xcoord", "lon", "lng", "long", "longitude", "easting")
Y = ("y", "ycoord", "lat", "latitude", "northing")
WEIGHT = ("weight", "edgeweight")
TOTAL = ("total", "sum", "grandtotal")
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
_RATE = re.compile(
    "speed|velocity|occ(upancy|$)|density|time|duration|temp|avg|mean|average|kmh|mph"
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


def is_rate(name: str) -> bool:
    """Whether a channel is named like something that must not be summed."""
    return bool(_RATE.search(key(name)))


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
