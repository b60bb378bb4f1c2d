"""Each row of docs/limits.md, at the figure that it gives, just past that and far past it."""

import json
import os
import re
import resource
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.helpers import ROOT, running_node
from tests.limits.capped import cap
from tests.limits.table import CASES, figures, number_in
from tests.limits.untried import UNTRIED

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA to count mapped memory")

FIGURES = dict(figures())
IS_THOROUGH = bool(os.environ.get("TICKPLANT_ALL_LIMITS"))
# Seconds of CPU time and megabytes, for each process.
CAPS, HEAVY_CAPS = (10, 512), (60, 2048)
NODE_CAPS = (300, 3072) if IS_THOROUGH else (20, 1024)


def prepare_node():
    cap(*NODE_CAPS)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    with ExitStack() as stack:
        options = "--http-port", "0", "--log-level", "error"
        data = tmp_path_factory.mktemp("data")
        node = stack.enter_context(running_node(data, 0, *options, http=True, preexec_fn=prepare_node))
        environment = os.environ | {"TICKPLANT_URL": node.url, "HTTP_URL": node.http_url}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "tests.limits.capped"]
        forker = stack.enter_context(subprocess.Popen(command, cwd=ROOT, env=environment, **pipes))

        def attempt(*request):
            print(json.dumps(request), file=forker.stdin, flush=True)
            return json.loads(forker.stdout.readline())

        yield attempt


def test_each_row_has_a_case_or_a_reason():
    assert sorted(what for what, _ in figures()) == sorted([*CASES, *UNTRIED])


def test_the_tests_that_the_reasons_name_are_there():
    for path, name in re.findall(r"(\S+\.py)::(\w+)", " ".join(UNTRIED.values())):
        assert f"def {name}" in (ROOT / "tests" / path).read_text()


ATTEMPTS = [
    pytest.param(what, index, where, id=f"{each.attempt.__name__}-{where}")
    for what, listed in CASES.items()
    for index, each in enumerate(listed)
    for where in each.sizes(1)
    if IS_THOROUGH or where not in each.costly
]


@pytest.mark.timeout(900 if IS_THOROUGH else 120)
@pytest.mark.parametrize(("what", "index", "where"), ATTEMPTS)
def test_a_limit(attempt, what, index, where):
    case, limit = CASES[what][index], number_in(FIGURES[what])
    caps = HEAVY_CAPS if case.is_heavy else CAPS
    outcome, text, seconds = attempt(what, index, case.sizes(limit)[where], *caps)
    print(f"{seconds:.2f} s of CPU time: {text[:300]}")
    assert outcome == ("worked" if where == "at" else "refused"), text
    if outcome == "refused":
        assert len(text) < 600, "it repeats the input"
        assert re.search(case.says or rf"(?<![\d,])({limit}|{limit:,}|{re.escape(FIGURES[what])})(?!,?\d)", text)
