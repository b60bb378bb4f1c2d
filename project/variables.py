"""`${NAME:-default}` and `${file:PATH}`, which HOCON lacks, and so are put in before it is parsed."""

import os
import re
from pathlib import Path
from typing import Any

from tickplant.project.files import FileError, read_text

_SECRET_SETTING = re.compile(r"(pass(word|wd|phrase)|secret|token|credentials|(api|access|private|secret).?key)$", re.I)
_SECRET_VARIABLE = re.compile(rf"{_SECRET_SETTING.pattern}|_(key|pass|pwd?)$", re.I)

_VARIABLE = re.compile(r'\$\{(\??)(?:file:([^}\n]+)|([\w.-]+)(?::-((?:"[^"\n]*"|[^}\n])*))?)\}')
_STRING = r'"""(?s:.*?)"""|"(?:\$\{[^}\n]{0,1000}\}|\\.|[^"\\\n])*+"'
_COMMENT = r"(?:(?P<address>(?<=\w:)//\w)|#|//)[^\n]*"
_TOKEN = re.compile(rf"{_COMMENT}|(?P<string>{_STRING})|(?P<variable>\$\{{[^}}\n]{{0,1000}}\}})")
# Such a value is a number or a truth value, as it would be if it were typed there, and loses nothing by that.
_PLAIN = re.compile(r"true|false|-?(0|[1-9][0-9]{0,14})")
_MARK = re.compile("\ue000([0-9]+)\ue001")
# LiveView's launcher sets this one.
_LIVEVIEW_DEFAULTS = {"EP_NODE_NAME": "local"}


class Variables:
    """A value stays text whatever it holds: a mark stands in for it until the file has been parsed."""

    def __init__(self, is_liveview: bool) -> None:
        """LiveView's dialect has no references to other settings, and has variables inside strings too."""
        self._is_liveview = is_liveview
        self._values: dict[str, str] = {}
        self.secrets: set[str] = set()
        self.faults: list[FileError] = []
        self.doubts: list[FileError] = []

    def mark(self, text: str, path: Path) -> str:
        def found(reason: str, token: re.Match[str]) -> FileError:
            return FileError(reason, path, text.count("\n", 0, token.start()) + 1)

        def replace_token(token: re.Match[str]) -> str:
            if token["address"]:
                self.faults.append(found("// begins a comment, so put this address in quotes", token))
            if token["variable"] or (token["string"] and self._is_liveview):
                return _VARIABLE.sub(lambda variable: replace(variable, token), token[0])
            for each in _VARIABLE.finditer(token["string"] or ""):
                if each[2] or each[4] is not None or each[3] in os.environ or _SECRET_VARIABLE.search(each[3]):
                    self.doubts.append(found("inside quotes, ${...} is plain text; put it outside them", token))
            return token[0]

        def replace(variable: re.Match[str], token: re.Match[str]) -> str:
            try:
                return self._text_for(variable, path.parent, is_quoted=bool(token["string"]))
            except (FileError, KeyError) as error:
                self.faults.append(found(unset(variable[3]) if isinstance(error, KeyError) else str(error), token))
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
            (value := _MARK.sub(lambda mark: self._values.get(mark[0], mark[0]), value)).encode()
        if is_secret and not isinstance(value, bool | None):
            self.secrets.add(str(value))
        return value

    def _text_for(self, variable: re.Match[str], folder: Path, is_quoted: bool) -> str:
        is_optional, file, name, default = variable.groups()
        if file is not None:
            return self._marked(read_text(folder / os.path.expanduser(file.strip())).strip(), is_secret=True)
        value, is_secret = os.environ.get(name), bool(_SECRET_VARIABLE.search(name))
        if default is None and not self._is_liveview:
            # It may name another setting, so it is left to the parser, which falls back on the environment.
            self.secrets |= {value} if value and is_secret else set()
            return variable[0]
        if not value and default is not None:
            if default.startswith(('"', "[")):
                return default.strip('"') if is_quoted else default
            value, is_secret = default.strip(), False
        elif value is None:
            value = "" if is_optional else _LIVEVIEW_DEFAULTS[name]
        return value if _PLAIN.fullmatch(value) and not is_secret else self._marked(value, is_secret)

    def _marked(self, value: str, is_secret: bool) -> str:
        self.secrets |= {value} if is_secret else set()
        self._values[mark := f"\ue000{len(self._values)}\ue001"] = value
        return mark


def unset(name: str) -> str:
    return f"{name} is not set; set it in the environment, or write ${{{name}:-default}}"
