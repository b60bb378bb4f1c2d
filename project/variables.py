"""`${NAME:-default}` and `${file:PATH}`, which HOCON lacks, and so are put in before it is parsed."""

import os
import re
from pathlib import Path
from typing import Any

from tickplant.project.files import FileError, read_text

_SECRET_SETTING = re.compile(
    r"(password|passwd|passphrase|secret|token|credentials|(api|access|private|secret).?key)$", re.IGNORECASE
)
_SECRET_VARIABLE = re.compile(rf"{_SECRET_SETTING.pattern}|_key$", re.IGNORECASE)

_VARIABLE = re.compile(r'\$\{(\??)(?:file:([^}\n]+)|([\w.-]+)(?::-((?:"[^"\n]*"|[^}\n])*))?)\}')
_STRING = r'"""(?s:.*?)"""|"(?:\$\{[^}\n]{0,1000}\}|\\.|[^"\\\n])*+"'
_TOKEN = re.compile(rf"(?:#|//)[^\n]*|(?P<string>{_STRING})|(?P<variable>\$\{{[^}}\n]{{0,1000}}\}})")
# Such a value may as well be a number or a truth value, as it would be if it were typed there.
_PLAIN = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_MARK = re.compile("\ue000([0-9]+)\ue001")


class Variables:
    """A value stays text whatever it holds: a mark stands in for it until the file has been parsed."""

    def __init__(self, is_liveview: bool) -> None:
        """LiveView's dialect has no references to other settings, and has variables inside strings too."""
        self._is_liveview = is_liveview
        self._values: list[str] = []
        self.secrets: set[str] = set()
        self.faults: list[FileError] = []

    def mark(self, text: str, path: Path) -> str:
        def replace_token(token: re.Match[str]) -> str:
            if not token["variable"] and not (token["string"] and self._is_liveview):
                return token[0]
            return _VARIABLE.sub(lambda variable: replace(variable, token), token[0])

        def replace(variable: re.Match[str], token: re.Match[str]) -> str:
            try:
                return self._text_for(variable, path.parent, is_quoted=bool(token["string"]))
            except (FileError, KeyError) as error:
                remedy = f"is not set; set it in the environment, or write ${{{variable[3]}:-default}}"
                reason = f"{variable[3]} {remedy}" if isinstance(error, KeyError) else str(error)
                self.faults.append(FileError(reason, path, text.count("\n", 0, token.start()) + 1))
                return "unset"

        return _TOKEN.sub(replace_token, text)

    def fill(self, value: Any, is_secret: bool = False) -> Any:
        """Puts the values in place of their marks, and notes those of settings that are named like secrets."""
        if isinstance(value, dict):
            return {
                self.fill(name): self.fill(each, is_secret or bool(_SECRET_SETTING.search(name)))
                for name, each in value.items()
            }
        if isinstance(value, list):
            return [self.fill(each, is_secret) for each in value]
        if isinstance(value, str):
            value = _MARK.sub(lambda mark: self._values[int(mark[1])], value)
        if is_secret and isinstance(value, str):
            self.secrets.add(value)
        return value

    def _text_for(self, variable: re.Match[str], folder: Path, is_quoted: bool) -> str:
        is_optional, file, name, default = variable.groups()
        if file is not None:
            return self._marked(read_text(folder / Path(file.strip()).expanduser()).strip(), is_secret=True)
        value, is_secret = os.environ.get(name), bool(_SECRET_VARIABLE.search(name))
        if default is None and not self._is_liveview:
            # It may name another setting, so it is left to the parser, which falls back on the environment.
            self.secrets |= {value} if value and is_secret else set()
            return variable[0]
        if value or (value is not None and default is None):
            return value if _PLAIN.fullmatch(value) and not is_secret else self._marked(value, is_secret)
        if default is None and not is_optional:
            raise KeyError(name)
        return (default or "").strip('"') if is_quoted else default or '""'

    def _marked(self, value: str, is_secret: bool) -> str:
        self.secrets |= {value} if is_secret else set()
        self._values.append(value)
        return f"\ue000{len(self._values) - 1}\ue001"
