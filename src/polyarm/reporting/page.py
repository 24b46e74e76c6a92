"""`report`: an audit, or a single trial, as one HTML file that needs nothing else."""

import hashlib
import io
import re
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from polyarm.checks.auditing import Audit, audit
from polyarm.display import harmless
from polyarm.files import REPORT, REPORT_MARK, Input, PathLike, check_output, expanded, write_bytes
from polyarm.folders import write_folder
from polyarm.reporting.blocks import Contents, headed, with_minus
from polyarm.reporting.network_page import network_contents
from polyarm.reporting.origins import origins
from polyarm.reporting.trial_page import trial_contents
from polyarm.results.fitted import Fitted
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak
from polyarm.version import __version__

_SEAL = re.compile(rb"<!-- SHA-256 of the rest of this file: (\w+) -->\n")


def _prose(text: str) -> Markup:
    """Commands and flags are set as code, and no line breaks between a flag's dashes."""
    pieces = re.split(r"`(polyarm [^`]+)`|(?<![\w-])(--[a-z][a-z-]{1,30})", text)
    forms = cycle(map(Markup, ("{}", "<code>{}</code>", '<code class="flag">{}</code>')))
    return Markup("").join(form.format(piece) for piece, form in zip(pieces, forms, strict=False) if piece)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("polyarm.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "minus": with_minus, "headed": headed}
    return environment


def is_unedited_report(path: Path) -> bool:
    content = path.read_bytes()
    seal = _SEAL.search(content)
    edited = seal and seal[1].decode() != hashlib.sha256(_SEAL.sub(b"", content)).hexdigest()
    return REPORT_MARK in content and not edited


def write_page(contents: Contents, path: PathLike, title: str | None, inputs: Sequence[Input]) -> Path:
    template = _environment().get_template("page.html")
    page = harmless(template.render(page=contents, title=title or contents.kind, version=__version__)).encode()
    seal = f"<!-- SHA-256 of the rest of this file: {hashlib.sha256(page).hexdigest()} -->\n"
    write_bytes(path, page + seal.encode(), *inputs)
    return expanded(path)


def write_figures(contents: Contents, folder: PathLike, ending: str, inputs: Sequence[Input]) -> list[Path]:
    """Each figure of a report as a file, less any that the report says could not be drawn."""
    drawings = [*(picture.drawing for picture in contents.pictures), *contents.extra]
    failed = {picture.drawing.name for picture in contents.pictures if picture.error}
    files = {}
    for name, drawing in {drawing.name: drawing for drawing in drawings if drawing.name not in failed}.items():
        drawing.draw().savefig(content := io.BytesIO(), format=ending)
        files[f"{name}.{ending}"] = content.getvalue()
    return write_folder(folder, files, *inputs)


def report(
    result: Audit | Fitted | FittedTrial,
    path: PathLike,
    *,
    title: str | None = None,
    leak: Leak | None = None,
    inputs: Sequence[PathLike] = (),
) -> Path:
    """Write the verdict, results, audit, methods and data as one offline HTML file. A `Fit` is audited first.

    `leak` is the sweep to show for a single trial, in place of that of its first three arms. `inputs` are files whose
    hashes the report gives; it replaces neither them nor the analysis's own data. A figure that cannot be drawn gives
    a warning, and is reported in the page.
    """
    if not isinstance(result, Audit | Fitted | FittedTrial):
        raise TypeError(f"report takes the result of audit, fit or fit_trial, not a {type(result).__name__}.")
    check_output(path, *inputs, *origins(result), kind=REPORT)
    if isinstance(result, FittedTrial):
        return write_page(trial_contents(result, leak, inputs), path, title, inputs)
    contents = network_contents(audit(result) if isinstance(result, Fitted) else result, inputs)
    return write_page(contents, path, title, inputs)
