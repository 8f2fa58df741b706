"""The page of a real pmud, over a history that the test writes."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


def metric(name, values, **members):
    return {"name": f"pmud_{name}_total", "section": name, "type": "counter", "unit": "",
            "help": f"Count of {name}", "id": name, "series": 1, "per_cpu": "cpus" in members,
            "values": values, **members}


def history(lengths, *metrics, **members):
    """Its ticks are that many seconds long, and end about now."""
    start = int(time.time() - sum(lengths))
    return {"pmud_version": "0", "start_time": time.time(), "interval_seconds": 1, "length": 300,
            "next_tick": len(lengths), "reload_failed": False, "profiles": [], "traces": [],
            "times": [start + sum(lengths[:i + 1]) for i in range(len(lengths))],
            "sections": [], "definitions": [], "metrics": list(metrics), **members}


def rows_since(value, first):
    if isinstance(value, list):
        return [rows_since(item, first) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: item[first:] if key in ("times", "values") else rows_since(item, first)
            for key, item in value.items()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.path == "/history.json":
            answer = rows_since(self.server.history, int(query["since"]))
            for entry in answer["metrics"]:
                if entry["name"] != query.get("cpus"):
                    entry.pop("cpus", None)
            status, body = 200, json.dumps(answer).encode()
            headers = {"Content-Type": "application/json"}
        elif address.path in self.server.refusals:
            status, headers = self.server.refusal_status, {}
            body = self.server.refusals[address.path].encode()
        else:
            response = self.server.pmud.request(self.path)
            status, body, headers = response.status, response.body, response.headers
        self.send_response(status)
        for name in "Content-Type", "Content-Security-Policy":
            if name in headers:
                self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    # The page asks for many files at once, and a connection beyond this waits for a second.
    request_queue_size = 64


@contextmanager
def serve(pmud):
    """Gives a server whose `history` the test sets, and the `refusals` of its paths."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.pmud, server.refusals, server.refusal_status = pmud, {}, 403
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()
