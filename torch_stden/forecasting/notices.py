"""Tells the user what is amiss in the data that a fit or a forecast rests on."""

import numpy as np
import pandas as pd

from ..data import FlowDataset
from ..errors import InputError, option
from ..evaluation.health import current_faults
from ..evaluation.predictor import without_history
from ..io.messages import listing, notice
from ..series.storage import take_rows
from .training_data import Clock, TrainingData

_MUCH_MISSING = 0.25


def name_wild_readings(data: FlowDataset, steps: range, clock: Clock) -> None:
    wild = data.wild
    inside = np.flatnonzero((wild.step >= steps.start) & (wild.step < steps.stop))
    if len(inside):
        step, column, channel = (part[inside[wild.step[inside].argmax()]] for part in wild)
        ids = [data.ids[i] for i in np.unique(wild.column[inside])]
        notice(
            f"Wild readings count as missing: {len(inside):,} on {listing(ids)}. The latest is "
            f"{data.flow[step, column, channel]:g}, on {data.ids[column]!r} at "
            f"{clock(np.array([step]))[0]}."
        )


def name_unread_series(data: FlowDataset) -> None:
    """Names the series that have no reading in the training part."""
    if (scale := data.profile.scale) is not None and scale.isnan().all(1).any():
        ids = listing([data.ids[i] for i in np.flatnonzero(scale.isnan().all(1))])
        notice(f"No reading in the training part: {ids}. Until there are some, intervals are wide.")


def check_origin(run: TrainingData, data: FlowDataset, window: int, clock: Clock) -> None:
    """Says what weakens the forecast from ``window``; fails if the covariates end too soon."""
    step, batch = window + data.history - 1, data.batch([window])
    if (
        data.covariates is not None
        and batch.covariate[0, -1, : data.covariates.shape[1]].isnan().all()
    ):
        raise InputError(
            f"The covariates ({listing(data.covariates.columns)}) do not reach the end of the "
            f"forecast, {data.times([step + data.horizon])[0]}. Give a longer table with "
            f"{option('covariates')}."
        )
    missing = batch.edge_flow[0].isnan().float()
    recent, latest = missing.mean().item(), missing[:, -1].mean().item()
    if max(recent, latest) >= _MUCH_MISSING:
        notice(
            f"Much of the latest data is missing: {recent:.0%} of the last {data.history} steps "
            f"and {latest:.0%} of the last one. The forecast leans on the usual flows."
        )
    name_wild_readings(data, range(window - data.lookback, step + 1), clock)
    read = ~np.isnan(take_rows(data.guarded, window + np.arange(data.history)))
    if len(faulty := np.flatnonzero(read.sum((0, 2)) > (1 - missing).sum((1, 2)).numpy())):
        notice(
            "Recent readings that look like a fault of the counter count as missing: "
            f"{listing([data.ids[i] for i in faulty])}."
        )
    if len(new := np.flatnonzero(without_history(batch)[0].flatten(1).any(1))):
        notice(
            f"No history of their own: {listing([data.ids[i] for i in new])}. Their intervals span "
            "those of all other series."
        )
    if line := current_faults(data, step, run.dataset):
        notice(line)


def warn_if_short(run: TrainingData, feed: FlowDataset, window: int) -> None:
    """Says when a model that has learnt to read the week before is given less."""
    week, steps = pd.Timedelta(days=7), window + feed.history
    trained_on = run.dropped + run.val.start
    if feed.step is not None and steps * feed.step < week < trained_on * feed.step:
        notice(
            f"The flows reach back only {steps} steps. The model also reads earlier days, so give "
            "it eight days at least, and four weeks for its best forecast."
        )
