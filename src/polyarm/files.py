"""Writing a file so that it is either whole or as it was before, and never in the place of an input."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from polyarm.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]  # one file or several

# By these polyarm knows its own workbooks, draws and reports. The first is a ZIP comment, which editing removes.
ZIP_MARK = b"Written by polyarm"
REVIEW_DRAW = "draw (outcomes are drawn independently)"
_DRAWS_MARKS = (b"chain,draw,", f"{REVIEW_DRAW},".encode())
REPORT_MARK = b'<meta name="generator" content="polyarm'
_GLANCE = 65_536  # bytes


@dataclass(frozen=True)
class Kind:
    """A kind of output, and the endings that suit it, the usual one first."""

    name: str
    endings: tuple[str, ...]


WORD = ".docx"
SAVED_FIT = Kind("A saved fit", (".nc", ".nc4", ".netcdf", ".h5", ".hdf5", ".fit"))
REPORT = Kind("A report", (".html", ".htm", WORD))
WORKBOOK = Kind("A workbook", (".xlsx",))
DRAWS = Kind("A file of draws", (".csv", ".xlsx"))
FIGURE = Kind("A figure", (".svg", ".pdf", ".png"))


def expanded(path: PathLike) -> Path:
    """With `~` as the home folder. A name such as `~draft.csv`, which is nobody's home, stays as it is."""
    return Path(os.path.expanduser(path))


def each_path(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def place_of(source: object) -> str:
    """The absolute path of a source that is a file, and nothing for a data frame."""
    return os.path.realpath(expanded(source)) if isinstance(source, str | os.PathLike) else ""


def file_hash(path: PathLike) -> str:
    """SHA-256, or nothing for what is no file: a pipe cannot be read twice."""
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_foreign(path: Path) -> bool:
    """Whether a file could be read as data, or is a Word file, and is no workbook, draws or report of polyarm's."""
    with path.open("rb") as file:
        start = file.read(_GLANCE)
        file.seek(max(path.stat().st_size - len(ZIP_MARK), 0))
        end = file.read()
    ending = path.suffix.lower()
    if ending in (*WORKBOOK.endings, WORD):
        return start.startswith(b"PK") and end != ZIP_MARK
    if ending in REPORT.endings:
        return REPORT_MARK not in start and b"<table" in path.read_bytes().lower()
    if ending == ".csv":
        return not any(mark in start[:60] for mark in _DRAWS_MARKS) and len(start.splitlines()) > 1
    return False


@dataclass(frozen=True)
class Origin:
    """What a result knows of a file behind it. A saved fit knows no `path`, and a data frame nothing at all."""

    name: str = ""
    path: str = ""
    hash: str = ""

    def _is_in_place(self) -> bool:
        return os.path.isfile(self.path) and (not self.hash or self.hash == file_hash(self.path))

    def is_at(self, target: Path) -> bool:
        """Whether an existing file is this one: by any name or link or, where its place is unknown, by its content."""
        if os.path.isfile(self.path) and target.samefile(self.path):
            return True
        return bool(self.hash) and not self._is_in_place() and file_hash(target) == self.hash

    def may_be_at(self, target: Path) -> bool:
        """A file whose place is unknown may have been renamed and edited, so any table of its type may be it."""
        ending = Path(self.name).suffix.lower()
        same_type = ending in ("", target.suffix.lower())
        return same_type and not self._is_in_place() and _is_foreign(target)


def origin_of(source: object) -> Origin:
    """Of a file as it is now, or of a data frame."""
    place = place_of(source)
    return Origin(Path(str(source)).name if place else "", place, file_hash(place))


Input: TypeAlias = PathLike | Origin


def check_not_input(target: Path, inputs: Sequence[Input]) -> None:
    origins = [item if isinstance(item, Origin) else Origin(path=place_of(item)) for item in inputs]
    if target.is_file() and any(origin.is_at(target) for origin in origins):
        raise InputError(f"{target} is the input of this analysis and would be overwritten. Choose another name.")


def check_ending(target: Path, kind: Kind) -> None:
    """The file behind a link must suit too, unless it has no ending."""
    behind = Path(place_of(target))
    for path in (target, behind) if behind.suffix else (target,):
        if path.suffix.lower() not in kind.endings:
            endings = " or ".join(kind.endings) if len(kind.endings) <= 3 else kind.endings[0]
            raise InputError(f"{kind.name} has a name that ends in {endings}, and {path} does not.")


def _is_locked(path: Path) -> bool:
    """Windows lets nobody replace a file that Excel or Word has open, and only opening it shows that."""
    try:
        os.close(os.open(path, os.O_WRONLY))
    except PermissionError:
        return True
    return False


def check_output(path: PathLike, *inputs: Input, kind: Kind | None = None) -> Path:
    """Refuse a place that cannot take a file of this `kind`, or is one of the `inputs`. Call it before long work."""
    target = expanded(path)
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {target}: it is a folder or a device. Give the name of a file.")
    folder = Path(place_of(target)).parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {target}: permission denied.")
    check_not_input(target, inputs)
    if target.exists() and _is_locked(target):
        raise InputError(f"Cannot write {target}: it is open in another program, or protected. Close it there first.")
    if kind:
        check_ending(target, kind)
    if target.exists() and target.suffix.lower() == WORD and _is_foreign(target):
        raise InputError(
            f"{target} would be overwritten, and is not a report as polyarm wrote it: it may hold someone's writing. "
            "Choose another name, or delete it first."
        )
    if target.exists() and any(isinstance(item, Origin) and item.may_be_at(Path(place_of(target))) for item in inputs):
        raise InputError(
            f"{target} would be overwritten, and it may be an input of this analysis: it is a table that polyarm did "
            "not write. Choose another name, or delete it first."
        )
    return target


def flush_to_disk(path: Path) -> None:
    """Some file systems do not say until then that they are full."""
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def replacing(path: PathLike, *inputs: Input) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of `path` once the block has ended well.

    The draft lies beside the target, so a new file gets its folder's usual permissions; an existing one keeps its own.
    A link is followed, not replaced.
    """
    target = Path(place_of(check_output(path, *inputs)))
    draft = target.with_name(f".polyarm-{secrets.token_hex(6)}{target.suffix}")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        flush_to_disk(draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft, str(draft)):
            raise
        raise OSError(error.errno, f"Not written, and left as it was ({error.strerror})", os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes | memoryview, *inputs: Input) -> None:
    with replacing(path, *inputs) as draft:
        draft.write_bytes(content)


def write_text(path: PathLike, text: str, *inputs: Input) -> None:
    """As UTF-8, atomically."""
    write_bytes(path, text.encode(), *inputs)
