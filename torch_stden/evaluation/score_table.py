"""The scores of ``metrics.json`` as text, for the command line and the report."""

import math
from typing import Any

_SCORES = {"mae": "#.4g", "rmse": "#.4g", "mape": ".1%", "wape": ".1%", "bias": "+.1%"}


def score_table(metrics: dict[str, Any], channel: str) -> list[list[str]]:
    """A header, the model's row, and a row per baseline."""
    scores = metrics["channels"][channel]
    ours = scores[metrics["part"]]
    forms = {name: form for name, form in _SCORES.items() if name in ours}
    horizon = len(ours["horizon"]["mae"])
    steps = sorted({1, -(-horizon // 2), horizon})
    names = (name.capitalize() if name == "bias" else name.upper() for name in forms)
    table = [["", *names, *(f"MAE@{step}" for step in steps)]]
    for name, row in {"STDEN": ours, **scores["baselines"]}.items():
        overall = (cell(row.get(score), form) for score, form in forms.items())
        by_step = (cell(row["horizon"]["mae"][step - 1]) for step in steps)
        table.append([name.replace("_", " "), *overall, *by_step])
    return table


def cell(value: float | None, form: str = "#.4g") -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.0f}" if form.endswith("g") and abs(value) >= 999.95 else format(value, form)
