import warnings
from pathlib import Path

from .. import io
from ..errors import InputError
from ..forecasting import Forecaster
from ..io.messages import naming
from ..nn import STDEN
from ..visualization import overview
from ..visualization.network import FEW_NODES
from ..visualization.sampling import Sampler, chosen_channel
from ..visualization.snapshot import Snapshot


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
            table = Sampler(forecaster, channel).latest(edge)
            peak = table["forecast"].where(table["step"] == step).abs().fillna(0).idxmax()
            at = table["issued_at"].loc[peak]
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
