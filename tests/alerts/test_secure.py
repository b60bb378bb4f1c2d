"""Webhooks and mail over TLS, and with a login, to receivers on loopback."""

import socket
import ssl
from contextlib import contextmanager

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

import tickplant
from tests.alerts.rig import await_deliveries, recorded, webhook_receiver
from tickplant.node.checking import check_project
from tickplant.project.problems import Level

AUTHORITY = trustme.CA()
PASSWORD = "hunter2-mail"


def context_for(host, authority=AUTHORITY):
    authority.issue_cert(host).configure_cert(context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
    return context


@contextmanager
def mail_receiver(security, host):
    """It takes mail only after a login, and refuses any that says `refuse`."""

    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            if b"refuse" in envelope.content:
                return "552 too large"
            self.append(session.authenticated)
            return "250 OK"

    def log_in(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"plant", PASSWORD.encode()), handled=False)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    terms = {"ssl_context" if security == "tls" else "tls_context": context_for(host)}
    terms |= {"auth_require_tls": security != "tls", "authenticator": log_in}
    server = Controller(Inbox(), "127.0.0.1", port, **terms)
    server.start()
    try:
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def allow(alerting):
        (folder / "tickplant.conf").write_text(f"alerting {{ {alerting} }}")
        plant.reload()

    folder = tmp_path_factory.mktemp("project")
    (folder / "tickplant.conf").write_text("")
    AUTHORITY.cert_pem.write_to_path(folder / "ca.pem")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(folder / "ca.pem"))
        with tickplant.start(folder) as plant:
            plant.create_table("Q", "symbol string", key="symbol")
            plant.publish("Q", [("refuse",), ("A",)])
            yield plant, allow


def test_a_webhook_goes_only_to_a_receiver_that_proves_its_name(site):
    plant, allow = site
    with (
        webhook_receiver(context_for("127.0.0.1")) as sound,
        webhook_receiver(context_for("other.example")) as misnamed,
        webhook_receiver(context_for("127.0.0.1", trustme.CA())) as unknown,
    ):
        allow('webhook-hosts = ["127.0.0.1"]')
        actions = [{"webhook": f"https://{each.host}/x", "give_up_after": 0} for each in (sound, misnamed, unknown)]
        plant.create_alert("hooks", query="SELECT * FROM Q", actions=actions)
        await_deliveries(plant, "hooks", 2)
        assert all(
            "certificate verify failed" in each["Error"] for each in await_deliveries(plant, "hooks", 4, "failed")
        )
        assert (len(sound.requests), misnamed.requests, unknown.requests) == (2, [], [])
    plant.drop("alert/hooks")


@pytest.mark.parametrize(
    ("security", "host", "password", "error"),
    [
        ("starttls", "127.0.0.1", PASSWORD, None),
        ("tls", "127.0.0.1", PASSWORD, None),
        ("starttls", "127.0.0.1", "hunter2-wrong", "the mail server answered 535 5.7.8"),
        ("starttls", "other.example", PASSWORD, "certificate verify failed"),
        ("tls", "other.example", PASSWORD, "certificate verify failed"),
    ],
)
def test_mail_with_a_login(site, request, security, host, password, error):
    plant, allow = site
    with mail_receiver(security, host) as server:
        terms = f"port = {server.port}, security = {security}, user = plant, password = {password}"
        allow(f'mail {{ host = "127.0.0.1", from = "plant@example.com", {terms} }}')
        plant.create_alert("mail", query="SELECT * FROM Q", actions=[{"email": "desk@example.com"}])
        request.addfinalizer(lambda: plant.drop("alert/mail"))
        if error:
            assert error in await_deliveries(plant, "mail", 1, "retrying")[0]["Error"] and not server.handler
        else:
            # One that is refused for good does not hold up the next.
            assert await_deliveries(plant, "mail", 1, "failed")[0]["Error"] == "the mail server answered 552 too large"
            assert await_deliveries(plant, "mail", 1) and server.handler == [True]
        assert "hunter2" not in repr([recorded(plant, "mail", "LVAlertDeliveries"), plant.status(), plant.alerts()])


def test_a_login_that_could_never_be_sent_is_refused_and_not_shown(tmp_path):
    conf = 'alerting.mail { host = localhost, from = "a@example.com", user = plant, password = "größe" }'
    (tmp_path / "tickplant.conf").write_text(conf, encoding="utf-8")
    [problem] = check_project(tmp_path).project.problems.of(Level.ERROR)
    assert "ASCII" in problem.text and "ö" not in problem.text
