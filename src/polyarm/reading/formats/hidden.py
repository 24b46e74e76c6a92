"""The rows that a spreadsheet hides or filters out. Calamine does not report them, so the workbook's XML is read."""

import io
import posixpath
import re
import zipfile
from typing import Any

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def hidden_rows(content: bytes, sheet: str, rows: int) -> frozenset[int]:
    """Their numbers, from 1 to `rows`. None are known in the binary formats, .xls and .xlsb."""
    from lxml import etree

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            if "content.xml" in book.namelist():
                return _in_open_document(book.read("content.xml"), sheet, rows)
            return _in_excel(book, sheet)
    except (zipfile.BadZipFile, KeyError, ValueError, etree.LxmlError):
        return frozenset()


def _parsed(xml: bytes) -> Any:
    from lxml import etree

    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False, no_network=True))


def _in_excel(book: zipfile.ZipFile, sheet: str) -> frozenset[int]:
    named = "string(//*[local-name()='sheet'][@name=$name]/@*[local-name()='id'])"
    link = _parsed(book.read("xl/workbook.xml")).xpath(named, name=sheet)
    target = _parsed(book.read("xl/_rels/workbook.xml.rels")).xpath("string(//*[@Id=$link]/@Target)", link=link)
    xml = book.read(posixpath.join("/xl", target).lstrip("/"))
    if not re.search(rb"hidden=.(1|true)", xml):
        return frozenset()
    return frozenset(map(int, _parsed(xml).xpath("//*[local-name()='row'][@hidden='1' or @hidden='true']/@r")))


def _in_open_document(xml: bytes, sheet: str, rows: int) -> frozenset[int]:
    if b"visibility=" not in xml:
        return frozenset()
    tables = {table.get(f"{_TABLE}name"): table for table in _parsed(xml).iter(f"{_TABLE}table")}
    hidden: set[int] = set()
    line = 1
    for row in tables[sheet].iter(f"{_TABLE}table-row"):
        following = line + int(row.get(f"{_TABLE}number-rows-repeated", 1))
        if row.get(f"{_TABLE}visibility", "visible") != "visible":
            hidden.update(range(line, min(following, rows + 1)))
        line = following
    return frozenset(hidden)
