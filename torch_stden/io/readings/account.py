"""How a table was understood, in words for ``stden inspect``."""

from ..messages import listing
from ..options import ReadOptions
from ..time.grid import Grid
from .records import Records


def account(records: Records, grid: Grid, options: ReadOptions) -> dict[str, str]:
    layout, table = records.layout, records.rest[0][0]
    ids = "the file's name" if layout.by_file else listing(layout.ids) or "the headers"
    lines = {
        "Layout": layout.name,
        "Time from": listing(layout.time, 6) or "nowhere",
        "Ids from": repr(options.sensor_id) if options.sensor_id and not layout.ids else ids,
        "Values from": listing(layout.values),
        "Skipped": listing(filter(None, table.header), 12) or "none",
    }
    if options.where:
        lines["Rows kept"] = ", ".join(options.where)
    if options.aggregate:
        lines["Rows merged by"] = ", ".join(options.aggregate)
    if options.absent:
        lines["Absent rows"] = options.absent
    if grid.time is not None:
        meaning = (
            "close their period, and were moved to its start"
            if grid.closes
            else "start their period"
        )
        clock = "the clock as written" if grid.time.tz is None else f"the zone {grid.time.tz}"
        order = options.date_order or records.stamps.settled.get("date_order")
        lines["Stamps"] = f"{meaning}; {clock}" + (f"; dates are {order}" if order else "")
    return lines
