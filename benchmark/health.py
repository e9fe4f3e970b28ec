"""How many injected counter faults `check` finds, and how many it reports in untouched data.

    python benchmark/health.py                       # Taiwan's last 10 days, as the docs report
    python benchmark/health.py --days 11 21 --seed 1   # the days on which thresholds were chosen

The days before the checked ones stand for a run's data. Each fault goes into every series in turn,
the quietest included, at a random time. It is found if a row of its kind overlaps it.
High is twice the traffic, and low a third, for three daytime hours.
"""

import argparse
import time

import numpy as np
from real_data import NAMES, load

from torch_stden.evaluation.health import FAULTS, KINDS, find_episodes

HOURS = {"zero": 3, "stuck": 6, "wild": 0, "silent": 12, "high": 3, "low": 3}


def inject(feed, kind, rng):
    """The flows with one fault in each series, and each fault's first and last step."""
    hour = 3600 // feed.calendar.step_seconds
    length, flow = max(HOURS[kind] * hour, 1), feed.flow.copy()
    starts = np.arange(len(flow) - length)
    if kind in ("zero", "high", "low"):
        starts = starts[np.isin(feed.time.hour[starts], range(7, 16))]
    first = rng.choice(starts, flow.shape[1])
    for column, start in enumerate(first):
        part, wild = flow[start : start + length, column], 10 * np.nanmax(flow[:, column]) + 10
        values = {"zero": 0, "stuck": part[0], "wild": wild, "high": 2 * part, "low": part // 3}
        part[:] = values.get(kind, np.nan)
    return feed.replace(flow=flow), first, first + length - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", choices=NAMES, default="taiwan")
    parser.add_argument("--days", type=int, nargs=2, default=[21, 31], help="from and up to")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    whole, rng = load(args.data), np.random.default_rng(args.seed)
    first, last = (day * 86_400 // whole.calendar.step_seconds for day in args.days)
    known = whole.replace(flow=whole.flow[:first], time=whole.time[:first])
    learnt = {"profile": known.profile, "guard": known.guard}
    feed = whole.replace(flow=whole.flow[first:last], time=whole.time[first:last], **learnt)

    for kind in HOURS:
        faulty, start, end = inject(feed, kind, rng)
        rows = find_episodes(faulty, known, clock=np.asarray)
        rows = rows[rows.kind.isin(["stuck", "zero"] if kind == "stuck" else [kind])]  # stuck at 0
        column = rows.iloc[:, 0].map({name: i for i, name in enumerate(feed.ids)}).to_numpy(int)
        found = np.unique(column[(rows.start <= end[column]) & (rows.end >= start[column])])
        print(f"{kind:<8}{len(found)} of {len(start)} found: {len(found) / len(start):.1%}")

    so_far = whole.replace(flow=whole.flow[:last], time=whole.time[:last], **learnt)
    for name, data in {"the checked days": feed, "all days up to their end": so_far}.items():
        started = time.perf_counter()
        counts = find_episodes(data, known).kind.value_counts().reindex(KINDS, fill_value=0)
        seconds = time.perf_counter() - started
        rates = 100 * counts / (data.flow[0].size * len(data.flow) * data.step.seconds / 86_400)
        print(f"Untouched, {name} ({seconds:.1f} s), per 100 series-days:")
        print(f"  {rates[list(FAULTS)].sum():.2f} faults;", rates.round(2).to_dict())


if __name__ == "__main__":
    main()
