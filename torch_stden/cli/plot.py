import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from .. import io
from ..errors import InputError
from ..forecasting import Forecaster
from ..visualization import overview

_SHOWN_WINDOWS = 576  # two days of 5-minute steps
_SHOWN_VALUES = 2_000_000  # windows times edges, which bounds the time on a large network


def main(
    run: Path,
    forecast: Path | None = None,
    out: Path | None = None,
    edge: str | None = None,
    channel: str | None = None,
) -> None:
    forecaster = Forecaster.load(run)
    data, metrics = forecaster.dataset, forecaster.metrics
    channel = channel or data.targets[0]
    if channel not in data.targets:
        raise InputError(f"--channel must be one of {data.targets} (got {channel!r}).")
    table = None if forecast is None else io.read_forecast(forecast)
    at = potential = None
    with warnings.catch_warnings(action="ignore"):  # about missing data, which the picture shows
        if table is None:
            edge = edge or _busiest(forecaster, channel)
            shown = min(_SHOWN_WINDOWS, max(_SHOWN_VALUES // len(data.ids), 12))
            table = forecaster.backtest(ids=[edge], last=shown)
            at = table["issued_at"].loc[table["forecast"].idxmax()]
            snapshot = forecaster.predict(at=at)
            field = _first_step(forecaster.potentials(at=at), channel)
            potential = field.filter(like="potential_").to_numpy()
        else:
            snapshot = _latest(table, forecast, data.network.sensors)
    ids = snapshot["sensor" if data.network.sensors else "edge"]
    flow = _first_step(snapshot.set_index(ids), channel)["forecast"].reindex(data.ids)
    issued = snapshot["issued_at"].iloc[0]
    label = "Simulated (synthetic) data: " if metrics["simulated"] else ""
    figure = overview(
        table,
        metrics | metrics["channels"][channel],
        forecaster.history,
        data.network,
        flow=flow.to_numpy(),
        observed=data.observed,
        potential=potential,
        edge=edge,
        channel=channel,
        title=f"{label}{run.resolve().name} (map: forecast issued at {issued})",
    )
    out = out or run / "overview.png"
    if out.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{out}: unknown picture format. End the name in .png, .svg or .pdf.")
    with io.atomic_path(out) as partial:
        figure.savefig(partial)
    print(f"Saved the picture in {out}")


def _busiest(forecaster: Forecaster, channel: str) -> str:
    data = forecaster.dataset
    recent = data.flow[-_SHOWN_WINDOWS:, :, data.channels.index(channel)]
    return data.ids[np.nansum(np.abs(recent), 0).argmax()]


def _latest(table: pd.DataFrame, path: Path | None, sensors: bool) -> pd.DataFrame:
    needed = "time", "issued_at", "step", "sensor" if sensors else "edge", "channel", "forecast"
    if table.empty or not set(needed) <= set(table):
        raise InputError(f"{path} is not a forecast of this run: it needs {', '.join(needed)}.")
    return table[table["issued_at"] == table["issued_at"].max()]


def _first_step(table: pd.DataFrame, channel: str) -> pd.DataFrame:
    return table[(table["channel"] == channel) & (table["step"] == table["step"].min())]
