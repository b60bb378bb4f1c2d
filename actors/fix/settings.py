"""The settings of a FIX session, which every adapter that has one shares."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from tickplant.actors.fix.message import is_sendable
from tickplant.actors.fix.session import Terms
from tickplant.tuples.errors import SettingError

if TYPE_CHECKING:
    import ssl

_VERSIONS = ("FIX.4.2", "FIX.4.3", "FIX.4.4", "FIXT.1.1")
_SENT = ("sender_comp_id", "target_comp_id", "sender_sub_id", "target_sub_id", "user", "password")


@dataclass(kw_only=True)
class SessionSettings:
    host: str
    port: int
    sender_comp_id: str
    target_comp_id: str
    sender_sub_id: str | None = None
    target_sub_id: str | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    version: str = "FIX.4.4"
    heartbeat: timedelta = timedelta(seconds=30)
    reset_on_logon: bool = True
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        if not 0 < self.port < 65536:
            raise SettingError("port is from 1 to 65535", "port")
        for name in _SENT:
            if (value := getattr(self, name)) is not None and not is_sendable(value):
                raise SettingError(f"{name.replace('_', '-')} cannot be empty, or hold the character SOH", name)
        if self.version not in _VERSIONS:
            raise SettingError(f"version is one of {', '.join(_VERSIONS)}", "version")
        if self.heartbeat.microseconds or not 1 <= self.heartbeat.total_seconds() <= 3600:
            raise SettingError("heartbeat is a whole number of seconds, from 1s to 1h", "heartbeat")
        for name in ("ca_file", "cert_file", "key_file"):
            if getattr(self, name) and not self.tls:
                raise SettingError(f"{name.replace('_', '-')} needs tls = true", name)
        if self.key_file and not self.cert_file:
            raise SettingError("key-file needs cert-file", "key_file")

    def terms(self) -> Terms:
        return Terms(
            self.sender_comp_id,
            self.target_comp_id,
            int(self.heartbeat.total_seconds()),
            self.user,
            self.password,
            self.reset_on_logon,
            self.version,
            self.sender_sub_id,
            self.target_sub_id,
        )

    def tls_context(self) -> ssl.SSLContext | bool:
        if not self.tls:
            return False
        import ssl

        files = f"ca-file {self.ca_file}"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                files = f"cert-file {self.cert_file} and its key, which must not be encrypted"
                # Without a password, OpenSSL would ask the terminal for one.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise OSError(f"cannot use {files}: {error.strerror or error}") from None
        return context
