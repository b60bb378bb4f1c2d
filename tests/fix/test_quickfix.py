import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fix.quickfix import extend_dictionary
from tests.helpers import ROOT, shared_file

HERE = Path(__file__).parent
UNSHARE = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
ISOLATED = [*UNSHARE, "sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"]


def require(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require(shutil.which("g++"), "g++")
    require(Path("/usr/include/quickfix").is_dir(), "libquickfix-dev")
    require(shutil.which("unshare") and not subprocess.call([*ISOLATED, "true"]), "a network namespace, and iproute2")
    folder = tmp_path_factory.mktemp("quickfix")
    extend_dictionary(shared_file("data/FIX44.xml"), folder / "dictionary.xml")
    flags = ["-std=c++14", "-w", "-lquickfix", "-lpthread"]
    subprocess.run(["g++", HERE / "acceptor.cpp", "-o", folder / "acceptor", *flags], check=True)
    return folder


@pytest.mark.timeout(300)
def test_the_adapters_against_quickfix(built):
    """The acceptor, the node and their tests all run inside the namespace."""
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "in_namespace.py"]
    environment = os.environ | {"QUICKFIX_FOLDER": str(built)}
    done = subprocess.run(
        [*command, f"--basetemp={built / 'tests'}"], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
