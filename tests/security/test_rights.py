"""Users and roles on the node's socket and on its actors'."""

import pytest

import tickplant
from tests.helpers import cli, kill_and_await_successor
from tests.security.site import TOKEN
from tickplant.client.standing import standing_of
from tickplant.client.writer import Writer
from tickplant.node.needs import METHODS
from tickplant.transport import tickets
from tickplant.transport.producer import Producer

CREDIT = {"credit": [1, 1]}
JOIN = "SELECT q.symbol FROM Quotes q JOIN {} s ON q.symbol = s.symbol WHERE q.symbol = 'A'"


class Echo(tickplant.Actor):
    def on_receive(self, message):
        return self.actor_ref if message == "you" else message


def refused(reason="lacks the right"):
    return pytest.raises(tickplant.AccessError, match=reason)


def test_a_reader_reads_its_own_tables_and_does_nothing_else(site):
    with site.connect("ann") as plant:
        assert len(plant.query(JOIN.format("QuotesOfSecrets"))) == 1 and len(plant.read("Quotes"))
        assert {each["name"] for each in plant.describe()} == {"Quotes", "QuotesOfSecrets"}
        for call, *arguments in [
            (plant.query, "SELECT * FROM Secrets"),
            (plant.query, "SELECT * FROM Absent"),
            (plant.query, "SELECT * FROM LVSessions"),
            (plant.live, JOIN.format("Secrets")),
            (plant.read, "Secrets"),
            # The table is hers to read, but not the stream that it follows.
            (plant.read, "QuotesOfSecrets"),
            (plant.incidents, "Secrets"),
            (plant.describe, "stream/Secrets"),
            (plant.publish, "Quotes", [("B", 1.0)]),
            (plant.delete, "Quotes", [{"symbol": "A"}]),
            (plant.lock, "Quotes"),
            (plant.create_stream, "Quotes2", "n int"),
            (plant.drop, "Quotes"),
            (plant.stop_actor, "table/Quotes"),
            (plant.lookup, "feed/X"),
            (plant.spawn, Echo),
            (plant.supervise, "s"),
            (plant.status,),
            (plant.reload,),
            (plant.spools,),
            (plant.replications,),
        ]:
            with refused():
                call(*arguments)
        with pytest.raises(tickplant.NotFoundError) as missing:
            plant.query("SELECT * FROM QuotesSecret")
        assert ";" not in str(missing.value)


def test_a_writer_publishes_and_deletes_but_does_not_administer(site):
    with site.connect("bob") as plant:
        with plant.writer("Quotes") as writer:
            writer.write([("B", 1.0)])
            kill_and_await_successor(site.owner, "stream/Quotes")
            writer.write([("C", 1.0)])
        assert [row["symbol"] for row in plant.read("Quotes").to_dicts()][-2:] == ["B", "C"]
        assert plant.delete_where("SELECT * FROM Quotes WHERE symbol IN ('B', 'C')") == 2
        for call, *arguments in [
            (plant.publish, "QuotesOfSecrets", [("B", 1.0)]),
            (plant.truncate, "Quotes", 0),
            (plant.promote, "Quotes"),
            (lambda: plant.alter_stream("Quotes", add="n int"),),
            (lambda: plant.writer("Quotes", producer="adapter/feed/Out"),),
        ]:
            with refused():
                call(*arguments)
        assert len(plant.query("SELECT * FROM Quotes WHERE symbol = 'A'")) == 1


def test_an_admin_of_some_names_reaches_no_others_through_them(site):
    with site.connect("cat") as plant:
        plant.create_table("OwnBest", query="SELECT max(bid) AS bid FROM Quotes")
        plant.restart_actor("table/OwnBest")
        assert {row["name"].partition("/")[2][:3] for row in plant.status()} == {"Own"}
        for settings in [{"query": "SELECT * FROM Secrets"}, {"stream": "Secrets"}]:
            with refused("read on 'Secrets'"):
                plant.create_table("OwnLeak", **settings)
        with refused("every table"):
            plant._call("create_table", name="OwnLeak", settings=[["stream", "Secrets"]])
        site.owner.supervise("OwnedByOthers")
        with refused("every table"):
            plant.drop("OwnedByOthers")
        plant.drop("OwnBest")


def test_a_rule_does_only_what_its_maker_may(site):
    with site.connect("cat") as plant, site.connect("bob") as other:
        plant.create_stream("OwnTicks", "symbol string")
        rule = {"query": "SELECT * FROM OwnTicks"}
        for more in [
            {"query": "SELECT * FROM Quotes"},
            {"actions": [{"publish": "Secrets"}]},
            {"actions": [{"delete": "SELECT * FROM QuotesOfSecrets"}]},
            {"actions": [{"command": "true"}]},
        ]:
            with refused():
                plant.create_alert("mine", **rule | more)
        plant.create_alert("mine", **rule)
        assert [each["name"] for each in plant.alerts()] == ["mine"]
        for call in (lambda: other.drop("alert/mine"), lambda: other.create_alert("mine", replace=True, **rule)):
            with refused():
                call()
        plant.drop("alert/mine")


def test_the_sessions_table_names_the_user(site):
    with site.connect("ann") as plant, plant.live("SELECT bid FROM Quotes"):
        asked = site.owner.query("SELECT User FROM LVSessionQueries WHERE Query = 'SELECT bid FROM Quotes'")
        assert asked.to_dicts() == [{"User": "ann"}]


def test_only_an_admin_spawns_and_only_what_the_node_can_import(site, tmp_path):
    (tmp_path / "smuggled.py").write_text("import tickplant\nclass Actor(tickplant.Actor): ...")
    with site.connect("root") as plant, site.connect("ann") as other:
        ref = plant.spawn(Echo, name="echo")
        assert ref.ask("you").ask("hello") == "hello"
        with refused():
            type(ref)(other._address, ref.name).ask("hello")
        plant._locate = lambda path: ({"actor_class": path, "search_path": [str(tmp_path)]}, "a guess")
        with pytest.raises(tickplant.ActorError, match="cannot be imported on its node"):
            plant.spawn("smuggled:Actor")
        for method in ("halt", "run_pairs", "sessions", "unheard_of"):
            with refused("no role lets"):
                plant._call(method)


def test_every_listed_method_exists_and_takes_bad_arguments_calmly(site):
    with site.connect("root") as plant:
        for method in METHODS.keys() - {"ping"}:
            with pytest.raises(tickplant.Error) as error:
                plant._call(method, name=7, settings=7, sql=7, nonsense=7)
            assert "has no method" not in str(error.value)
        plant._call("ping")


def test_a_user_replays_only_their_own_messages(site, monkeypatch):
    site.owner.publish("Fills", [("ann", 0), ("bob", 1)])
    for key, user, n in [("ann", "ann", 0), ("root", "bob", 1)]:
        with site.connect(key) as plant, plant.replay_session(user) as session:
            session.resume("X")
            assert next(event for event in session if event.kind == "message").row["n"] == n
    monkeypatch.setenv("TICKPLANT_PASSWORD", TOKEN)
    ran = cli("--key-file", site.key("desk"), "replay", "X", "--user", "ann", "--format", "csv", url=site.url)
    assert ran.stdout.endswith(",ann,0\n"), ran.stderr
    monkeypatch.undo()
    with site.connect("ann") as plant, plant.replay_session("bob") as session, refused("only their own"):
        session.subscribe("X")


def test_producers_and_locks_are_their_users_own(site):
    with site.connect("bob") as bob, site.connect("cat") as cat, site.connect("root") as root:
        site.owner.writer("Quotes", producer="the plant's").close()
        first = bob.writer("Quotes", producer="venue")
        for name, whose in [("venue", "bob"), ("the plant's", "the plant")]:
            with refused(f"belongs to {whose}"):
                cat.writer("Quotes", producer=name)
        first.write([("D", 1.0)], cursor=b"1")
        first.close()
        assert bob.writer("Quotes", producer="venue").cursor == root.writer("Quotes", producer="venue").cursor == b"1"
        with bob.lock("Quotes") as lock:
            bob.publish("Quotes", [("D", 2.0)])
            with pytest.raises(tickplant.LockedError, match="bob: "):
                cat.publish("Quotes", [("D", 3.0)])
            for token in (standing_of(cat._address, "Quotes", 10).lock, lock._lease.token):
                with pytest.raises(tickplant.FencedError), Writer(cat._address, "Quotes", 10, lock=token) as writer:
                    writer.write([("D", 3.0)])


def test_an_anonymous_producer_is_not_reached_by_its_name(site):
    with site.connect("bob") as bob, bob.writer("Quotes") as writer:
        writer.write([("E", 1.0)])
        writer.flush()
        path, port, ticket = site.redirect("cat", "append", "stream/Quotes")
        with site.dial(site.key("cat"), port) as line:
            word, welcome = line.greet("append", path, writer._producer.hello() | {"acknowledged": 0}, ticket=ticket)
            assert (word, welcome["stored"]) == ("welcome", 0)
            for nonsense in ({"instance": [1]}, {"lock": 7}, {"placement": 7}, {"producer": None}):
                assert line.greet("append", path, Producer().hello() | nonsense, ticket=ticket)[0] == "error"


def test_going_straight_to_an_actor_gains_nothing(site):
    path, port, ticket = site.redirect("ann", "follow", "stream/Quotes")
    other_path, other_port, others = site.redirect("root", "follow", "stream/Secrets")
    with site.dial(site.key("ann"), port) as line:
        assert line.greet("follow", path, CREDIT | {"start": "now"}, ticket=ticket)[0] == "welcome"
        for conversation, request, proof in [
            ("follow", CREDIT, {}),
            ("follow", CREDIT, {"membership": bytes(32)}),
            ("follow", CREDIT, {"secret": TOKEN}),
            ("follow", CREDIT, {"ticket": ticket.replace(b"list", b"lust")}),
            ("call", {}, {"ticket": ticket}),
            ("append", Producer().hello(), {"ticket": ticket}),
        ]:
            assert line.greet(conversation, path, request, who="table/Quotes", **proof)[0] == "retry"
        for request in ({"base": "x"}, {"reach": ["x", "x", []]}, {"standing": True, "base": "x"}):
            assert line.greet("follow", path, CREDIT | request, ticket=ticket)[1][0] == "AccessError"
    with site.dial(site.key("ann"), other_port) as line:
        for shown in (ticket, others):
            assert line.greet("follow", other_path, CREDIT, ticket=shown)[0] == "retry"
    path, port, ticket = site.redirect("ann", "follow", "table/QuotesOfSecrets")
    with site.dial(site.key("ann"), port) as line:
        for request in ({"state": True}, {"rows": True}):
            assert line.greet("follow", path, CREDIT | request, ticket=ticket)[1][0] == "AccessError"


def test_the_node_sends_no_one_to_what_they_did_not_earn(site):
    with site.owner.live(JOIN.format("Secrets")), site.dial(site.key("bob")) as line:
        process = [row["name"] for row in site.owner.status() if row["kind"] == "query"][-1]
        for conversation, target, request in [
            ("follow", process, {}),
            ("follow", "Secrets", {}),
            ("follow", "query", {"sql": "SELECT * FROM Secrets"}),
            ("append", "stream/LVAlerts", {}),
            ("gossip", "stream/Quotes", {}),
        ]:
            assert line.greet(conversation, target, request, who="alert/x")[1][0] == "AccessError"


def test_a_table_answers_from_its_own_rows_whatever_the_query_names(site):
    with site.connect("ann") as plant:
        route = plant._route("SELECT * FROM Quotes")
        plant._routes = lambda sql: route._replace(sql=sql, parsed=b"")
        assert plant.query("SELECT bid FROM Secrets WHERE symbol = 'A'").to_dicts() == [{"bid": 1.0}]


def test_a_ticket_lapses(monkeypatch):
    terms, visitor = tickets.Terms(b"m", b"s", stamps=[b"1"]), tickets.Visitor(None, "ann", b"1")
    assert terms.read(ticket := terms.issue("path", "follow", visitor, ["read"])).rights == ["read"]
    assert tickets.Terms(b"m", b"another node's", stamps=[b"1"]).read(ticket) is None
    monkeypatch.setattr(tickets, "TICKET_SECONDS", 0)
    assert terms.read(terms.issue("path", "follow", visitor, ["read"])) is None


def test_users_who_come_or_lose_a_role_at_a_reload(tmp_path, site):
    def edit(more):
        (tmp_path / "tickplant.conf").write_text(f'streams.T {{ fields = "n int" }}\n{more}')

    edit("")
    with tickplant.start(tmp_path, log_level="off") as owner, tickplant.connect(owner.url) as anyone:
        with refused("has no keys"):
            tickplant.connect(owner.url, key_file=site.key("ann"))
        following, own = anyone.follow("T"), owner.follow("T")
        edit(f'roles.r {{ read = [T] }}\nusers.ann {{ roles = [r], token = "{TOKEN}" }}')
        owner.reload()
        with refused("needs a login"):
            following.next(timeout=30)
        with tickplant.connect(owner.url, token=TOKEN) as ann:
            following = ann.follow("T")
            edit(f'users.ann {{ token = "{TOKEN}" }}')
            owner.reload()
            with refused():
                following.next(timeout=30)
        owner.publish("T", [(1,)])
        assert own.next(timeout=30).to_dicts() == [{"n": 1}]
