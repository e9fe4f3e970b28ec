from typing import Any

from ..io.messages import listing
from ..io.time.grid import spell_step
from ..training import summarize
from .inputs import read_dataset


def main(flows: list[str], **settings: Any) -> None:
    dataset = read_dataset(flows, **settings)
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
    for label, text in lines.items():
        print(f"{label:<16}{text}")
