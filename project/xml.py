"""XML files as trees whose elements know their lines."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from tickplant.project.files import MAX_DEPTH, FileError, read_bytes


class Element(ElementTree.Element):
    line = 0


class _Builder(ElementTree.TreeBuilder):
    def __init__(self, path: Path) -> None:
        super().__init__(element_factory=Element)
        self._path, self._depth = path, 0
        self.parser = DefusedXMLParser(target=self)
        self.expat = self.parser.parser

    def start(self, tag: Any, attributes: Any, /) -> Any:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise FileError(f"elements nest at most {MAX_DEPTH} deep", self._path, self.expat.CurrentLineNumber)
        element: Any = super().start(tag, attributes)
        element.line = self.expat.CurrentLineNumber
        return element

    def end(self, tag: Any, /) -> Any:
        self._depth -= 1
        return super().end(tag)


def read_xml(path: Path) -> Element:
    """Raises FileError."""
    return parse_xml(read_bytes(path), path)


def parse_xml(content: bytes | str, path: Path) -> Element:
    builder = _Builder(path)
    try:
        builder.parser.feed(content)
        root: Element = builder.parser.close()
    except DefusedXmlException:
        reason = "XML entities are refused, since they can expand without bound; write the text out in full"
        raise FileError(reason, path, builder.expat.CurrentLineNumber) from None
    except ElementTree.ParseError as error:
        line, column = error.position
        reason = f"this is not well-formed XML: {expat.ErrorString(error.code)} at column {column + 1}"
        if error.code == expat.errors.codes[expat.errors.XML_ERROR_INVALID_TOKEN]:
            reason += "; write < as &lt; and & as &amp;, and save the file in the encoding that it declares"
        raise FileError(reason if content.strip() else "the file is empty", path, line) from None
    except (LookupError, ValueError) as error:
        raise FileError(f"its encoding cannot be read ({error}); save it as UTF-8", path) from None
    return root
