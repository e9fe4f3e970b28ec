"""Flows in NumPy files: flow.npz, PeMS, LargeST, windows, and a memory-mapped .npy."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data import Network
from ...errors import InputError, option
from ...series.calendar import DAY
from ..channels import blank, channel_index, missing_markers, weight_names
from ..links.attributes import read_attributes, usual_attributes
from ..messages import listing, reading
from ..options import ReadOptions
from ..readings.pivot import pivot
from ..readings.records import Layout, from_grid
from ..series import Key, Series
from ..tables.sources import from_frame
from ..tables.table import Origin
from ..time.stamps import Stamps, parse_stamps
from .windows import PARTS, unwindow

_PEMS_CHANNELS = ("flow", "occupancy", "speed")
_CHUNK = 2**24


def read_arrays(sources: list[Any], options: ReadOptions) -> Series:
    """One array or archive, or DCRNN's three."""
    by_name = {source.stem: source for source in sources if isinstance(source, Path)}
    if "train" in by_name and len(sources) > 1:
        return _from_dcrnn({part: by_name[part] for part in PARTS if part in by_name}, options)
    source = by_name.get("his", sources[0])  # LargeST keeps lists of steps beside it
    if len(sources) > 1 and "his" not in by_name:
        raise InputError(f"{sources[1]}: arrays are read one at a time. Give one file.")
    if not isinstance(source, Path):
        copy = True if options.missing_value else None
        return _series("the array", np.array(np.asanyarray(source), copy=copy, subok=True), options)
    with reading(source, "a NumPy file"):
        # Copy-on-write: marking missing values never changes the file.
        content = np.load(source, mmap_mode="c", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return _series(str(source), content, options)
        with content:
            if "x" in content and "y" in content:
                return _from_dcrnn({"train": source}, options)
            return _from_archive(str(source), content, options)


def network_in(archive: Mapping[str, np.ndarray], options: ReadOptions) -> Network:
    """The graph of a flow.npz."""
    parts: dict[str, Any] = {
        key: archive[key] for key in ("edge_weight", "pos", "crs") if key in archive
    }
    parts |= {key: archive[key].astype(str) for key in ("node_id", "edge_id") if key in archive}
    index = archive["edge_index"].astype(np.int64, casting="same_kind")
    features = _features(archive, index.shape[-1], options)
    if not features.empty:
        parts |= {"edge_attr": features.to_numpy(copy=True), "edge_attr_names": features.columns}
    return Network(index, **parts)


def _features(archive: Mapping[str, np.ndarray], edges: int, options: ReadOptions) -> pd.DataFrame:
    """The columns of ``edge_attr`` and the arrays named like attributes, or those asked for."""
    table = pd.DataFrame(index=range(edges))
    if "edge_attr" in archive:
        table = pd.DataFrame(archive["edge_attr"]).add_prefix("attr_")
        table.columns = archive.get("edge_attr_names", table.columns)
    whole = table.copy()
    for name in options.edge_attr or usual_attributes(archive).values():
        if name in archive and archive[name].shape == (edges,):
            table[name] = archive[name]
    if options.edge_attr is None:
        table = table.drop(columns=whole.columns)
    named = read_attributes(from_frame(table, "the archive"), options)
    return named if options.edge_attr else pd.concat([whole, named], axis=1)


def _from_dcrnn(files: dict[str, Path], options: ReadOptions) -> Series:
    """Windows ``x`` and ``y``, whose first channel is the speed and whose others tell the time."""
    name = str(files["train"])
    arrays: dict[str, np.ndarray] = {}
    for part, path in files.items():
        with reading(path, "DCRNN's windows"), np.load(path, allow_pickle=False) as archive:
            arrays |= {f"{side}_{part}": archive[side][..., :1].astype(np.float32) for side in "xy"}
    flow, windows = unwindow(name, arrays)
    if len(files) == 1:
        del windows["split"]
    series = _series(name, flow, options.with_defaults(value_col="speed"))
    return replace(series, kind="sensors", windows=windows, account={"Layout": "DCRNN's windows"})


def _from_largest(name: str, archive: Mapping[str, np.ndarray], options: ReadOptions) -> Series:
    """Standardised flows, beside the time of day as a share and the day of the week."""
    data = archive["data"]
    # Rounding gives zeros back exactly.
    flow = (data[..., 0].astype(float) * archive["std"] + archive["mean"]).round(3)
    series = _series(name, flow, options)
    if data.shape[-1] > 1 and len(data) > 1:
        series.implied["step"] = f"{round((data[1, 0, 1] - data[0, 0, 1]) % 1 * DAY)}s"
    account = {"Layout": "LargeST's z-scores, turned back into flows"}
    return replace(series, kind="sensors", windows={"split": (0.6, 0.2)}, account=account)


def _from_archive(name: str, archive: Mapping[str, np.ndarray], options: ReadOptions) -> Series:
    if "x_train" in archive:
        flow, windows = unwindow(name, archive)
        return replace(_series(name, flow, options), kind="edges", windows=windows)
    if {"data", "mean", "std"} <= set(archive):
        return _from_largest(name, archive, options)
    key = next((key for key in ("flow", "data") if key in archive), None)
    if key is None and len(archive) != 1:
        raise InputError(f"{name}: no array 'flow', 'data' or 'x_train' among {listing(archive)}.")
    flow = archive[key or next(iter(archive))]
    if key == "data" and flow.shape[2:] == (3,) and not options.columns:
        options = options.with_defaults(columns=_PEMS_CHANNELS, value_col="flow")
    if "channels" in archive and not options.columns:
        options = options.with_defaults(columns=archive["channels"].astype(str).tolist())
    series = _series(name, flow, options)
    series.kind = "sensors" if key == "data" else "edges"
    if key and series.channels[0] == "flow":  # the format says so
        series.quantities["flow"] = "count"
    if "edge_index" in archive:
        network = series.network = network_in(archive, options)
        if key == "flow" and network.num_edges != flow.shape[1]:
            raise InputError(
                f"{name}: 'flow' has shape {list(flow.shape)}, but must be [steps, "
                f"{network.num_edges}], a column per edge of 'edge_index'."
            )
        if key == "flow":
            ends = zip(network.source_id, network.target_id, strict=True)
            series.keys = list(map(Key, network.edge_id, ends, strict=True))
    return _on_grid(series, archive["time"], options) if "time" in archive else series


def _series(name: str, flow: np.ndarray, options: ReadOptions) -> Series:
    if flow.ndim not in (2, 3) or 0 in flow.shape or flow.dtype.kind not in "fiu":
        raise InputError(
            f"{name}: expected numbers of shape [steps, edges] or [steps, edges, channels], "
            f"got {flow.dtype} of shape {list(flow.shape)}."
        )
    flow = np.asanyarray(flow, np.float32).reshape(*flow.shape[:2], -1)
    count = flow.shape[2]
    channels = list(options.columns or ["flow", *(f"channel_{i}" for i in range(1, count))])
    unnamed: dict[str, Any] = {} if options.columns or options.value_col else {"flow": None}
    if count == 1 and len(options.value_col or ()) == 1:
        channels = list(options.value_col or channels)
    if len(channels) != count:
        raise InputError(
            f"{name}: it has {count} channels, but {option('columns')} names {len(channels)}."
        )
    wanted = [*(options.value_col or channels), *weight_names(options)]
    chosen = list(dict.fromkeys(channel_index(name, channels, "value_col") for name in wanted))
    if chosen != list(range(count)):
        flow, channels = np.take(flow, chosen, axis=2), [channels[i] for i in chosen]
    markers = missing_markers(options, channels)
    rows = max(_CHUNK // flow[0].size, 1)
    for start in range(0, len(flow), rows):
        chunk = flow[start : start + rows]
        for channel, marks in enumerate(markers):
            blank(chunk[..., channel], marks)
        if np.isinf(chunk).any():
            step, column, _ = np.argwhere(np.isinf(chunk))[0]
            raise InputError(
                f"{name}: step {start + step}, column {column} is infinite. Use NaN for missing."
            )
    shown = len(options.value_col or channels)
    account = {"Layout": f"an array of {list(flow.shape)}: steps, series, channels"}
    return Series(
        name, flow, channels, hidden=len(channels) - shown, quantities=unnamed, account=account
    )


def _on_grid(series: Series, time: np.ndarray, options: ReadOptions) -> Series:
    """Give the series its times, sorting them and filling gaps as for a table."""
    if time.shape != series.flow.shape[:1]:
        raise InputError(
            f"{series.name}: 'time' has {time.size} stamps for {len(series.flow)} steps."
        )

    rows = np.arange(len(time), dtype=np.int32)
    steps = from_frame(pd.DataFrame({"step": rows}), series.name).select([])
    steps.origins = [Origin(series.name, "step", range(len(rows)))]
    if time.dtype.kind == "M" and not np.isnat(time).any():
        stamps = Stamps.of(pd.DatetimeIndex(time))
    else:
        stamps = parse_stamps(time.astype(str).tolist(), options, steps.where)
    layout = Layout("an array", ["time"], [], series.channels)
    # The step numbers alone show whether the values have to move.
    probe = from_grid(rows.astype(np.float32), ["step"], rows, stamps, [Key("all")], steps, layout)
    plain = ReadOptions(
        step=options.step, timezone=options.timezone, stamp=options.stamp, aggregate=("first",)
    )
    placed = pivot(probe, plain, series.name)
    if not np.array_equal(placed.flow.ravel(), rows):
        keys = [Key(f"column {i}") for i in range(series.flow.shape[1])]
        values = np.moveaxis(series.flow, 2, 0).copy()
        records = from_grid(values, series.channels, rows, stamps, keys, steps, layout)
        placed = pivot(
            records, options.with_defaults(absent="missing", missing_value="none"), series.name
        )
        series.flow = placed.flow
    account = series.account | {k: v for k, v in placed.account.items() if k == "Stamps"}
    return replace(
        series, time=placed.time, settled=placed.settled | {"absent": None}, account=account
    )
