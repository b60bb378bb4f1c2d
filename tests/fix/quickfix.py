"""Real QuickFIX as a venue. It binds every interface, so it runs only in a namespace with nothing but loopback."""

import socket
import subprocess
import threading
import xml.etree.ElementTree as ET
from contextlib import contextmanager

from tests.helpers import wait_for

_BORROWED = {
    "InstrmtMDReqGrp": ["SettlType", "SettlDate"],
    "MDFullGrp": ["SettlType", "SettlDate", "MDEntrySpotRate", "MDEntryForwardPoints"],
    "MDIncGrp": ["SettlType", "SettlDate", "MDEntrySpotRate", "MDEntryForwardPoints"],
}
_SETTINGS = """[DEFAULT]
ConnectionType=acceptor
SocketAcceptPort={port}
SocketNodelay=Y
StartTime=00:00:00
EndTime=00:00:00
NonStopSession=Y
UseDataDictionary=Y
DataDictionary={dictionary}
ValidateUserDefinedFields=Y
[SESSION]
BeginString=FIX.4.4
SenderCompID=VENUE
TargetCompID=DESK
"""


def extend_dictionary(source, target):
    """FIX 4.4 with FIX 5.0's fields for forwards, in which SettlType is any text, such as M3."""
    tree = ET.parse(source)
    fields = tree.find("fields")
    fields.remove(fields.find("field[@name='SettlType']"))
    ET.SubElement(fields, "field", number="63", name="SettlType", type="STRING")
    ET.SubElement(fields, "field", number="1026", name="MDEntrySpotRate", type="FLOAT")
    ET.SubElement(fields, "field", number="1027", name="MDEntryForwardPoints", type="PRICEOFFSET")
    for component, names in _BORROWED.items():
        for name in names:
            ET.SubElement(
                tree.find(f"components/component[@name='{component}']/group"), "field", name=name, required="N"
            )
    tree.write(target)


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class QuickFix:
    def __init__(self, process, port):
        self.process, self.port, self.lines = process, port, []
        threading.Thread(target=lambda: [self.lines.append(line) for line in process.stdout], daemon=True).start()
        self.wait("ready")

    def seen(self, kind, *parts):
        return [line for line in self.lines if line.startswith(f"{kind} ") and all(part in line for part in parts)]

    def wait(self, kind, *parts, count=1):
        """The tags of the line that makes up that count."""
        try:
            wait_for(lambda: len(self.seen(kind, *parts)) >= count)
        except AssertionError:
            raise AssertionError(f"no {kind} {parts} in\n{''.join(self.lines)}") from None
        return dict(field.partition("=")[::2] for field in self.seen(kind, *parts)[count - 1].split("|"))

    def do(self, *commands):
        for command in commands:
            done = len(self.seen("done"))
            print(command, file=self.process.stdin, flush=True)
            self.wait("done", count=done + 1)


@contextmanager
def running(program, dictionary, folder):
    assert is_isolated()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "quickfix.cfg").write_text(_SETTINGS.format(port=port, dictionary=dictionary))
    command = [program, folder / "quickfix.cfg"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield QuickFix(process, port)
        finally:
            process.kill()
