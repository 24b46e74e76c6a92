"""What python-docx has no call for: fields, bookmarks, links and shading. Users' text enters only as a run's text."""

import re
import zlib

from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.text.paragraph import Paragraph
from docx.text.run import Run
from lxml import etree

from polyarm.rendering.characters import harmless


def element(tag: str, **attributes: str) -> BaseOxmlElement:
    made: BaseOxmlElement = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
    return made


def plain(text: str) -> str:
    """Without the characters that XML cannot hold."""
    return re.sub("[\ufffe\uffff]", " ", harmless(text))


def write(paragraph: Paragraph, text: str, *, bold: bool = False) -> Run:
    run = paragraph.add_run(plain(text))
    if bold:
        run.bold = True
    return run


def add_text(parent: BaseOxmlElement, text: str) -> None:
    """To its first run, as `Run.text` would write it, but without that property's pass over each character."""
    run = next(parent.iter(qn("w:r")))
    for k, line in enumerate(plain(text).split("\n")):
        if k:
            etree.SubElement(run, qn("w:br"))
        if line:
            etree.SubElement(run, qn("w:t"), {qn("xml:space"): "preserve"}).text = line


def write_field(paragraph: Paragraph, instruction: str, value: str) -> None:
    """Word shows the `value` until it works the field out afresh."""
    field = element("fldSimple", instr=instruction)
    field.append(paragraph.add_run(value)._r)
    paragraph._p.append(field)


def _number(anchor: str) -> int:
    """A bookmark's name has at most 40 letters and digits, which an anchor may not keep to."""
    return zlib.crc32(anchor.encode()) >> 1


def bookmark(paragraph: Paragraph, anchor: str) -> None:
    number = str(_number(anchor))
    paragraph._p.append(element("bookmarkStart", id=number, name=f"_at{number}"))
    paragraph._p.append(element("bookmarkEnd", id=number))


def write_link(paragraph: Paragraph, text: str, anchor: str) -> Run:
    link = element("hyperlink", anchor=f"_at{_number(anchor)}")
    run = write(paragraph, text)
    run.underline = True
    link.append(run._r)
    paragraph._p.append(link)
    return run
