"""A latency's exemplars lead to its trace."""

import json
from urllib.parse import urlencode

import pytest

from harness import host
from harness.daemon import FAST_TICKS
from harness.marks import slow
from harness.metrics import ACCEPT_OPENMETRICS, Metrics
from harness.prometheus import Prometheus
from harness.traces import events, lock_files, slow_locks


def test_each_series_has_its_latest_traced_span_as_an_exemplar(start, actor, folder):
    pmud = start(FAST_TICKS + slow_locks(actor, by="fd:path", buckets="1ms, 60s"))
    paths = lock_files(actor, folder, 3, 2)
    pmud.wait_for_tick()
    scrape = Metrics(pmud.get("/metrics", ACCEPT_OPENMETRICS), openmetrics=True)
    carriers = [sample for sample in scrape.samples if sample.exemplar]
    assert sorted((sample.labels["fd"], float(sample.labels["le"])) for sample in carriers) == [
        (path, 64) for path in paths]
    for sample in carriers:
        [event] = events(pmud, "locks", id=sample.exemplar.labels["trace_id"])
        assert event["fields"]["fd"] == sample.labels["fd"]
        assert event["duration_seconds"] == sample.exemplar.value
        assert event["time"] == pytest.approx(float(sample.exemplar.timestamp), abs=0.1)
    assert b"trace_id" not in pmud.get("/metrics")


@slow
@pytest.mark.usefixtures("each_prometheus")
def test_prometheus_stores_an_exemplar_that_leads_to_the_trace(start, tmp_path, actor, folder):
    pmud = start(FAST_TICKS + slow_locks(actor, "latency inner", fields="fd:path")
                 + slow_locks(actor, "latency beyond", fields="fd:path", buckets="1ms"))
    [path] = lock_files(actor, folder, 2, 1)
    # With native histograms, it scrapes in protobuf.
    for features in "exemplar-storage", "exemplar-storage,native-histograms":
        (tmp_path / features).mkdir()
        with Prometheus(tmp_path / features, pmud.port,
                        flags=[f"--enable-feature={features}"]) as server:
            for name in "inner", "beyond":
                query = urlencode({"query": f'{{__name__=~"pmud_{name}_seconds.*"}}'})
                [series] = host.wait_for(
                    lambda: json.loads(server.get(f"/api/v1/query_exemplars?{query}"))["data"],
                    "an exemplar", pause=0.1)
                assert ("le" in series["seriesLabels"]) == ("native" not in features)
                [exemplar] = series["exemplars"]
                [event] = events(pmud, name, id=exemplar["labels"]["trace_id"])
                assert event["fields"] == {"fd": path}
                assert event["duration_seconds"] == float(exemplar["value"])
