"""A `View` declares one result. A `Catalogue` is the views of one fit, which is all that any medium is made from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import pandas as pd

from polyarm.rendering.sections import Drawing, Place, Section

Subject = TypeVar("Subject", contravariant=True)


def nothing(subject: Any) -> tuple[()]:
    return ()


def always(subject: Any) -> bool:
    return True


@dataclass(frozen=True)
class View(Generic[Subject]):
    """`key` names the result in the JSON, the workbook and a folder. Where it does not apply, its table is empty.

    `frame` gives its numbers, and `sheet` what a spreadsheet gets, if that differs. `show` gives the sections that
    people read. `figures` go with the first of those; `figure_names` are all that their files may be called.
    """

    key: str
    frame: Callable[[Subject], pd.DataFrame] | None = None
    show: Callable[[Subject], Iterable[Section]] = nothing
    applies: Callable[[Subject], Any] = always
    sheet: Callable[[Subject], pd.DataFrame] | None = None
    figures: Callable[[Subject], Iterable[Drawing]] = nothing
    figure_names: Sequence[str] = ()
    heading: str = ""  # of figures that have no section to go with
    place: Place = "main"

    def about(self, subject: Any) -> "View[Any]":
        """Of this `subject`, in a catalogue of another."""

        def bound(function: Callable[[Any], Any] | None) -> Any:
            return function and (lambda _: function(subject))

        names = ("frame", "show", "applies", "sheet", "figures")
        return replace(self, **{name: bound(getattr(self, name)) for name in names})


@dataclass(frozen=True)
class Catalogue:
    subject: Any = None
    views: Sequence[View[Any]] = ()

    def _applying(self) -> Iterator[View[Any]]:
        return (view for view in self.views if view.applies(self.subject))

    def frames(self) -> dict[str, pd.DataFrame]:
        found = {view.key: pd.DataFrame() for view in self.views if view.frame}
        return found | {view.key: view.frame(self.subject) for view in self._applying() if view.frame}

    def sheets(self) -> dict[str, pd.DataFrame]:
        """Those that are not empty."""
        found = {view.key: make(self.subject) for view in self._applying() if (make := view.sheet or view.frame)}
        return {key: table for key, table in found.items() if len(table)}

    def sections(self, *, illustrated: bool = False) -> list[Section]:
        """Each knows its view's key and its place. With their figures, if `illustrated`."""
        found = []
        for view in self._applying():
            sections = list(view.show(self.subject))
            if illustrated and (figures := list(view.figures(self.subject))):
                first = sections.pop(0) if sections else Section(view.heading or figures[0].title)
                sections.insert(0, replace(first, figures=figures))
            found += [replace(item, key=item.key or view.key, place=item.place or view.place) for item in sections]
        return found
