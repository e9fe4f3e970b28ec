"""Chronos-2 and LightGBM beside the default model, on our test windows.

    pip install -r benchmark/requirements-peers.txt
    STDEN_DATA=folder python benchmark/peers.py RESULTS chronos --names taiwan-day

RESULTS is the folder that accuracy.py has filled. All are scored on the same fixed sample of
forecasts, each being one series in one window; ours is the mean error of the runs in RESULTS.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from real_data import ALL, DAY_AHEAD, load

from torch_stden import Forecaster

CONTEXT = pd.Timedelta(weeks=8)
MOST_CONTEXT = 4096  # steps; two weeks of five-minute data
TRAINING_ROWS = 1_500_000
LOSSES = {
    "huber": {"objective": "huber", "alpha": 0.3, "learning_rate": 0.3},  # the faster to train
    "l1": {"objective": "l1", "learning_rate": 0.1},
}


def draw(dataset, part, count, seed=0):
    """The last known steps and the columns of a sample of forecasts."""
    rng = np.random.default_rng(seed)
    last = rng.choice(dataset.windows(part), count) + dataset.history - 1
    return last, rng.integers(len(dataset.ids), size=count)


def at(table, steps, columns):
    return np.where(steps >= 0, table[steps.clip(0, len(table) - 1), columns], np.nan)


def targets(dataset, last, columns):
    return at(
        dataset.flow[..., 0], last[:, None] + 1 + np.arange(dataset.horizon), columns[:, None]
    )


def ours(predictor, fitted, last, columns):
    windows, row = np.unique(last - fitted.history + 1, return_inverse=True)
    medians = [predictor.outlook(batch).median for batch in predictor.batches(fitted, windows)]
    return torch.cat(medians).numpy()[row, columns, :, 0]


class Chronos:
    """Untrained on the data; it reads each series alone."""

    def __init__(self, dataset):
        from chronos import Chronos2Pipeline

        self.dataset, self.pipeline = dataset, Chronos2Pipeline.from_pretrained("amazon/chronos-2")

    def __call__(self, last, columns):
        data = self.dataset
        length = min(CONTEXT // data.step, MOST_CONTEXT, last.max() + 1)
        past = at(data.flow[..., 0], last[:, None] + np.arange(1 - length, 1), columns[:, None])
        inputs = torch.tensor(past, dtype=torch.float32).unsqueeze(1)
        quantiles, _ = self.pipeline.predict_quantiles(inputs, data.horizon, [0.5], batch_size=32)
        return torch.cat(quantiles)[..., 0].numpy().clip(0)


class LightGBM:
    """One model for all series and steps ahead; validation chooses its loss and when to stop.

    It reads the history, its deviations from the training profile, the same time on earlier days
    and weeks, the neighbours' deviations, the calendar and the id. Each series is in its own scale,
    and predicts its deviation from the mean of the profile and the same weekday.
    """

    def __init__(self, dataset, losses=LOSSES):
        import lightgbm

        self.dataset, self.flow = dataset, dataset.flow[..., 0]
        self.day = pd.Timedelta(days=1) // dataset.step
        self.usual, self.calm = self._profile_without_own_day(), self._smoothed(self.flow)
        self.scale = (
            np.nanmean(abs(self.flow - self.usual[: len(self.flow)])[: dataset.train_steps], 0)
            + 0.1
        )
        deviation = (self.flow - self.usual[: len(self.flow)]) / self.scale
        self.tables = [
            pd.DataFrame(deviation).rolling(n, 1).mean().to_numpy() for n in (3, 12, self.day)
        ]
        self.tables += [
            self._around(table, side) for table in (deviation, self.tables[1]) for side in range(3)
        ]
        sets = []
        for part, count in (("train", TRAINING_ROWS), ("val", TRAINING_ROWS // 8)):
            last, columns = draw(dataset, part, count, seed=1)
            lead = np.random.default_rng(2).integers(dataset.horizon, size=count) + 1
            features, base = self._features(last, columns, lead)
            label = (self.flow[last + lead, columns] - base) / self.scale[columns]
            known = ~np.isnan(label)
            weight = self.scale[columns][known]
            sets.append(
                lightgbm.Dataset(
                    features[known], label[known], weight=weight, reference=next(iter(sets), None)
                )
            )
        settings = {"metric": "l1", "num_leaves": 127, "min_data_in_leaf": 200}
        settings |= {"feature_fraction": 0.6, "verbose": -1, "num_threads": torch.get_num_threads()}
        models = [
            lightgbm.train(
                settings | LOSSES[loss],
                sets[0],
                600,
                sets[1:],
                callbacks=[lightgbm.early_stopping(30, verbose=False)],
            )
            for loss in losses
        ]
        self.model = min(models, key=lambda model: model.best_score["valid_0"]["l1"])

    def __call__(self, last, columns):
        horizon = self.dataset.horizon
        lead = np.tile(np.arange(1, horizon + 1), len(last))
        features, base = self._features(last.repeat(horizon), columns.repeat(horizon), lead)
        forecast = base + self.model.predict(features) * self.scale[columns.repeat(horizon)]
        return forecast.reshape(-1, horizon).clip(0)

    def _profile_without_own_day(self):
        """Training steps get a profile from other days, or the trees would trust it too much."""
        data = self.dataset
        steps = np.arange(len(self.flow) + data.horizon)
        usual, fold = data.seasonal(steps)[..., 0].numpy(), steps // self.day % 4
        for left_out in range(4):
            flow = np.where((fold[: len(self.flow)] == left_out)[:, None], np.nan, self.flow)
            own = steps[(fold == left_out) & (steps < data.train_steps)]
            usual[own] = data.replace(flow=flow).seasonal(own)[..., 0].numpy()
        return self._smoothed(usual)

    def _smoothed(self, table):
        width = 2 * (pd.Timedelta(minutes=10) // self.dataset.step) + 1
        return pd.DataFrame(table).rolling(width, 1, center=True).mean().to_numpy(np.float32)

    def _around(self, table, side):
        """The mean over the series upstream, downstream or opposite, across uncounted links too."""
        network = self.dataset.network
        source, target = network.edge_index.numpy()
        feeds = (target[:, None] == source).astype(np.float32)
        feeds = feeds @ feeds if network.sensors else feeds
        opposite = feeds * feeds.T
        linked = (feeds - opposite, feeds.T - opposite, opposite)[side]
        linked = linked[self.dataset.observed][:, self.dataset.observed]
        return np.nan_to_num(table) @ linked / linked.sum(0).clip(1)

    def _features(self, last, columns, lead):
        step, day, scale = last + lead, self.day, self.scale[columns]
        days, weeks = (-(-lead // period) * period for period in (day, 7 * day))
        before = [at(self.calm, step - days - k * day, columns) for k in range(7)]
        weekday = [at(self.calm, step - weeks - k * 7 * day, columns) for k in range(4)]
        usual = self.usual[step, columns]
        base = np.nanmean([usual, np.nanmean(weekday, 0)], 0)
        levels = [
            *before[:3],
            *weekday[:2],
            usual,
            np.nanmedian(before, 0),
            np.nanmean(before[:3], 0),
        ]
        levels += [self.flow[last, columns], np.zeros_like(base)]
        earlier = [last - k for k in range(self.dataset.history)] + [step - days]
        clock = self.dataset.times(step)
        features = [
            *((level - base) / scale for level in levels),
            *((at(self.flow, s, columns) - at(self.usual, s, columns)) / scale for s in earlier),
            *(table[last, columns] for table in self.tables),
            *(lead, scale, columns, clock.hour * 60 + clock.minute, clock.day_of_week),
        ]
        return np.stack([np.asarray(column, np.float32) for column in features], 1), base


def compare(results, peer, name, count):
    dataset = load(name)
    last, columns = draw(dataset, "test", count)
    actual, started = targets(dataset, last, columns), time.perf_counter()
    rival = {"chronos": Chronos, "lightgbm": LightGBM}[peer](dataset)
    errors = {peer: abs(rival(last, columns) - actual)}
    print(f"{name}: {count} forecasts; {peer} took {time.perf_counter() - started:.0f} s")
    runs = [Forecaster.load(run) for run in results.glob(f"default-{name}-[0-9]*/")]
    fitted = dataset.fitted()
    errors["ours"] = np.mean(
        [abs(ours(run.predictor, fitted, last, columns) - actual) for run in runs], 0
    )
    for key, error in errors.items():
        steps = " ".join(f"{mae:.4g}" for mae in np.nanmean(error, 0))
        print(f"  {key:<9} MAE {np.nanmean(error):.4g}; by step {steps}")
    gain = np.nansum(errors[peer] - errors["ours"], 1) * count / np.nansum(errors[peer])
    wins = (np.nanmean(errors["ours"], 0) < np.nanmean(errors[peer], 0)).sum()
    print(
        f"  {len(runs)} runs: {gain.mean():.1%} lower, standard error "
        f"{gain.std() / count**0.5:.1%}; lower at {wins} of {dataset.horizon} steps",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("peer", choices=["chronos", "lightgbm"])
    parser.add_argument("--names", nargs="+", default=DAY_AHEAD, choices=ALL)
    parser.add_argument("--sample", type=int, default=1000)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.names:
        compare(args.results, args.peer, name, args.sample)
