from contextlib import contextmanager

import tickplant
from tests.helpers import wait_for


@contextmanager
def running_project(folder, conf, **options):
    (folder / "tickplant.conf").write_text(conf)
    with tickplant.start(folder, data=folder / "data", **options) as plant:
        yield plant


def session_conf(port, settings, kind="fix"):
    return f"""adapters.Feed {{
        type = {kind}, host = 127.0.0.1, port = {port}, sender-comp-id = DESK, target-comp-id = VENUE
        user = ann, password = s3cret, reconnect-interval = 100ms
        {settings}
    }}
    """


def rows_of(plant, port, *names, count=1):
    """Once the port has that many."""
    rows = wait_for(lambda: len(found := plant.read(f"Feed.{port}")) >= count and [found])[0].to_dicts()
    return [tuple(row[name] for name in names) for row in rows] if names else rows


def row_with(plant, port, text):
    return wait_for(lambda: next((row for row in plant.read(f"Feed.{port}").to_dicts() if text in str(row)), None))
