"""Who is asking: by password, token or cookie."""

import asyncio
import base64
import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from time import monotonic, time

from starlette.requests import HTTPConnection

from tickplant.actors.gateway.refusals import RequestError, busy
from tickplant.project.access import ANYONE, Access, User

COOKIE_SECONDS = 12 * 3600
_REMEMBERED_SECONDS = 300
_MAX_CHECKS = 32
_MAX_CHECKS_PER_ADDRESS = 8
# After this many wrong passwords for one name from one address, each further one must wait its turn.
_FREE_FAILURES = 5
_FAILURE_SECONDS = 10
_MAX_NOTED = 10_000


class Logins:
    def __init__(self, access: Access, key: bytes, port: int) -> None:
        self._access, self._key = access, key
        self.is_needed = access.needs_login
        # A browser sends a host's cookies to all its ports.
        self.cookie_name = f"tickplant-{port}"
        self._thread = ThreadPoolExecutor(1, "passwords")
        # By a digest of the name and the password.
        self._checks: dict[str, tuple[str, asyncio.Future[User | None]]] = {}
        self._remembered: dict[str, tuple[User, float]] = {}
        # By address and name, when all its failures will have been forgiven.
        self._forgiven_at: dict[tuple[str, str], float] = {}

    async def user_of(self, connection: HTTPConnection) -> User:
        if not self.is_needed:
            return ANYONE
        scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            user = self._access.by_token(credentials.strip())
        elif scheme.lower() == "basic":
            try:
                name, _, password = base64.b64decode(credentials).decode().partition(":")
            except ValueError:
                raise refusal(connection, "Basic credentials are NAME:PASSWORD, as UTF-8 in base64") from None
            user = await self.by_password(connection, name, password)
        elif (user := self._by_cookie(connection.cookies.get(self.cookie_name, ""))) is None:
            raise refusal(connection, "log in first: give a name and password as Basic, or a token as Bearer")
        if user is None:
            raise refusal(connection, "the name, password or token is wrong")
        return user

    def by_token(self, token: str) -> User | None:
        return self._access.by_token(token)

    async def by_password(self, connection: HTTPConnection, name: str, password: str) -> User | None:
        address, digest = connection.client.host if connection.client else "", self._sign("password", name, password)
        if digest not in self._checks:
            # Before what is remembered, or a guess could be tested without waiting.
            self._check_failures(who := (address, name[:256]))
            user, until = self._remembered.get(digest, (None, 0))
            if monotonic() < until:
                return user
            addresses = [each for each, _ in self._checks.values()]
            if len(addresses) >= _MAX_CHECKS or addresses.count(address) >= _MAX_CHECKS_PER_ADDRESS:
                raise busy("too many passwords are being checked", 429)
            check = asyncio.get_running_loop().run_in_executor(self._thread, self._access.by_password, name, password)
            check.add_done_callback(lambda _: self._note(digest, who, check.result()))
            self._checks[digest] = address, check
        return await asyncio.shield(self._checks[digest][1])

    def cookie_for(self, user: User) -> str:
        return self._cookie(user, str(int(time()) + COOKIE_SECONDS))

    def _cookie(self, user: User, expiry: str) -> str:
        signature = self._sign("cookie", user.name, expiry, user.password_hash, user.token_hashes)
        return f"{user.name.encode().hex()}.{expiry}.{signature}"

    def _by_cookie(self, cookie: str) -> User | None:
        try:
            name, expiry, _ = cookie.split(".")
            user = self._access.users[bytes.fromhex(name).decode()]
            is_sound = hmac.compare_digest(cookie.encode(), self._cookie(user, expiry).encode())
            return user if is_sound and time() < int(expiry) else None
        except (ValueError, KeyError):
            return None

    def _sign(self, *parts: object) -> str:
        return hmac.digest(self._key, json.dumps(parts).encode(), "sha256").hex()

    def _check_failures(self, who: tuple[str, str]) -> None:
        wait = self._forgiven_at.get(who, 0) - monotonic() - (_FREE_FAILURES - 1) * _FAILURE_SECONDS
        if wait > 0:
            seconds = str(int(wait) + 1)
            raise RequestError(429, f"too many wrong passwords; try again in {seconds} s", {"Retry-After": seconds})

    def _note(self, digest: str, who: tuple[str, str], user: User | None) -> None:
        del self._checks[digest]
        if user is not None:
            self._remembered[digest] = user, monotonic() + _REMEMBERED_SECONDS
            return
        self._forgiven_at[who] = max(self._forgiven_at.pop(who, 0), monotonic()) + _FAILURE_SECONDS
        if len(self._forgiven_at) > _MAX_NOTED:
            del self._forgiven_at[next(iter(self._forgiven_at))]


def refusal(connection: HTTPConnection, message: str) -> RequestError:
    """A challenge of Basic would make a browser put its own dialogue over the page's."""
    is_script = connection.headers.get("sec-fetch-mode", "navigate") != "navigate" or "referer" in connection.headers
    challenge = 'Bearer realm="tickplant"' if is_script else 'Basic realm="tickplant", charset="UTF-8"'
    return RequestError(401, message, {"WWW-Authenticate": challenge})
