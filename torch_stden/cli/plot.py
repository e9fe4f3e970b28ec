import warnings
from pathlib import Path

import numpy as np

from .. import io
from ..errors import InputError
from ..forecasting import Forecaster
from ..io.messages import naming
from ..nn import STDEN
from ..visualization import overview
from ..visualization.network import FEW_NODES
from ..visualization.snapshot import Snapshot, chosen_channel

_SHOWN_WINDOWS = 576  # two days of 5-minute steps
_SHOWN_VALUES = 24_000_000  # windows times edges times steps, which bounds the time


def main(
    run: Path,
    forecast: Path | None = None,
    out: Path | None = None,
    edge: str | None = None,
    channel: str | None = None,
    step: int = 1,
) -> None:
    forecaster = Forecaster.load(run)
    data, metrics = forecaster.dataset, forecaster.metrics
    channel, potential = chosen_channel(data, channel), None
    if forecast is not None:
        table = io.read_forecast(forecast)
        with naming(forecast):
            snapshot = Snapshot.of(table, data.network, channel)
    else:
        with warnings.catch_warnings(action="ignore"):  # of missing data, which the picture shows
            edge = edge or _busiest(forecaster, channel)
            shown = np.clip(_SHOWN_VALUES // (len(data.ids) * data.horizon), 12, _SHOWN_WINDOWS)
            table = forecaster.backtest(ids=[edge], last=int(shown))
            at = table["issued_at"].loc[table["forecast"].fillna(0).idxmax()]
            snapshot = Snapshot.of(forecaster.predict(at=at), data.network, channel)
            if isinstance(forecaster.model, STDEN) and data.network.num_nodes <= FEW_NODES:
                field = forecaster.potentials(at=at).query("channel == @channel and step == @step")
                potential = field.filter(like="potential_").to_numpy()
    label = "Simulated (synthetic) data: " if metrics["simulated"] else ""
    figure = overview(
        table,
        metrics | metrics["channels"][channel],
        forecaster.history,
        data.network,
        map_title=snapshot.caption(step),
        flow=snapshot.flow[step - 1],
        counted=snapshot.counted,
        potential=potential,
        edge=edge,
        channel=channel,
        title=f"{label}{run.resolve().name}",
    )
    out = out or run / "overview.png"
    if out.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{out}: unknown picture format. End the name in .png, .svg or .pdf.")
    with io.atomic_path(out) as partial:
        figure.savefig(partial)
    print(f"Saved the picture in {out}")


def _busiest(forecaster: Forecaster, channel: str) -> str:
    data = forecaster.dataset
    recent = data.guarded[-_SHOWN_WINDOWS:, :, data.channels.index(channel)]
    return data.ids[np.nansum(np.abs(recent), 0).argmax()]
