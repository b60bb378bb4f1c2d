"""What the tests of alerts share: reading a rule's record, and receivers on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.helpers import wait_for


def recorded(plant, rule, table="LVAlerts"):
    [identity] = [each["id"] for each in plant.alerts() if each["name"] == rule]
    return plant.query(f"SELECT * FROM {table} WHERE AlertRuleGUID = $id", {"id": identity}).to_dicts()


def await_alerts(plant, rule, count):
    return wait_for(lambda: len(found := recorded(plant, rule)) >= count and found)


def events(plant, rule, count):
    """Each as +message or -message, with a ! if it is late."""
    sign = {"raised": "+", "cleared": "-", "gap": "?"}
    return [sign[each["Event"]] + each["Message"] + "!" * each["Late"] for each in await_alerts(plant, rule, count)]


def await_deliveries(plant, rule, count, state="delivered"):
    def found():
        rows = [each for each in recorded(plant, rule, "LVAlertDeliveries") if each["State"] == state]
        return len(rows) >= count and sorted(rows, key=lambda each: each["LastModified"])

    return wait_for(found)


def status_row(plant, rule):
    [row] = plant.query("SELECT * FROM LVAlertRulesStatus WHERE Name = $name", {"name": rule}).to_dicts()
    return row


@contextmanager
def webhook_receiver(tls=None):
    """It answers each path with its status in `.answers`, or else 200. With None there, it never answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            status = server.answers.get(self.path, 200)
            server.requests.append({"path": self.path, "headers": self.headers, "text": text, "status": status})
            if status is None:
                closing.wait()
                return
            self.send_response(status)
            self.send_header("Location", f"{server.url}/elsewhere")
            self.end_headers()

        def log_message(self, *args):
            pass

    server, closing = ThreadingHTTPServer(("127.0.0.1", 0), Handler), threading.Event()
    server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
    server.requests, server.answers, server.host = [], {}, f"127.0.0.1:{server.server_port}"
    server.url = f"http://{server.host}"
    server.bodies = lambda path: [json.loads(each["text"]) for each in server.requests if each["path"] == path]
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server
    finally:
        closing.set()
        server.shutdown()
        server.server_close()
