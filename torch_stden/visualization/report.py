"""A run's forecast, scores and counters as one HTML file that needs no network."""

import base64
import os
import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data import FlowDataset
from ..errors import InputError
from ..evaluation.agreement import HOUR, agreement, hourly_volumes
from ..evaluation.health import FAULTS, KINDS
from ..evaluation.score_table import cell, score_table
from ..forecasting import Forecaster
from ..io import atomic_path
from .agreement import plot_agreement, plot_coverage_by_hour, plot_error_by_hour
from .forecast import interval, plot_forecast
from .report_map import report_map
from .sampling import Sampler, chosen_channel
from .scores import plot_horizon_error
from .snapshot import Snapshot, spell_time

_WORST, _MOST_EPISODES = 10, 200


def write_report(
    forecaster: Forecaster,
    path: str | os.PathLike,
    dataset: FlowDataset | None = None,
    *,
    part: str | None = None,
    channel: str | None = None,
    title: str = "Forecast report",
) -> None:
    """Write the map of the newest forecast, the scores and the counters' health to ``path``.

    Args:
        forecaster: A trained or loaded run.
        path: The HTML file.
        dataset: The flows; by default the run's own.
        part: The period to score, as for `Forecaster.evaluate`.
        channel: The target; by default the first.
        title: The page's heading.
    """
    data = forecaster.dataset
    channel = chosen_channel(data, channel)
    sampler = Sampler(forecaster, channel, dataset, part)
    episodes = forecaster.check(dataset)
    with warnings.catch_warnings(action="ignore"):  # said once above, or shown by the report
        metrics, sample, latest = sampler.metrics(), sampler.spread(), sampler.latest()
        windows = sampler.windows
        try:
            forecast = forecaster.predict(dataset)
        except InputError:  # the covariates end with the data
            forecast = forecaster.predict(dataset, at=latest["issued_at"].max())
    if sample.empty:
        raise InputError(f"The scored period has no reading of {channel!r}. Give other flows.")
    key = "sensor" if data.network.sensors else "edge"
    scores = metrics | metrics["channels"][channel]
    page = _template().render(
        title=title,
        channel=channel,
        key=key,
        metrics=scores,
        period=[spell_time(time) for time in sample["time"].agg(["min", "max"])],
        windows=windows,
        sampled=sample["issued_at"].nunique(),
        map=report_map(data.network, Snapshot.of(forecast, data.network, channel)),
        scores=score_table(metrics, channel),
        horizon=_picture(lambda ax: plot_horizon_error(scores, ax)),
        curve=_picture(lambda ax: plot_forecast(latest, ax), width=10.4),
        **_agreement(sample, key, channel, data.step),
        **_health(episodes, key, data.step),
    )
    with atomic_path(path) as partial:
        partial.write_text(page, "utf-8")


def _agreement(
    sample: pd.DataFrame, key: str, channel: str, step: pd.Timedelta | None
) -> dict[str, Any]:
    """On hourly volumes where there are any; GEH means nothing for a flow that has a sign."""
    volumes = sample.iloc[:0] if step is None else hourly_volumes(sample, key, step)
    with_geh = len(volumes) > 0 and (volumes["actual"] < 0).mean() < 0.01
    table, unit = (volumes, f"{channel} per hour") if with_geh else (sample, channel)
    links = agreement(table, table[key], with_geh)
    by_hour = []
    if step is not None and step < 24 * HOUR:
        by_hour.append(_picture(lambda ax: plot_error_by_hour(sample, ax, channel)))
        if bounds := interval(sample):
            by_hour.append(_picture(lambda ax: plot_coverage_by_hour(sample, ax, bounds)))
    return {
        "with_geh": with_geh,
        "overall": agreement(table, np.zeros(len(table)), with_geh).iloc[0],
        "worst": links.nlargest(_WORST, "geh" if with_geh else "mae"),
        "cloud": _picture(lambda ax: plot_agreement(table, ax, unit, with_geh)),
        "by_hour": by_hour,
    }


def _health(episodes: pd.DataFrame, key: str, step: pd.Timedelta | None) -> dict[str, Any]:
    length = episodes["end"] - episodes["start"]
    is_timed = step is not None and length.dtype.kind == "m"
    episodes = episodes.assign(length=(length + step) / HOUR if is_timed else length + 1)
    faults = episodes[episodes["kind"].isin(FAULTS)]
    sums = {"episodes": ("length", "size"), "length": ("length", "sum")}
    kinds = episodes.groupby("kind").agg(counters=(key, "nunique"), **sums)
    counters = faults.groupby(key).agg(kinds=("kind", lambda k: ", ".join(k.unique())), **sums)
    return {
        "length_unit": "Hours" if is_timed else "Steps",
        "kinds": kinds.reindex(KINDS, fill_value=0),
        "faulty": counters.nlargest(_WORST, "length"),
        "episodes": episodes.sort_values("end", ascending=False).head(_MOST_EPISODES),
    }


def _picture(draw: Callable[[Axes], object], width: float = 5.1) -> str:
    """An SVG as a data URL. Its text stays text, so the browser finds a font for any id."""
    figure, file = Figure((width, 3.7), dpi=150, layout="constrained"), BytesIO()
    draw(figure.subplots())
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _template() -> Any:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell, "time": spell_time}
    return environment.get_template("report.html")
