"""Forecasts and estimates as GeoJSON (RFC 7946), with a feature per link and channel."""

from __future__ import annotations  # or a signature would fail on the unimported Network

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError, option
from .messages import listing, notice, require

if TYPE_CHECKING:
    from ..data import Network

MOST_TIMES = 1000  # each adds columns to the layer's table
_ONCE = "edge", "sensor", "source", "target", "channel", "counted", "issued_at"
_DECIMALS = 7  # of a degree: a centimetre


def write_geojson(frame: pd.DataFrame, network: Network, path: Path) -> None:
    """The first time's values keep their names; later ones become ``forecast_2`` and so on."""
    key = "sensor" if "sensor" in frame else "edge"
    links = _one_row_each(frame, [name for name in (key, "channel") if name in frame])
    edges = pd.Index(network.edge_id).get_indexer(links[key])
    if (edges < 0).any():
        raise InputError(f"The graph lacks {listing(links[key][edges < 0])} of the table.")
    shapes = _geometries(network, edges)
    if unplaced := [name for name, shape in zip(links[key], shapes, strict=True) if not shape]:
        notice(f"Without coordinates, these will not show on a map: {listing(unplaced)}.")
    rows = zip(*(_plain(column) for _, column in links.items()), strict=True)
    names = list(links)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (shape, row) in enumerate(zip(shapes, rows, strict=True)):
            properties = dict(zip(names, row, strict=True))
            feature = {"type": "Feature", "geometry": shape, "properties": properties}
            file.write((",\n" if number else "\n") + json.dumps(feature, ensure_ascii=False))
        file.write("\n]}\n")


def check_geojson(network: Network, times: int) -> None:
    """Fails as :func:`write_geojson` would, before the work of making a table."""
    _check_times(times)
    _in_degrees(np.concatenate([line.numpy() for line in network.polylines()]), network.crs)


def _check_times(times: int) -> None:
    if times > MOST_TIMES:
        raise InputError(
            f"GeoJSON holds up to {MOST_TIMES:,} times, and the table has {times:,}. Write "
            "it to .csv or .parquet, or choose fewer or longer steps."
        )


def _one_row_each(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    if "issued_at" in frame and frame["issued_at"].nunique() > 1:
        raise InputError("GeoJSON holds one forecast. Write past forecasts to .csv or .parquet.")
    link = frame.groupby(keys, observed=True, sort=False).ngroup().to_numpy()
    step, times = pd.factorize(frame["time"], sort=True) if "time" in frame else (0 * link, [None])
    _check_times(len(times))
    rows = np.full((max(len(times), 1), link.max() + 1), -1)
    rows[step, link] = np.arange(len(frame))
    columns = {name: frame[name].array.take(rows.max(0)) for name in frame if name in _ONCE}
    for number, at in enumerate(rows, 1):
        for name in frame.columns.drop([*_ONCE, "step"], errors="ignore"):
            label = name if number == 1 else f"{name}_{number}"
            columns[label] = frame[name].array.take(at, allow_fill=True)
    return pd.DataFrame(columns)


def _plain(column: pd.Series) -> list[Any]:
    """Values that JSON can hold, with None for the missing."""
    if column.dtype.kind == "f":  # through text, so that a float32's 0.1 stays 0.1
        values = pa.array(column.where(np.isfinite(column)), from_pandas=True)
        return values.cast(pa.string()).cast(pa.float64()).to_pylist()
    codes, distinct = pd.factorize(column)
    plain = [v.isoformat() if isinstance(v, pd.Timestamp) else v for v in distinct.tolist()]
    return np.array([*plain, None], object)[codes].tolist()


def _geometries(network: Network, edges: np.ndarray) -> list[dict[str, Any] | None]:
    polylines = network.polylines()
    lines = [polylines[edge].numpy() for edge in edges]
    points = _in_degrees(np.concatenate(lines), network.crs).round(_DECIMALS)
    return [
        None
        if not np.isfinite(line).all()
        else {"type": "Point", "coordinates": line[0].tolist()}
        if network.sensors
        else {"type": "LineString", "coordinates": line.tolist()}
        for line in np.split(points, np.cumsum([len(line) for line in lines[:-1]], dtype=int))
    ]


def _in_degrees(points: np.ndarray, crs: str | None) -> np.ndarray:
    placed = np.isfinite(points).all(1)
    if not placed.any():
        raise InputError(
            f"GeoJSON needs coordinates, and the graph has none. Give {option('nodes')} together "
            f"with {option('graph')}, or write a .csv file."
        )
    low, high = points[placed].min(0), points[placed].max(0)
    span = f"x from {low[0]:g} to {high[0]:g}, y from {low[1]:g} to {high[1]:g}"
    if crs is None:
        # A drawing's coordinates start near (0, 0), which on the globe is open sea.
        is_drawing = (low < 2).all() and (high > -2).all()
        if is_drawing or (np.abs([low, high]) > (180, 90)).any():
            raise InputError(
                f"The graph's coordinates ({span}) do not look like longitude and latitude. Name "
                f"their system with {option('crs')}, as an EPSG code (EPSG:4326 is degrees), or "
                "write a .csv file."
            )
        return points
    pyproj = require("pyproj", "geo")
    try:
        transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise InputError(f"The coordinate system {crs[:60]!r} is unknown: {error}") from error
    degrees = np.stack(transformer.transform(*points.T), 1)
    if not (np.abs(degrees[placed]) <= (180, 90)).all():
        raise InputError(f"The graph's coordinates ({span}) do not fit the system {crs[:60]!r}.")
    return degrees
