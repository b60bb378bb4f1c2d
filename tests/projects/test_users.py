import pytest

from tests.helpers import cli, shared_file
from tests.projects.projects import problems, write
from tickplant.node.checking import check_project
from tickplant.project.access import Access, Right


def rights_of(user, table):
    return {right.value for right in Right if user.may(right, table)}


@pytest.mark.slow
def test_users_log_in_by_what_the_commands_print(tmp_path):
    token, token_line = cli("token").stdout.splitlines()
    password_line = cli("password", input="pässword\n").stdout.strip()
    conf = f"""
    roles.desk {{ read = "*", publish = [Orders, "Fx*"] }}
    roles.ops.admin = Orders
    users.alice {{ {password_line}, roles = [desk] }}
    users.feed {{ {token_line}, roles = [desk, ops] }}
    """
    built = check_project(write(tmp_path, {"tickplant.conf": conf}))
    access = Access.from_wire(built.access.to_wire())
    alice, feed = access.by_password("alice", "pässword"), access.by_token(token)
    assert rights_of(alice, "FxQuotes") == {"list", "read", "publish", "delete"}
    assert rights_of(alice, "fxQuotes") == rights_of(feed, "*") == {"list", "read"}
    assert rights_of(feed, "Orders") == set(Right)
    assert not any(access.by_password(*each) for each in [("alice", "password"), ("feed", ""), ("bob", "pässword")])
    assert not access.by_token(token[:-1]) and not access.by_token("")


def test_a_realm_applies_when_a_listener_names_it():
    assert not check_project(shared_file("data/liveview/lv-1node")).access.needs_login
    access = check_project(shared_file("data/liveview/table-provider")).access
    assert rights_of(access.by_password("lvadmin", "lvadmin"), "*") == set(Right)
    assert rights_of(access.users["tsall"], "Any") == {"list", "read", "delete"}
    assert rights_of(access.users["internal"], "Any") == {"list", "read", "publish", "delete"}
    assert rights_of(access.users["tsread"], "LVTables") == {"list", "read"}
    assert rights_of(access.users["tsread"], "LVActors") == set()


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("password-hash = hunter2", "what `tickplant password` prints"),
        ("token = hunter2", "at least 16"),
        ("pasword = hunter2", "did you mean 'password'"),
        ("password = hunter2, roles = [desk]", "no role 'desk'"),
        ("roles = []", "give a password-hash"),
    ],
)
def test_a_user_who_could_not_log_in_is_an_error(tmp_path, block, message):
    [found] = problems(tmp_path, {"tickplant.conf": f"users.alice {{ {block} }}"})
    assert message in found and "hunter2" not in found
