import numpy as np
import pandas as pd
import pytest

from torch_stden.io import read_flows
from torch_stden.io.time import grid
from torch_stden.io.time.zones import on_clock_of
from torch_stden.utils import InputError

ZONE = "Europe/Copenhagen"


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.000",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %H:%M",
        "%d/%m/%y %H:%M",
        "%y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y%m%d%H%M",
        "%Y%m%dT%H%M%SZ",
    ],
)
def test_date_spellings(long, save, check, spelling):
    check(read_flows(save(long.assign(time=long.time.dt.strftime(spelling)))))


@pytest.mark.parametrize(
    ("origin", "unit"), [("1970", "1s"), ("1970", "1ms"), ("1899-12-30", "1D")], ids=str
)
def test_numeric_times(long, save, check, origin, unit):
    numbers = (long.time - pd.Timestamp(origin)) / pd.Timedelta(unit)
    check(read_flows(save(long.assign(time=numbers.round(5)))))
    check(read_flows(long.assign(time=numbers)))


def test_date_and_time_in_two_columns(long, save, check):
    table = long.assign(Date=long.time.dt.date, time=long.time.dt.strftime("%H:%M"))
    table.loc[table.time == "00:00", ["Date", "time"]] = [table.Date[0], "24:00"]
    check(read_flows(save(table)))


def test_time_format(long, check):
    spelling = "%Hh%M le %d-%m-%Y"
    check(read_flows(long.assign(time=long.time.dt.strftime(spelling)), time_format=spelling))


def test_a_column_per_part_of_the_time(long, check):
    parts = {
        part: getattr(long.time.dt, part) for part in ("year", "month", "day", "hour", "minute")
    }
    table = long.drop(columns="time").assign(**parts)
    check(read_flows(table))
    check(read_flows(table, time_col="day,month,year,hour,minute"))
    check(read_flows(table, time_col=list(parts), time_format="%Y %m %d %H %M"))


def test_step_numbers(one_edge, by_id):
    dataset = read_flows(one_edge([7, 8, 10]))
    assert dataset.time is None
    assert by_id(dataset)["A->B"] == [0, 1, None, 2]


@pytest.mark.parametrize(
    "columns",
    [
        {"time": "%d.%m.%y"},
        {"time": "%m/%d/%y"},
        {"time": "%y-%m-%d"},
        {"time": "%d-%b-%y"},
        {"year": "%y", "month": "%m", "day": "%d"},
    ],
    ids=str,
)
def test_years_of_two_digits_cross_the_century(columns):
    days = pd.date_range("1999-12-01", "2000-01-31")
    table = pd.DataFrame({name: days.strftime(spelling) for name, spelling in columns.items()})
    assert read_flows(table.assign(**{"A->B": 7})).time.equals(days)


def test_dates_in_either_order_are_refused(one_edge):
    table = one_edge(["01/02/2024 08:00", "01/02/2024 09:00"])
    with pytest.raises(InputError, match=r"row 1.*'01/02/2024 08:00'.*--date-order dmy or mdy"):
        read_flows(table)
    assert [read_flows(table, date_order=o).time[0].month for o in ("dmy", "mdy")] == [2, 1]


@pytest.mark.parametrize("bad", ["08:00", "May", "2024-02-30 08:00", "2024-05-01 08:00 XYZ"])
def test_incomplete_times_are_refused(one_edge, bad):
    with pytest.raises(InputError, match=r"row 2.*not a date and time"):
        read_flows(one_edge(["2024-05-01 07:00", bad]))


@pytest.mark.parametrize(
    "span", ["{:02}:00-{:02}:00", "{}:00 - {}:00", "{:02}:00/2024-05-01T{}:00"]
)
def test_a_span_gives_its_start(one_edge, span):
    table = one_edge(["2024-05-01 " + span.format(hour, hour + 1) for hour in range(12)])
    for stamp in (None, "end"):
        time = read_flows(table, stamp=stamp).time
        assert time.equals(pd.date_range("2024-05-01", periods=12, freq="h"))


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("time", lambda t: t.strftime("%H%M")),
        ("time", lambda t: t.strftime("%H%M%S")),
        ("time", lambda t: t.strftime("%H.%M")),
        ("time", lambda t: t.strftime("%I:%M %p")),
        ("time", lambda t: (t.hour * 60 + t.minute) / 1440),
        ("time", lambda t: t - t.normalize()),
        ("interval", lambda t: t.hour * 60 + t.minute),
        ("period", lambda t: t.hour * 4 + t.minute // 15),
        ("period", lambda t: t.hour * 4 + t.minute // 15 + 1),
        ("Zeit", lambda t: t.strftime("%H:%M") + "-" + (t + t.freq).strftime("%H:%M")),
        ("End time", lambda t: (t + t.freq).strftime("%H:%M").str.replace("00:00", "24:00")),
        ("time", lambda t: (t + pd.Timedelta("899s")).strftime("%H:%M:%S")),
    ],
)
def test_times_of_day(name, spell):
    times = pd.date_range("2024-05-13", periods=192, freq="15min")
    table = pd.DataFrame({"date": times.date, name: spell(times), "A->B": range(192)})
    dataset = read_flows(table)
    assert dataset.time.equals(times) and dataset.flow.ravel().tolist() == list(range(192))
    assert read_flows(table[96:100], **dataset.options).time.equals(times[96:100])


def test_an_unclear_time_of_day_is_refused(one_edge):
    table = one_edge([0, 300, 600], date="2024-05-13")
    with pytest.raises(InputError, match="--clock"):
        read_flows(table)
    assert read_flows(table, clock="1s").step == pd.Timedelta("5min")


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize("by_hour_number", [False, True])
def test_closing_stamps_across_clock_changes(one_edge, day, by_hour_number):
    starts, hour = pd.date_range(day, periods=12, freq="h", tz=ZONE), pd.Timedelta("1h")
    ends = starts.tz_localize(None) + hour if by_hour_number else (starts + hour).tz_localize(None)
    dataset = read_flows(one_edge(ends), stamp="end", timezone=ZONE)
    assert dataset.time.astype(str).equals(starts.astype(str))
    assert dataset.flow.ravel().tolist() == list(range(12))
    if day == "2024-10-27":
        with pytest.raises(InputError, match="--timezone"):
            read_flows(one_edge(ends), stamp="end", aggregate="sum")


@pytest.mark.parametrize("spelling", ["%d %d", "%Q", "%H:%M %H"])
def test_a_bad_time_format(long, spelling):
    with pytest.raises(InputError, match="--time-format"):
        read_flows(long.astype(str), time_format=spelling)


def test_seconds_of_a_simulation(one_edge):
    dataset = read_flows(
        one_edge(range(36_000, 39_000, 300)), start="2024-05-01 10:00", step="5min"
    )
    assert dataset.time.equals(pd.date_range("2024-05-01 10:00", periods=10, freq="5min"))


def test_weeks(one_edge):
    mondays = pd.date_range("2024-01-01", periods=4, freq="7D")
    assert read_flows(one_edge(mondays)).time.equals(mondays)
    days = one_edge(pd.date_range("2023-12-30", "2024-01-30"), 2)
    dataset = read_flows(days, resample="1W")
    assert dataset.time.equals(mondays) and dataset.flow.ravel().tolist() == [14] * 4


@pytest.mark.parametrize("step", ["1min", "7min", "15min", "1h", "1D"])
def test_gaps(one_edge, step):
    kept = np.r_[0, np.flatnonzero(np.random.default_rng(0).random(200) < 0.4) + 1]
    times = pd.date_range("2024-01-01 00:02", periods=201, freq=step)
    dataset = read_flows(one_edge(times[kept], kept).sample(frac=1, random_state=0))
    assert dataset.time.equals(times[: kept[-1] + 1])
    assert np.flatnonzero(~np.isnan(dataset.flow)).tolist() == kept.tolist()
    assert dataset.flow.ravel()[kept].tolist() == kept.tolist()


@pytest.mark.parametrize(("low", "high"), [(-2, 2), (-60, 60), (0, 100), (0, 280)])
def test_jitter(one_edge, low, high):
    times = pd.date_range("2024", periods=300, freq="5min")
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(low, high + 1, 300), "s")
    dataset = read_flows(one_edge(times + jitter))
    assert dataset.time.equals(times)
    assert dataset.flow.ravel().tolist() == list(range(300))


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize("step", ["15min", "1h"])
def test_clock_changes(one_edge, day, step):
    times = pd.date_range(day, periods=30, freq=step, tz=ZONE)
    naive, with_offsets = one_edge(times.tz_localize(None)), one_edge(times.astype(str))
    for dataset in (
        read_flows(naive, timezone=ZONE),
        read_flows(naive.sort_values("time", kind="stable"), timezone=ZONE),
        read_flows(with_offsets[::-1]),
        read_flows(one_edge(times)),
        read_flows(one_edge(times.tz_convert("UTC").astype(str)), timezone=ZONE),
    ):
        assert dataset.time.astype(str).tolist() == times.astype(str).tolist()
        assert dataset.flow.ravel().tolist() == list(range(30))


def test_repeated_hour_is_never_guessed(one_edge):
    times = pd.date_range("2024-10-27", periods=30, freq="15min", tz=ZONE)
    table = one_edge(times.tz_localize(None))
    with pytest.raises(InputError, match="--timezone"):
        read_flows(table, aggregate="sum")
    with pytest.warns(match="left missing"):
        dataset = read_flows(table.sample(frac=1, random_state=0), timezone=ZONE)
    assert np.flatnonzero(np.isnan(dataset.flow)).tolist() == list(range(8, 16))


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Santiago", "2024-04-06"),
        ("Asia/Beirut", "2024-10-26"),
        ("Africa/Cairo", "2024-10-31"),
    ],
)
def test_an_hour_that_repeats_before_midnight(one_edge, zone, day):
    times = pd.date_range(f"{day} 18:00", periods=40, freq="15min", tz=zone)
    table = one_edge(times.tz_localize(None))
    with pytest.raises(InputError, match="--timezone"):
        read_flows(table, aggregate="sum")
    assert read_flows(table, timezone=zone).flow.ravel().tolist() == list(range(40))


def test_a_feed_is_put_on_the_clock_of_its_run():
    winter = pd.date_range("2024-01-10T00:00+01:00", periods=2)
    for start, hour in [("07-01T08:00+02:00", 8), ("02-01T08:00Z", 9), ("02-01T08:00+02:00", 7)]:
        assert on_clock_of(winter, pd.date_range(f"2024-{start}", periods=2))[0].hour == hour


def test_later_files_keep_the_local_clock(one_edge):
    def read(stamp, **options):
        return read_flows(one_edge([stamp.format(8), stamp.format(9)]), **options)

    summer = read("2024-07-01T0{}:00+02:00").options
    assert read("2024-07-02T0{}:00Z", **summer).time[0].hour == 10
    assert read("2024-12-01T0{}:00+01:00", **summer).time[0].hour == 8


def test_days_follow_the_local_clock(one_edge):
    times = pd.date_range("2024-10-25", periods=5, freq="D", tz=ZONE)
    assert read_flows(one_edge(times.astype(str))).time.equals(times.tz_localize(None))


@pytest.mark.parametrize("stray", ["1970-01-01 00:00", "2024-06-10 00:00", "2099-01-01 00:00"])
def test_a_stray_timestamp_is_skipped(long, save, check, stray):
    long.loc[24] = [pd.Timestamp(stray), "007", "A", "B", 5]
    with pytest.warns(match=f"line 26: the time {stray}"):
        check(read_flows(save(long)))


def test_a_day_of_reset_clocks(one_edge):
    times = [pd.date_range(year, periods=288, freq="5min") for year in ("1970", "2024")]
    with pytest.raises(InputError, match="gap"):
        read_flows(one_edge(times[0].append(times[1])))


def test_size_limit(long, monkeypatch):
    monkeypatch.setattr(grid, "MAX_VALUES", 23)
    with pytest.raises(InputError, match="8 steps of 3 series are past the limit"):
        read_flows(long)


@pytest.mark.parametrize("step", ["1min", "15min"])
def test_wrong_step(one_edge, step):
    table = one_edge(pd.date_range("2024", periods=12, freq=step))
    with pytest.raises(InputError, match=f"step of {step}, not 5min"):
        read_flows(table, step="5min", aggregate="sum")


def test_mixed_steps(one_edge):
    coarse = pd.date_range("2024-01-01", periods=96, freq="15min")
    fine = pd.date_range("2024-01-02", periods=288, freq="5min")
    with pytest.raises(InputError, match="mixes two steps"):
        read_flows(one_edge(coarse.append(fine)))
    totals = one_edge(coarse.append(fine), [30] * 96 + [10] * 288)
    with pytest.raises(InputError, match="read higher"):
        read_flows(totals, step="5min")
    table = pd.concat([one_edge(fine), one_edge(fine[::3], target="C")])
    with pytest.raises(InputError, match="'A->C' report at a longer step"):
        read_flows(table, resample="15min")
