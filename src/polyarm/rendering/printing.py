"""How a value prints itself, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

from polyarm.rendering.sections import Section
from polyarm.rendering.text import as_text, paragraphs


def _row(section: Section, tag: str, cells: Sequence[str]) -> str:
    parts = []
    for column, cell in zip(section.shown_columns, cells, strict=True):
        parts.append(f'<{tag} style="text-align:{"left" if column.is_label else "right"}">{escape(cell)}</{tag}>')
    return f"<tr>{''.join(parts)}</tr>"


def _for_notebook(section: Section) -> str:
    parts = [f"<h4>{escape(section.heading)}</h4>", *(f"<p>{escape(text)}</p>" for text in paragraphs(section))]
    if section.cells:
        body = "".join(_row(section, "td", row) for row in section.rows)
        parts.append(f"<table><thead>{_row(section, 'th', section.header)}</thead><tbody>{body}</tbody></table>")
    parts += [f"<p>{escape(text)}</p>" for text in section.footnotes]
    return "".join(parts)


class Printable(ABC):
    @abstractmethod
    def sections(self) -> list[Section]:
        """What it prints."""

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_for_notebook, self.sections()))}</div>'
