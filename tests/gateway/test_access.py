"""Logins and rights, on a node with users."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickplant
from tests.gateway.clients import client_of, error_of, watching
from tests.helpers import kill_and_await_successor
from tickplant.actors.gateway import logins
from tickplant.project.access import Access, User
from tickplant.project.passwords import hash_password

ROLES = {
    "nobody": "",
    "reader": 'read = ["Open*"]',
    "writer": "publish = [Open, OpenCopy]",
    "keeper": "admin = [Open]",
    "root": 'admin = ["*"]',
}
TABLES = """
tables.Open { fields = ["id int", "at timestamp"], key = [id], time = at }
tables.Secret { fields = ["id int", "at timestamp"], key = [id], time = at }
tables.OpenCopy { stream = Secret }
tables.OpenCount { query = "SELECT count() AS n FROM Secret" }
streams.Left { fields = ["id int", "at timestamp"], time = at }
tables.Joined { query = "SELECT l.id FROM Left l ASOF JOIN Left r USING (id, at)", lateness = 5 }
alerts.Secret { query = "SELECT * FROM Secret" }
"""
WITHOUT_LOGIN = {"/login", "/logout", "/healthz", "/readyz"}
FOR_ANY_USER = {"/me", "/openapi.json"}


def token_of(name):
    return f"{name}-0123456789abcdef"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    users = [f"roles.{name} {{ {grants} }}" for name, grants in ROLES.items()]
    users += [f'users.{name} {{ roles = [{name}], token = "{token_of(name)}" }}' for name in ROLES]
    users += [f'users.ann {{ roles = [reader], password-hash = "{hash_password("pä:ss")}" }}']
    users += ['users.bob { roles = [reader], password = "first" }']
    (folder / "tickplant.conf").write_text("\n".join([TABLES, *users]))
    return folder


@pytest.fixture(scope="module")
def plant(project):
    with tickplant.start(project, http_port=0) as plant:
        yield plant


@pytest.fixture
def as_(http):
    def switch(name):
        http.headers["Authorization"] = f"Bearer {token_of(name)}"
        return http

    return switch


def test_every_route_refuses_a_stranger_and_a_user_without_the_role(plant, http, as_):
    paths = as_("nobody").get("/openapi.json").json()["paths"]
    values = {"name": "Secret", "kind": "table", "action": "stop"}
    routes = [(method, path) for path, methods in paths.items() for method in methods if path not in WITHOUT_LOGIN]
    assert len(routes) > 10
    for method, template in routes:
        path, body = template.format_map(values), {"query": "SELECT * FROM Secret"} if "alerts" in template else []
        http.headers.pop("Authorization", None)
        assert http.request(method, path, json=body).headers["WWW-Authenticate"].startswith("Basic")
        error_of(as_("stranger").request(method, path, json=body), 401)
        if template not in FOR_ANY_USER:
            for name in ("nobody", "reader", "writer", "keeper") if "{" in template else ("nobody",):
                assert error_of(as_(name).request(method, path, json=body), 403)["kind"] == "forbidden"
    error_of(as_("keeper").get(plant.http_url + "/metrics"), 403)
    assert as_("root").get(plant.http_url + "/metrics").status_code == 200


@pytest.mark.parametrize("route", ["tuples", "tuples/live"])
def test_every_source_of_a_query_needs_the_right(as_, route):
    for source in [
        "Secret",
        "Open JOIN Secret USING (id)",
        "Joined.late",
        "LVSessions",
        "Absent",
        "Open JOIN Absent USING (id)",
    ]:
        error_of(as_("reader").get(f"/tables/Open/{route}", params={"query": f"SELECT * FROM {source}"}), 403)
    error_of(as_("writer").get(f"/tables/Open/{route}"), 403)


def test_a_live_query_is_not_shared_with_one_who_may_not_read_it(as_):
    with watching(as_("root"), sql := "SELECT * FROM Secret") as live:
        live.step()
        error_of(as_("reader").get("/tables/Open/tuples/live", params={"query": sql}), 403)
        [session] = (
            as_("root")
            .get("/tables/x/tuples", params={"query": "SELECT * FROM LVSessions WHERE LastRequest LIKE '%/live%'"})
            .json()["data"]
        )
        assert (session["User"], session["Type"], session["Host"]) == ("root", "http", "127.0.0.1")


def test_nothing_names_a_table_that_the_user_may_not_list(plant, as_):
    http = as_("reader")
    assert [each["name"] for each in http.get("/tables").json()] == ["Open", "OpenCopy", "OpenCount"]
    assert http.get("/tables/OpenCount/tuples").json()["data"] == [{"n": 0}]
    for path in ["", "/OpenSecret", "/OpenSecret/tuples", "/Secre/tuples", "/OpenCopy", "/OpenCount"]:
        assert not re.search(r"\bSecret", http.get("/tables" + path).text), path
    assert "Secret" not in as_("writer").post("/tables/OpenCopy/tuples", json=[]).text
    assert "Secret" in as_("root").get("/tables/OpenCount").json()["query"]


def test_writing_needs_the_right_on_the_stream_too(plant, as_):
    assert as_("writer").post("/tables/Open/tuples", json=[{"id": 1}]).status_code == 200
    error_of(as_("reader").post("/tables/Open/tuples", json=[{"id": 2}]), 403)
    for method in ("POST", "DELETE"):
        error_of(as_("writer").request(method, "/tables/OpenCopy/tuples", json=[{"id": 2}]), 403)
    by_query = {"query": "SELECT * FROM Open"}
    error_of(as_("writer").delete("/tables/Open/tuples", params=by_query), 403)
    error_of(as_("keeper").delete("/tables/Open/tuples", params={"query": "SELECT * FROM Secret"}), 403)
    assert as_("keeper").delete("/tables/Open/tuples", params=by_query).json() == {"rows_deleted": 1}
    assert len(plant.read("Secret")) == 0


def test_the_keeper_of_a_table_controls_only_its_actors(as_):
    http = as_("keeper")
    assert [each["name"] for each in http.get("/actors").json()] == ["stream/Open", "table/Open"]
    assert http.post("/actors/table/Open/restart").json()["state"] == "running"
    for name in ("gateway/http", "table/OpenCopy", "adapter/Open"):
        error_of(http.post(f"/actors/{name}/restart"), 403)


def test_a_rule_may_do_only_what_its_maker_may(as_):
    http, rule = as_("keeper"), {"query": "SELECT * FROM Open WHERE id > 100"}
    for refused in [
        {"query": "SELECT * FROM Open JOIN Secret USING (id)"},
        {"cron": "0 0 1 1 *"},
        rule | {"actions": [{"publish": "Secret"}]},
        rule | {"actions": [{"delete": "SELECT * FROM Secret WHERE id = $id"}]},
        rule | {"actions": [{"webhook": "http://127.0.0.1:1/"}]},
        rule | {"actions": [{"email": "desk@example.com"}]},
        rule | {"actions": [{"command": "page"}]},
        {"xml": '<alert-rule><alert-query-config table="Secret"/></alert-rule>'},
    ]:
        error_of(http.put("/alerts/Mine", json=refused), 403)
    error_of(http.put("/alerts/Secret", json=rule), 403)
    assert http.put(
        "/alerts/Mine", json=rule | {"actions": [{"delete": "SELECT * FROM Open WHERE id = $id"}]}
    ).is_success
    assert [each["name"] for each in http.get("/alerts").json()] == ["Mine"]
    assert "Secret" not in http.get("/alerts/Secre").text
    assert http.delete("/alerts/Mine").status_code == 204


def test_passwords(plant, http):
    with ThreadPoolExecutor(12) as pool:
        users = list(pool.map(lambda _: http.get("/me", auth=("ann", "pä:ss")).json(), range(12)))
    assert all(
        (each["name"], each["rights"]["read"], each["rights"]["admin"]) == ("ann", ["Open*"], []) for each in users
    )
    error_of(http.get("/me", headers={"Authorization": "Basic !a"}), 401)
    for guess in range(20):
        if (response := http.get("/me", auth=("ann", f"guess {guess}"))).status_code != 401:
            break
    assert guess >= 5 and error_of(response, 429) and response.headers["Retry-After"]
    error_of(http.get("/me", auth=("ann", "pä:ss")), 429)


def test_a_cookie_outlasts_the_gateway_but_not_the_password(project, plant, http):
    refused = http.post("/login", json={"name": "bob", "password": "wrong"}, headers={"Sec-Fetch-Mode": "cors"})
    assert error_of(refused, 401) and refused.headers["WWW-Authenticate"].startswith("Bearer") and not http.cookies
    cookie = http.post("/login", json={"name": "bob", "password": "first"}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    kill_and_await_successor(plant, "gateway/http")
    assert http.get("/me").json()["name"] == "bob"
    with client_of(plant.http_url) as other:
        as_root = cookie.partition(";")[0].replace(b"bob".hex() + ".", b"root".hex() + ".")
        error_of(other.get("/me", headers={"Cookie": as_root}), 401)
        other.post("/login", json={"token": token_of("root")})

        assert plant.reload()["restarted"] == []
        (conf := project / "tickplant.conf").write_text(conf.read_text().replace("first", "second"))
        assert plant.reload()["restarted"] == ["gateway/http"]
        error_of(http.get("/me"), 401)
        assert other.get("/me").json()["name"] == "root"
        other.post("/logout")
        error_of(other.get("/me"), 401)


def test_a_cookie_expires(monkeypatch):
    keeper = logins.Logins(Access({"ann": (ann := User("ann"))}), b"key", 1)
    assert keeper._by_cookie(cookie := keeper.cookie_for(ann)) is ann
    monkeypatch.setattr(logins, "time", lambda: time.time() + logins.COOKIE_SECONDS + 1)
    assert keeper._by_cookie(cookie) is None


def test_a_liveview_publisher_cannot_delete_by_a_control_field(tmp_path):
    files = {
        "ldm.configuration.ldmclientapilistener": "ClientAPIListener { authenticationRealmName = R }",
        "dtm.configuration.security": """
            LocalAuthenticationRealm { name = R, initialPrincipals = [{ userName = feed, password = pw, roles = [F] }] }
            RoleToPrivilegeMappings.privileges.F = [{ privilege = LiveViewTablePublish, resource = T }]""",
    }
    (folder := tmp_path / "src/main/configurations").mkdir(parents=True)
    for kind, text in files.items():
        (folder / f"{kind}.conf").write_text(f'type = "com.tibco.ep.{kind}"\nconfiguration {{\n{text}\n}}')
    (tmp_path / "tickplant.conf").write_text('tables.T { fields = ["id int"], key = [id] }')
    with tickplant.start(tmp_path, http_port=0) as plant, client_of(plant.http_url, auth=("feed", "pw")) as http:
        assert http.post("/tables/T/tuples", json=[{"id": 1, "CQSDelete": False}]).json() == {"rows_stored": 1}
        error_of(http.post("/tables/T/tuples", json=[{"id": 1, "CQSDelete": True}]), 403)
        assert len(plant.query("SELECT * FROM T")) == 1
