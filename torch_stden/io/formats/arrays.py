"""Flows in NumPy files: flow.npz, PeMS, the STDEN authors' windows, and a memory-mapped .npy."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data import Network
from ...errors import InputError
from ..channels import blank, channel_index, missing_markers, weight_names
from ..links.attributes import read_attributes, usual_attributes
from ..messages import listing, notice, reading
from ..options import ReadOptions
from ..series import Key, Series
from ..tables.pivot import pivot
from ..tables.records import from_grid
from ..tables.sources import from_frame
from ..time.stamps import Stamps, parse_stamps

_PEMS_CHANNELS = ["flow", "occupancy", "speed"]
_CHUNK = 2**24


def read_array(source: Any, options: ReadOptions) -> Series:
    if not isinstance(source, Path):
        copy = True if options.missing_value else None
        return _series("the array", np.array(np.asanyarray(source), copy=copy, subok=True), options)
    with reading(source, "a NumPy file"):
        # Copy-on-write: marking missing values never changes the file.
        content = np.load(source, mmap_mode="c", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return _series(str(source), content, options)
        with content:
            return _from_archive(str(source), content, options)


def network_in(archive: Mapping[str, np.ndarray], options: ReadOptions) -> Network:
    """The graph of a flow.npz."""
    parts: dict[str, Any] = {key: archive[key] for key in ("edge_weight", "pos") if key in archive}
    parts |= {key: archive[key].astype(str) for key in ("node_id", "edge_id") if key in archive}
    index = archive["edge_index"].astype(np.int64, casting="same_kind")
    features = _features(archive, index.shape[-1], options)
    if not features.empty:
        parts |= {"edge_attr": features.to_numpy(copy=True), "edge_attr_names": features.columns}
    return Network(index, **parts, crs=options.crs or archive.get("crs"))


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


def _from_archive(name: str, archive: Mapping[str, np.ndarray], options: ReadOptions) -> Series:
    if "x_train" in archive:
        flow, windows = _unwindow(name, archive)
        return replace(_series(name, flow, options), kind="edges", windows=windows)
    key = next((key for key in ("flow", "data") if key in archive), None)
    if key is None and len(archive) != 1:
        raise InputError(f"{name}: no array 'flow', 'data' or 'x_train' among {listing(archive)}.")
    flow = archive[key or next(iter(archive))]
    if key == "data" and flow.shape[2:] == (3,) and not options.columns:
        options = replace(options, columns=_PEMS_CHANNELS, value_col=options.value_col or ["flow"])
    if "channels" in archive and not options.columns:
        options = replace(options, columns=archive["channels"].astype(str).tolist())
    series = _series(name, flow, options)
    series.kind = "sensors" if key == "data" else "edges"
    if "edge_index" in archive:
        network = series.network = network_in(archive, options)
        if key == "flow" and network.num_edges != flow.shape[1]:
            raise InputError(
                f"{name}: 'flow' has shape {list(flow.shape)}, but must be [steps, "
                f"{network.num_edges}], a column per edge of 'edge_index'."
            )
        if key == "flow":
            ends = zip(network.source_id, network.target_id, strict=True)
            series.keys = list(map(Key, network.edge_id, ends))
    return _on_grid(series, archive["time"], options) if "time" in archive else series


def _series(name: str, flow: np.ndarray, options: ReadOptions) -> Series:
    if flow.ndim not in (2, 3) or 0 in flow.shape or flow.dtype.kind not in "fiu":
        raise InputError(
            f"{name}: expected numbers of shape [steps, edges] or [steps, edges, channels], "
            f"got {flow.dtype} of shape {list(flow.shape)}."
        )
    flow = np.asanyarray(flow, np.float32).reshape(*flow.shape[:2], -1)
    count = flow.shape[2]
    channels = options.columns or ["flow", *(f"channel_{i}" for i in range(1, count))]
    if count == 1 and len(options.value_col or ()) == 1:
        channels = options.value_col or channels
    if len(channels) != count:
        raise InputError(f"{name}: it has {count} channels, but --columns names {len(channels)}.")
    wanted = [*(options.value_col or channels), *weight_names(options)]
    chosen = list(dict.fromkeys(channel_index(name, channels, "--value-col") for name in wanted))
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
    return Series(name, flow, channels, hidden=len(channels) - shown)


def _on_grid(series: Series, time: np.ndarray, options: ReadOptions) -> Series:
    """Give the series its times, sorting them and filling gaps as for a table."""
    if time.shape != series.flow.shape[:1]:
        raise InputError(
            f"{series.name}: 'time' has {time.size} stamps for {len(series.flow)} steps."
        )

    def where(row: int) -> str:
        return f"{series.name}, step {row}"

    if time.dtype.kind == "M" and not np.isnat(time).any():
        stamps = Stamps.of(pd.DatetimeIndex(time))
    else:
        stamps = parse_stamps(time.astype(str).tolist(), options, where)
    rows = np.arange(len(time), dtype=np.int32)
    # The step numbers alone show whether the values have to move.
    probe = from_grid(rows.astype(np.float32), ["step"], rows, stamps, [Key("all")], where)
    plain = ReadOptions(step=options.step, timezone=options.timezone, aggregate=["first"])
    placed = pivot(probe, plain, series.name)
    if not np.array_equal(placed.flow.ravel(), rows):
        keys = [Key(f"column {i}") for i in range(series.flow.shape[1])]
        records = from_grid(series.flow.T.copy(), series.channels, rows, stamps, keys, where)
        placed = pivot(records, options, series.name)
        series.flow = placed.flow
    return replace(series, time=placed.time, settled=placed.settled)


def _unwindow(name: str, archive: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict]:
    """The series that ``x_*`` and ``y_*``, ``[windows, steps, edges, channels]``, were cut from."""
    pieces: list[np.ndarray] = []
    starts: dict[str, int] = {}
    steps = breaks = 0
    previous: Any = None
    for part in (part for part in ("train", "val", "test") if f"x_{part}" in archive):
        past, future = archive[f"x_{part}"], archive[f"y_{part}"]
        if past.ndim != 4 or future.ndim != 4:
            raise InputError(f"{name}: 'x_{part}' must be [windows, steps, edges, channels].")
        history, horizon, channels = past.shape[1], future.shape[1], future.shape[3]
        for x, y in zip(past, future, strict=True):
            window = np.concatenate([x[..., :channels], y], dtype=np.float32)
            shifts = range(1, len(window)) if previous is not None else ()
            same = (s for s in shifts if np.array_equal(previous[s:], window[:-s], equal_nan=True))
            shift = next(same, len(window))
            if previous is not None and shift == len(window):
                # Missing steps keep any window from bridging two unrelated ones.
                pieces.append(np.full_like(window[: max(history, horizon)], np.nan))
                steps, breaks = steps + len(pieces[-1]), breaks + 1
            pieces.append(window[-shift:].copy())
            steps, previous = steps + shift, window
            starts.setdefault(part, steps - len(window))
    if breaks:
        notice(
            f"{name}: at {breaks} places a window does not continue the one before. Missing steps "
            "were put between them, so --start and --step would give wrong times."
        )
    count = steps - history - horizon + 1
    test = starts.get("test", count)
    val = starts.get("val", test)
    split = (val / count, (test - val) / count)
    return np.concatenate(pieces), {"history": history, "horizon": horizon, "split": split}
