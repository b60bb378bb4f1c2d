"""Against a venue that is played by hand, on simplefix, for what QuickFIX will not do."""

import socket
import ssl
from decimal import Decimal
from time import time_ns

import pytest
import simplefix
import trustme

import tickplant
from tests.fix.projects import row_with, rows_of, running_project, session_conf


class Venue:
    def __init__(self, listener, context=None, logon="35=A|98=0|108=30|141=Y"):
        self.socket = listener.accept()[0]
        self.socket.settimeout(30)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.parser, self.number = simplefix.FixParser(), 0
        self.logon = self.expect("A")
        self.send(logon)

    def expect(self, kind):
        while (message := self.parser.get_message()) is None:
            data = self.socket.recv(4096)
            assert data
            self.parser.append_buffer(data)
        assert message.get(35).decode() == kind
        return {tag: value.decode() for tag, value in message}

    def encode(self, text):
        self.number += 1
        message = simplefix.FixMessage()
        message.append_strings(f"8=FIX.4.4|49=VENUE|56=DESK|34={self.number}|52=20240301-12:00:00|{text}".split("|"))
        return message.encode()

    def send(self, text):
        self.socket.sendall(self.encode(text))


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        yield listener


def conf(listener, settings=""):
    return session_conf(listener.getsockname()[1], f"symbols = [A]\n{settings}")


def trade(price):
    return f"35=X|268=1|279=0|269=2|55=A|270={price}"


def test_bad_messages_go_to_the_error_port_and_the_session_carries_on(listener, tmp_path, capfd):
    with running_project(tmp_path, conf(listener, "log-level = debug")) as plant:
        venue, before = Venue(listener), time_ns()
        venue.expect("V")
        second = venue.encode(trade("123456789012.123456789012"))
        venue.socket.sendall(second.replace(b"55=A", b"55=B"))
        for text in (trade("1,5"), "35=W|55=A|268=2|269=0", trade("0.0000000000001"), trade(2)):
            venue.send(text)
        assert venue.expect("2").items() >= {7: "2", 16: "2"}.items()
        venue.socket.sendall(second)
        assert rows_of(plant, "Entries", "price", "sequence", count=2) == [
            (Decimal("123456789012.123456789012"), 2),
            (2, 6),
        ]
        assert before < rows_of(plant, "Entries")[0]["received"] < time_ns()
        errors = rows_of(plant, "ErrorOut", count=4)
        for row, words in zip(errors, ["CheckSum", "not a number", "announces 2", "decimal places"], strict=True):
            assert words in row["reason"]
            assert row["message"].startswith("8=FIX.4.4|")

        venue.socket.sendall(b"8=FIX.4.4\x019=5\x0135=A\x01554=s3cret\x0110=000\x01")
        venue.send("35=3|45=1|58=cannot read s3cret")
        venue.send("35=W|55=A|58=s3cret|268=9")
        assert "cannot read ***" in row_with(plant, "StatusOut", "was refused")["Message"]
        assert "s3cret" not in str(rows_of(plant, "ErrorOut", count=6) + rows_of(plant, "StatusOut"))
        assert len(plant.read("Feed.Gaps")) == 0
    log = capfd.readouterr().err
    assert "|553=ann|554=***|" in log
    assert "s3cret" not in log


def test_what_waits_behind_a_gap_is_stored_when_the_connection_drops(listener, tmp_path):
    with running_project(tmp_path, conf(listener)) as plant:
        venue = Venue(listener)
        venue.expect("V")
        venue.number += 2
        venue.send(trade(1))
        venue.expect("2")
        venue.socket.close()
        assert rows_of(plant, "Entries", "price") == [(1,)]
        assert rows_of(plant, "Gaps", "first_id", "last_id")[0] == (2, 3)


def test_requests_change_at_run_time_and_a_resume_asks_for_new_snapshots(listener, tmp_path):
    with running_project(tmp_path, conf(listener)) as plant:
        venue = Venue(listener)
        first = venue.expect("V")[262]
        bad = [
            {"symbol": "B\x0155=C"},
            {"symbol": "B", "entry_types": "bids"},
            {"command": "buy", "symbol": "B"},
            {"depth": 1},
        ]
        plant.publish("Feed.Requests", [*bad, {"symbol": "B", "entry_types": "Trade", "updates": "once"}])
        assert venue.expect("V").items() >= {55: "B", 263: "0", 267: "1", 269: "2"}.items()
        assert len(rows_of(plant, "ErrorOut", count=4)) == 4
        plant.suspend_actor("adapter/Feed")
        venue.send("35=1|112=alive")
        assert venue.expect("0")[112] == "alive"
        plant.resume_actor("adapter/Feed")
        cancel, again = venue.expect("V"), venue.expect("V")
        assert (cancel[262], cancel[263], again[55], again[263]) == (first, "2", "A", "1")
        assert again[262] != first

        venue.socket.close()
        venue = Venue(listener)
        assert [venue.expect("V")[55] for _ in range(2)] == ["A", "B"]
        venue.send(trade(1))
        rows_of(plant, "Entries")
        assert len(plant.read("Feed.ErrorOut")) == 4


def test_numbers_used_while_suspended_are_not_used_again(listener, tmp_path):
    with running_project(tmp_path, conf(listener, "reset-on-logon = false")) as plant:
        venue = Venue(listener, logon="35=A|98=0|108=30")
        venue.expect("V")
        plant.suspend_actor("adapter/Feed")
        for _ in range(150):
            venue.send("35=1|112=alive")
            last = int(venue.expect("0")[34])
        venue.socket.close()
        assert int(Venue(listener).logon[34]) == last + 1


def test_tls_checks_both_ends(listener, tmp_path):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("desk.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / "desk.pem")

    def context(issuer, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        issuer.issue_cert(name).configure_cert(context)
        authority.configure_trust(context)
        return context

    with running_project(tmp_path, conf(listener, "tls = true, ca-file = ca.pem, cert-file = desk.pem")) as plant:
        for issuer, name, words in [(stranger, "127.0.0.1", "local issuer"), (authority, "other.test", "mismatch")]:
            with pytest.raises(OSError):
                Venue(listener, context(issuer, name))
            assert row_with(plant, "StatusOut", words)["Action"] == "UNAVAILABLE"
        venue = Venue(listener, context(authority, "127.0.0.1"))
        venue.socket.sendall(b"".join(venue.encode(trade(price)) for price in range(1000)))
        assert rows_of(plant, "Entries", "price", count=1000) == [(price,) for price in range(1000)]


def test_bad_settings_are_named(listener, tmp_path):
    faults = {
        "heartbeat = 500ms": "whole number of seconds",
        "ca-file = ca.pem": "needs tls = true",
        "entry-types = [bids]": "no entry type 'bids'",
        "updates = often": "increments, snapshots, once",
        'password = "a\\u0001b"': "password cannot",
        "version = FIX.9": "version is one of",
    }
    text = "".join(conf(listener, each).replace("Feed", f"Feed{at}") for at, each in enumerate(faults))
    with pytest.raises(tickplant.Error) as caught, running_project(tmp_path, text):
        pass
    assert [words for words in faults.values() if words not in str(caught.value)] == []
