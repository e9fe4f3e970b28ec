import numpy as np
import pandas as pd
import pytest

from torch_stden.errors import options_as_flags

EDGES = [("007", "A", "B"), ("1.10", "B", "C"), ("NA", "C", "A")]


@pytest.fixture(autouse=True)
def flags():
    """Messages spell options as the command line does."""
    with options_as_flags():
        yield


@pytest.fixture
def long():
    """Three edges over eight steps across midnight. Edge e at step s carries 1000 e + s + 0.5."""
    times = pd.date_range("2024-05-13 23:40", periods=8, freq="5min")
    rows = [
        (time, *edge, 1000 * e + s + 0.5)
        for s, time in enumerate(times)
        for e, edge in enumerate(EDGES)
    ]
    return pd.DataFrame(rows, columns=["time", "edge", "source", "target", "flow"])


@pytest.fixture
def links():
    return pd.DataFrame(EDGES, columns=["edge", "source", "target"])


@pytest.fixture
def by_id():
    """A data set's first channel as a dict of lists, with None for missing."""

    def convert(dataset, channel=0):
        columns = dataset.flow[..., channel].T.tolist()
        cleaned = [[None if np.isnan(value) else value for value in column] for column in columns]
        return dict(zip(dataset.ids, cleaned, strict=True))

    return convert


@pytest.fixture
def check(by_id):
    """Assert that a data set holds exactly the ``long`` table."""

    def compare(dataset):
        network = dataset.network
        ends = [network.source_id[edge] + network.target_id[edge] for edge in dataset.observed]
        assert dict(zip(ends, by_id(dataset).values(), strict=True)) == {
            source + target: [1000 * e + s + 0.5 for s in range(8)]
            for e, (_, source, target) in enumerate(EDGES)
        }
        assert dataset.time[0].tz_localize(None) == pd.Timestamp("2024-05-13 23:40")
        assert dataset.step == pd.Timedelta("5min")

    return compare


@pytest.fixture
def save(tmp_path):
    def write(content, name="flows.csv", encoding="utf-8"):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def one_edge():
    def table(times, values=None, **columns):
        flow = range(len(times)) if values is None else values
        return pd.DataFrame({"time": times, "source": "A", "target": "B", "flow": flow, **columns})

    return table
