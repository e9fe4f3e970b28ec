from typing import Any

import numpy as np

from ..data import FlowDataset
from ..evaluation.health import FAULTS, describe, find_episodes
from ..evaluation.summary import summarize
from ..io.flows import read_and_explain
from ..io.messages import listing
from ..io.time.steps import spell_step
from .inputs import reading_settings


def main(flows: list[str], **settings: Any) -> None:
    dataset, account = read_and_explain(flows, **reading_settings(settings))
    faults = describe(find_episodes(dataset), FAULTS)
    health = {kind.capitalize(): text for kind, text in faults.items()} or {
        "Counter faults": "none"
    }
    for label, text in (account | _facts(dataset) | health).items():
        print(f"{label:<16}{text}")
    for i, line in enumerate(_first_readings(dataset)):
        print(f"{'' if i else 'First readings':<16}{line}")


def _first_readings(dataset: FlowDataset) -> list[str]:
    """Three readings each of the first series, to hold against the file."""
    lines = []
    for column, name in enumerate(dataset.ids[:3]):
        flow = dataset.flow[:, column]
        steps = np.flatnonzero(~np.isnan(flow).all(1))
        if len(steps):
            start = f"step {steps[0]}" if dataset.time is None else dataset.time[steps[0]]
            values = ("/".join(f"{value:g}" for value in row) for row in flow[steps[0] :][:3])
            lines.append(f"{name!r} from {start}: {', '.join(values)}")
    return lines


def _facts(dataset: FlowDataset) -> dict[str, str]:
    facts = summarize(dataset)
    size = "{nodes:,} nodes, {edges:,} edges ({observed:,} measured)".format(**facts)
    if dataset.network.sensors:
        links = facts["edges"] - facts["nodes"] // 2  # a sensor is an edge with two nodes
        size = f"{facts['observed']:,} measured sensors, {links:,} links"
    lines = {"Size": f"{facts['steps']:,} steps; {size}", "Step": "unknown: no timestamps"}
    if dataset.time is not None:
        lines["Step"] = spell_step(int(facts["step"].total_seconds()))
        lines["Span"] = "{} to {}".format(*facts["span"])
    lines["Channels"] = "; ".join(
        "{}: {min:g} to {max:g}, {missing:.1%} missing".format(name, **values)
        for name, values in facts["channels"].items()
    )
    lines["Gaps"] = "none"
    if facts["gaps"]:
        start, length = max(facts["gaps"], key=lambda gap: gap[1])
        when = f"step {start}" if dataset.time is None else dataset.time[start]
        lines["Gaps"] = (
            f"{len(facts['gaps']):,} without any reading; longest: {length:,} steps from {when}"
        )
    for label, ids in (("Dead sensors", facts["dead"]), ("Constant", facts["constant"])):
        lines[label] = f"{len(ids):,}: {listing(ids, 10)}" if ids else "none"
    lines["Components"] = str(facts["components"])
    lines["Windows"] = ", ".join(f"{count:,} {part}" for part, count in facts["windows"].items())
    share = facts["gradient_share"]
    lines["Gradient share"] = "unknown" if share is None else f"{share:.1%}"
    if dataset.network.sensors:
        lines["Gradient share"] += " (each sensor has nodes of its own)"
    return lines
