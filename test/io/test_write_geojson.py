import json

import numpy as np
import pandas as pd
import pytest

from torch_stden.data import Network
from torch_stden.errors import InputError
from torch_stden.io import read_forecast, write_table
from torch_stden.io.write import check_output

ENDS, IDS = [[0, 1], [1, 0]], ["007", 'Łódź "<b>']
DEGREES = [[10.1, 56.1], [10.2, 56.2]]
BEND = [[10.1, 56.1], [10.1, 56.2], [10.2, 56.2]]
TIMES = pd.date_range("2024-05-01 08:00", periods=3, freq="h", tz="Europe/Copenhagen")
TABLE = pd.DataFrame(
    {
        "time": TIMES[[1, 2, 1, 2]],
        "issued_at": TIMES[0],
        "step": [1, 2, 1, 2],
        "edge": np.repeat(IDS, 2),
        "channel": "flow",
        "forecast": np.float32([0.1, 219, np.nan, np.nan]),
        "q02.5": np.float32([0, 200, np.nan, np.nan]),
        "counted": [True, True, False, False],
    }
)


@pytest.fixture
def features(tmp_path):
    def write(network, table=TABLE):
        write_table(table, tmp_path / "a.geojson", network)
        text = (tmp_path / "a.geojson").read_bytes()
        return json.loads(text, parse_constant=pytest.fail)["features"]

    return write


def test_a_line_per_link_with_its_shape_and_every_step(features):
    shape = np.array(BEND), [0, 3, 3]
    first, second = features(Network(ENDS, edge_id=IDS, pos=DEGREES, edge_shape=shape))
    assert first["geometry"] == {"type": "LineString", "coordinates": BEND}
    assert second["geometry"]["coordinates"] == DEGREES[::-1]
    assert first["properties"] == {
        **{"issued_at": "2024-05-01T08:00:00+02:00", "edge": "007", "channel": "flow"},
        **{"time": "2024-05-01T09:00:00+02:00", "forecast": 0.1, "q02.5": 0, "counted": True},
        **{"time_2": "2024-05-01T10:00:00+02:00", "forecast_2": 219, "q02.5_2": 200},
    }
    assert (second["properties"]["counted"], second["properties"]["forecast"]) == (False, None)


def test_gdal_reads_it(features, tmp_path):
    raw = pytest.importorskip("pyogrio.raw")
    features(Network(ENDS, edge_id=IDS, pos=DEGREES))
    layer, _, _, values = raw.read(tmp_path / "a.geojson")
    fields = dict(zip(layer["fields"], values, strict=True))
    assert (layer["geometry_type"], layer["crs"]) == ("LineString", "EPSG:4326")
    assert fields["edge"].tolist() == IDS and fields["forecast_2"][0] == 219


def test_a_named_system_is_converted(features):
    pytest.importorskip("pyproj")
    # Web Mercator: x = R * longitude and y = R * log(tan(45 degrees + latitude / 2))
    x, y = np.radians(DEGREES).T
    metres = 6_378_137 * np.c_[x, np.log(np.tan(np.pi / 4 + y / 2))]
    first, _ = features(Network(ENDS, edge_id=IDS, pos=metres, crs="EPSG:3857"))
    assert first["geometry"]["coordinates"] == DEGREES
    for crs, message in {"EPSG:4326": "do not fit", "nonsense": "unknown"}.items():
        with pytest.raises(InputError, match=message):
            features(Network(ENDS, edge_id=IDS, pos=metres, crs=crs))


@pytest.mark.parametrize(
    ("pos", "message"),
    [
        (None, "has none"),
        ([[575_000, 6_224_000], [576_000, 6_225_000]], "longitude and latitude"),
        ([[0, 0], [3, 4]], "longitude and latitude"),
        ([[-37.8, 144.9], [-37.9, 145.0]], "longitude and latitude"),
    ],
)
def test_other_coordinates_are_refused(features, tmp_path, pos, message):
    with pytest.raises(InputError, match=message):
        features(Network(ENDS, edge_id=IDS, pos=pos))
    assert not list(tmp_path.iterdir())


def test_sensors_are_points_and_those_without_a_place_are_named(features):
    network = Network(ENDS, IDS, pos=[DEGREES[0], [np.nan, np.nan]]).sensors_to_edges()
    with pytest.warns(UserWarning, match="Łódź"):
        first, second = features(network, TABLE.rename(columns={"edge": "sensor"}))
    assert first["geometry"] == {"type": "Point", "coordinates": DEGREES[0]}
    assert second["geometry"] is None


def test_a_refusal_can_come_before_the_work():
    check_output("a.geojson", Network(ENDS, pos=DEGREES), times=1000)
    with pytest.raises(InputError, match="up to 1,000 times"):
        check_output("a.geojson", Network(ENDS, pos=DEGREES), times=1001)
    with pytest.raises(InputError, match="has none"):
        check_output("a.geojson", Network(ENDS))


def test_past_forecasts_are_refused(features):
    with pytest.raises(InputError, match="one forecast"):
        features(Network(ENDS, edge_id=IDS, pos=DEGREES), TABLE.assign(issued_at=TABLE.time))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
def test_tables_keep_the_new_columns(tmp_path, name):
    write_table(TABLE, tmp_path / name)
    table = read_forecast(tmp_path / name)
    assert table["counted"].dtype == bool
    columns = ["forecast", "q02.5", "counted"]
    pd.testing.assert_frame_equal(table[columns], TABLE[columns], check_dtype=False)
