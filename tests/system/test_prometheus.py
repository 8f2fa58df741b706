"""A real Prometheus scrapes pmud."""

import json

import pytest

from harness import host
from harness.daemon import FAST_TICKS
from harness.prometheus import Prometheus


@pytest.mark.usefixtures("each_prometheus")
def test_rate_returns_a_known_load(start, start_prometheus, load):
    pmud = start(FAST_TICKS + "presets = cpu, scheduler\n" + load.section())
    with load.steady(per_second=500):
        prometheus = start_prometheus(pmud)
        # A sample older than the range shows that the range is full.
        prometheus.wait_for("pmud_calls_total offset 5s")
        rates = prometheus.query("rate(pmud_calls_total[5s])")

    expected = {str(cpu): 0 for cpu in host.online_cpus()}
    expected[str(load.cpu)] = pytest.approx(500, rel=0.1)
    assert {labels["cpu"]: rate for labels, rate in rates} == expected

    total = pmud.fresh_scrape().value("pmud_calls_total", cpu=str(load.cpu))
    prometheus.wait_for(f"sum(pmud_calls_total) == {total}")
    stored = {labels["__name__"] for labels, _ in prometheus.query('{job="pmud"}')}
    assert pmud.scrape().names <= stored
    assert prometheus.query("resets(pmud_calls_total[5m]) > 0") == []


@pytest.mark.usefixtures("each_prometheus")
def test_protobuf_gives_what_text_does(start, tmp_path, load):
    # A label's value of over 127 bytes needs a longer length at each level of the message.
    pmud = start(FAST_TICKS + load.section(event=f"{{{load.event}/name={'n' * 200}/}}"))
    load.make(300)
    expected = pmud.fresh_scrape()
    with Prometheus(tmp_path, pmud.port, flags=["--enable-feature=native-histograms"]) as server:
        server.wait_for("sum(pmud_calls_total) == 300")
        stored = {(labels.pop("__name__"), frozenset(
            item for item in labels.items() if item[0] not in ("job", "instance")))
            for labels, _ in server.query('{job="pmud"}')}
        assert expected.series <= stored
        # Only a scrape in protobuf leaves the family under its full name.
        metadata = json.loads(server.get("/api/v1/metadata"))["data"]
    assert metadata["pmud_calls_total"][0]["type"] == "counter"
    assert metadata["pmud_section_up"][0]["type"] == "gauge"
