"""Trains the STID of the `basicts` package on our splits, as the forecaster to beat.

    pip install --no-deps -r benchmark/requirements-stid.txt
    STDEN_DATA=... python benchmark/stid.py pems08 --seed 0 --out stid-pems08-0.json

The settings are those that BasicTS publishes for PEMS08 (baselines/STID/PEMS08.py), with the
dropout of the original STID, which the packaged class has no setting for. Two choices favour
STID: missing inputs are filled in, and training may go on past the published 100 epochs. It
stops after the last cut of the learning rate, once the validation MAE no longer improves.
"""

import argparse
import copy
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from basicts.models.STID import STID, STIDConfig
from real_data import NAMES, load

BATCH_SIZE = 64
MILESTONES = [1, 50, 80]


class Windows:
    """A data set's series, held on the device, cut into STID's inputs and targets."""

    def __init__(self, dataset, device):
        flow = dataset.flow[:, :, 0]
        train = flow[: dataset.train_steps]
        self.mean, self.std = float(np.nanmean(train)), float(np.nanstd(train))
        # STID takes no mask, so a gap gets the last value, or else its sensor's mean.
        filled = pd.DataFrame(flow).ffill(limit=dataset.history).fillna(pd.DataFrame(train).mean())
        scaled = (filled.fillna(self.mean).to_numpy(np.float32) - self.mean) / self.std
        self.inputs = torch.tensor(scaled, device=device)
        self.targets = torch.tensor(flow, device=device)

        self.steps_per_day = pd.Timedelta("1D") // dataset.step
        slot = (dataset.time - dataset.time.normalize()) // dataset.step
        # STID multiplies these shares back and truncates; mid-slot values survive rounding.
        shares = [(slot + 0.5) / self.steps_per_day, (dataset.time.day_of_week + 0.5) / 7]
        self.calendar = torch.tensor(np.stack(shares, axis=1))  # STID reads it on the CPU
        self.past = torch.arange(dataset.history)
        self.future = dataset.history + torch.arange(dataset.horizon)

    def error(self, model, windows):
        """The sum of absolute errors in real units, and the number of observed targets."""
        past, future = windows[:, None] + self.past, windows[:, None] + self.future
        forecast = model(self.inputs[past], self.calendar[past]) * self.std + self.mean
        target = self.targets[future]
        observed = ~target.isnan()
        return ((forecast - target.nan_to_num()).abs() * observed).sum(), observed.sum()

    @torch.no_grad()
    def mae(self, model, windows):
        model.eval()
        errors = [self.error(model, batch) for batch in torch.tensor(windows).split(BATCH_SIZE)]
        totals, counts = map(torch.stack, zip(*errors, strict=True))
        return float(totals.double().sum() / counts.sum())


def build_model(dataset, steps_per_day, dropout):
    config = STIDConfig(
        input_len=dataset.history,
        output_len=dataset.horizon,
        num_features=len(dataset.ids),
        num_layers=3,
        if_time_in_day=True,
        if_day_in_week=True,
        num_time_in_day=steps_per_day,
    )
    model = STID(config)
    for layer in model.encoder:
        layer.dropout.p = dropout
    return model


def train(dataset, device="cpu", seed=0, epochs=200, patience=20, dropout=0.15):
    """Fit STID. `seconds` are wall time since the start of training, validation included."""
    torch.manual_seed(seed)
    data = Windows(dataset, device)
    model = build_model(dataset, data.steps_per_day, dropout).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002, weight_decay=1e-4)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, MILESTONES, gamma=0.5)
    windows = torch.tensor(dataset.windows("train"))

    history, start = [], time.perf_counter()
    for epoch in range(1, epochs + 1):
        model.train()
        for batch in windows[torch.randperm(len(windows))].split(BATCH_SIZE):
            total, count = data.error(model, batch)
            optimizer.zero_grad()
            (total / count.clamp(min=1)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
            optimizer.step()
        scheduler.step()
        val_mae = data.mae(model, dataset.windows("val"))
        history.append({"epoch": epoch, "val_mae": val_mae, "seconds": time.perf_counter() - start})
        print("epoch {epoch}: val MAE {val_mae:.4f}, {seconds:.1f} s".format(**history[-1]))

        best = min(history, key=lambda row: row["val_mae"])
        if best["epoch"] == epoch:
            weights = copy.deepcopy(model.state_dict())
        if epoch - max(best["epoch"], MILESTONES[-1]) >= patience:
            break

    model.load_state_dict(weights)
    return {"test_mae": data.mae(model, dataset.windows("test")), "best": best, "history": history}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=200, help="the most to run")
    parser.add_argument("--patience", type=int, default=20)
    parser.add_argument("--dropout", type=float, default=0.15)
    parser.add_argument("--out", type=Path, required=True, help="JSON file for the results")
    settings = vars(parser.parse_args())
    name, out = settings.pop("name"), settings.pop("out")
    out.parent.mkdir(parents=True, exist_ok=True)

    result = train(load(name), **settings)
    record = {"name": name, "threads": torch.get_num_threads(), **settings, **result}
    out.write_text(json.dumps(record, indent=1))
    print(f"STID on {name}: test MAE {result['test_mae']:.4f} (epoch {result['best']['epoch']})")


if __name__ == "__main__":
    main()
