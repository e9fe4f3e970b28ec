import base64
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from torch_stden.data import FlowDataset, Network
from torch_stden.visualization import sampling, write_report

IDS = ["</script><b>", '"><i>{{ 1 }}', "Łódź $x_$ 北", "007", "z"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())

    def figure(self, name):
        return self.texts[[text.startswith(name) for text in self.texts].index(True) - 1]


def test_the_report_holds_the_scores_and_keeps_ids_as_text(quick, data, tmp_path):
    ends = [[0, 1, 2, 3, 1, 0], [1, 2, 3, 0, 0, 2]]
    network = Network(ends, edge_id=[*IDS, "uncounted"], pos=[[0, 0], [0, 9], [9, 9], [9, 0]])
    flow = data.flow.copy()
    flow[-30:-10, 0] = np.nan
    data = data.replace(flow=flow, network=network)
    forecaster = quick().fit(data)
    write_report(forecaster, tmp_path / "report.html", title=IDS[0])
    page = Page(tmp_path / "report.html")

    assert all(page.texts.count(name) >= 2 for name in IDS)  # on the map, and among the worst
    assert page.tags.count("script") == 1 and page.tags.count("g") == 5
    assert len(page.links) == 5 and all(link.startswith("data:") for link in page.links)
    assert not re.search(r"https?:|url\(", (tmp_path / "report.html").read_text("utf-8"))
    curve = base64.b64decode(page.links[0].split(",")[1]).decode()
    assert "&lt;/script&gt;&lt;b&gt;" in curve
    assert {"counted (5)", "no value (1)", "last value", "silent"} <= set(page.texts)
    assert f"{forecaster.metrics['test']['mae']:#.4g}" in page.texts

    past = forecaster.backtest().dropna()
    forecast, actual = past.get("mean", past.forecast), past.actual
    good = 2 * (forecast - actual) ** 2 <= 25 * (forecast + actual)
    assert page.figure("of hours have GEH") == f"{good.mean():.1%}"
    rmse = ((forecast - actual) ** 2).mean() ** 0.5 / actual.mean()
    assert page.figure("%RMSE") == f"{rmse:.1%}"


def test_large_data_is_sampled_at_every_time_of_day(trained, hourly, monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_VALUES", 15 * 50)  # 50 windows
    later = hourly(days=28)
    sampler = sampling.Sampler(trained, "flow", later)
    assert sampler.windows == trained.evaluate(later)["windows"] > 250
    issued = sampler.spread().issued_at.drop_duplicates()
    assert sampler.metrics()["windows"] == len(issued) <= 50 and issued.dt.hour.nunique() == 24
    assert sampling.Sampler(trained, "flow", hourly()).metrics() == trained.metrics


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_sensors_without_times_or_places_get_no_hourly_measures(quick, data, tmp_path):
    sensors = Network([[0, 1, 2, 3], [1, 2, 3, 4]]).sensors_to_edges()
    bare = FlowDataset(data.flow, sensors, observed=range(5), history=4, horizon=1)
    write_report(quick().fit(bare), tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert page.tags.count("circle") == 5 and "input" not in page.tags
    assert not any("GEH" in text or "hour of the day" in text for text in page.texts)
