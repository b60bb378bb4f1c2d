"""Key files, and who gets through a handshake."""

import asyncio
import json
import os
import socket
import threading
from contextlib import suppress

import pytest
import zmq
import zmq.auth
from zmq.utils.monitor import recv_monitor_message

import tickplant
from tests.helpers import cli, running_node, wait_for
from tests.security.site import PASSWORD, TOKEN
from tickplant.transport.keys import make_key, read_pair

QUOTES = "SELECT * FROM Quotes WHERE symbol = 'A'"


@pytest.fixture
def stranger(site, tmp_path):
    """A sound key for this plant, which the node does not list."""
    (tmp_path / "plant.key").write_bytes((site.keys / "plant.key").read_bytes())
    return make_key(tmp_path, "eve")


def test_the_command_makes_files_that_zeromq_reads(tmp_path):
    assert cli("keys", "new", cwd=tmp_path).stdout == "keys/plant.key_secret\n"
    secret_file = make_key(tmp_path / "keys", "ann")
    public, secret = zmq.auth.load_certificate(secret_file)
    assert zmq.curve_public(secret) == public and secret_file.stat().st_mode & 0o777 == 0o600
    assert zmq.auth.load_certificate(tmp_path / "keys/ann.key") == (public, None)
    listed = cli("keys", "list", "--format", "jsonl", cwd=tmp_path).stdout
    assert json.loads(listed.splitlines()[0]) == {"name": "ann", "public_key": public.decode(), "has_secret": True}
    for folder, name, reason in [("keys", "ann", "never replaced"), ("keys", "../x", "name"), ("no", "a", "first")]:
        with pytest.raises(tickplant.DefinitionError, match=reason):
            make_key(tmp_path / folder, name)


def test_files_from_elsewhere_and_files_that_are_wrong(tmp_path):
    make_key(tmp_path, "plant")
    public_file, _ = zmq.auth.create_certificates(tmp_path, "theirs")
    (path := tmp_path / "theirs.key_secret").chmod(0o644)
    with pytest.raises(tickplant.DefinitionError, match="chmod 600"):
        read_pair(path)
    path.chmod(0o600)
    pair, text = read_pair(path), path.read_text()
    assert [pair.public, pair.plant] == [
        zmq.auth.load_certificate(each)[0].decode() for each in (public_file, tmp_path / "plant.key")
    ]
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert read_pair(path) == pair and pair.secret not in repr(pair)
    for wrong in (pair.secret[:-1], "#" * 40, ""):
        path.write_text(text.replace(pair.secret, wrong))
        with pytest.raises(tickplant.DefinitionError, match="no sound secret-key") as refusal:
            read_pair(path)
        assert pair.secret[:-1] not in str(refusal.value)
    for name, reason in [("theirs.key", "only a public key"), ("absent", "cannot read")]:
        with pytest.raises(tickplant.DefinitionError, match=reason):
            tickplant.connect("tcp://127.0.0.1:1", key_file=tmp_path / name)


def test_each_wrong_key_is_told_why(site, stranger, tmp_path):
    with pytest.raises(tickplant.AccessError, match="needs a key"):
        tickplant.connect(site.url)
    with pytest.raises(tickplant.AccessError, match="does not list this key"):
        tickplant.connect(site.url, key_file=stranger, token=TOKEN)
    with pytest.raises(tickplant.UnavailableError, match="made for another plant"):
        tickplant.connect(site.url, key_file=make_key(tmp_path / "other", "plant"), timeout=1)


def test_an_actors_port_takes_only_listed_keys(site, stranger):
    _, port, _ = site.redirect("ann", "follow", "table/Quotes")
    ends = {zmq.EVENT_HANDSHAKE_SUCCEEDED, zmq.EVENT_DISCONNECTED}
    for key, expected in [(site.key("ann"), True), (stranger, False), (None, False)]:
        with site.dial(key, port) as line:
            while (event := recv_monitor_message(line.monitor)["event"]) not in ends:
                pass
        assert (event == zmq.EVENT_HANDSHAKE_SUCCEEDED) == expected


def test_nothing_crosses_the_wire_in_the_clear(site):
    heard = bytearray()

    def relay(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                heard.extend(data)
                sink.sendall(data)

    def tap():
        near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", int(site.url.rpartition(":")[2])))
        threading.Thread(target=relay, args=[far, near], daemon=True).start()
        relay(near, far)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tap, daemon=True).start()
        url = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        with tickplant.connect(url, key_file=site.key("desk"), token=TOKEN) as plant:
            assert plant.describe("Quotes")["key"] == ["symbol"]
    assert b"CURVE" in heard and b"Quotes" not in heard and TOKEN.encode() not in heard


def test_every_way_to_log_in(site, monkeypatch):
    for key, login in [("ann", {}), ("desk", {"user": "ann", "password": PASSWORD}), ("desk", {"token": TOKEN})]:
        with site.connect(key, **login) as plant:
            assert len(plant.query(QUOTES)) == 1 and TOKEN not in repr(vars(plant))
    for key, login, reason in [
        ("desk", {}, "needs a login"),
        ("bob", {"user": "root"}, "needs a login"),
        ("desk", {"user": "root", "password": TOKEN}, "or the password is wrong"),
        ("root", {"token": TOKEN[1:]}, "the token is wrong"),
    ]:
        with pytest.raises(tickplant.AccessError, match=reason):
            site.connect(key, **login)

    async def ask():
        async with await tickplant.connect_async(site.url, key_file=site.key("desk"), token=TOKEN) as plant:
            return len(await plant.query(QUOTES))

    assert asyncio.run(ask()) == 1
    monkeypatch.setenv("TICKPLANT_PASSWORD", PASSWORD)
    ran = cli("--key-file", site.key("desk"), "--user", "ann", "query", QUOTES, "--format", "csv", url=site.url)
    assert ran.stdout == "symbol,bid\nA,1.0\n", ran.stderr
    with pytest.raises(tickplant.DefinitionError, match="needs its user"):
        site.connect("desk")


def test_no_secret_is_in_the_log_or_the_status(site):
    site.connect("desk", user="ann", password=PASSWORD).close()
    shown = (site.folder / "log").read_text() + repr([site.owner.status(), site.owner.describe()])
    assert "is running" in shown
    assert not any(each in shown for each in (PASSWORD, TOKEN, read_pair(site.key("plant")).secret))


def test_revoking_ends_what_is_open_and_spares_the_rest(site, monkeypatch):
    make_key(site.keys, "temp")
    (site.keys / "torn.key").write_text("curve\n")
    assert "torn.key has no sound" in site.owner.reload()["warnings"][0]
    (site.keys / "torn.key").unlink()
    monkeypatch.setenv("TICKPLANT_KEY_FILE", str(site.key("temp")))
    monkeypatch.setenv("TICKPLANT_TOKEN", TOKEN)
    with tickplant.connect(site.url) as revoked, site.connect("ann") as spared:
        ended, going = revoked.live("SELECT * FROM Quotes", snapshot=False), spared.follow("Quotes", "now")
        (site.keys / "temp.key").unlink()
        assert not site.owner.reload()["restarted"]
        site.owner.publish("Quotes", [("revoked", 1.0)])
        with pytest.raises(tickplant.AccessError, match="does not list this key"):
            ended.next(timeout=30)
        with pytest.raises(tickplant.AccessError):
            revoked.describe()
        assert going.next(timeout=30).to_dicts() == [{"symbol": "revoked", "bid": 1.0}]


def test_a_node_with_keys_alone_replicates_from_one_with_users(site, tmp_path):
    make_key(tmp_path, "plant")
    key = make_key(tmp_path, "any")
    with (
        running_node(tmp_path / "data", 0, "--keys", str(tmp_path), "--log-level", "off") as node,
        tickplant.connect(node.url, key_file=key) as plant,
    ):
        source = {"source_url": site.url, "source_key_file": site.key("ann"), "replicate_all_streams": True}
        plant.replicate("pull", **source)
        wait_for(lambda: plant.replications("pull"))
        assert plant.verify("pull").equal and len(plant.read("Quotes"))
        assert [each["name"] for each in plant.describe()] == ["Quotes"]
        target = {"target_url": site.url, "target_key_file": site.key("cat"), "target_stream": "OwnCopy"}
        assert plant.verify(plant.replicate("push", source_stream="Quotes", **target)).equal
        os.remove(tmp_path / "any.key")
        with tickplant.connect(node.url, key_file=tmp_path / "plant.key_secret") as owner:
            owner.reload()
        with pytest.raises(tickplant.AccessError):
            plant.status()
