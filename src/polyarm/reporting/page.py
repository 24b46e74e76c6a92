"""`report`: an audit, or a single trial, as one HTML file that needs nothing else."""

import re
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from polyarm import __version__
from polyarm.checks.auditing import Audit, audit
from polyarm.display import harmless
from polyarm.files import PathLike, check_output, replacing, write_text
from polyarm.reporting.blocks import Contents, headed, with_minus
from polyarm.reporting.network_page import network_contents
from polyarm.reporting.trial_page import trial_contents
from polyarm.results.fit import Fit
from polyarm.trial.leak import Leak
from polyarm.trial.result import TrialFit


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


def write_page(contents: Contents, path: PathLike, title: str | None, inputs: Sequence[PathLike]) -> Path:
    template = _environment().get_template("page.html")
    write_text(
        path, harmless(template.render(page=contents, title=title or contents.kind, version=__version__)), *inputs
    )
    return Path(path).expanduser()


def write_figures(contents: Contents, folder: PathLike, kind: str, inputs: Sequence[PathLike]) -> list[Path]:
    """Each figure of a report as a file, less any that the report says could not be drawn."""
    home = Path(folder).expanduser()
    home.mkdir(exist_ok=True)
    failed = {picture.drawing.name for picture in contents.pictures if picture.error}
    drawings = [*(picture.drawing for picture in contents.pictures), *contents.extra]
    wanted = {home / f"{drawing.name}.{kind}": drawing for drawing in drawings if drawing.name not in failed}
    for path, drawing in wanted.items():
        with replacing(path, *inputs) as draft:
            drawing.draw().savefig(draft)
    return list(wanted)


def report(
    result: Audit | Fit | TrialFit,
    path: PathLike,
    *,
    title: str | None = None,
    leak: Leak | None = None,
    inputs: Sequence[PathLike] = (),
) -> Path:
    """Write the verdict, results, audit, methods and data as one offline HTML file. A `Fit` is audited first.

    `leak` is the sweep to show for a single trial, in place of that of its first three arms. `inputs` are the files
    that the analysis read: the report gives their hashes, and refuses to replace them. A figure that cannot be drawn
    gives a warning, and is reported in the page.
    """
    if not isinstance(result, Audit | Fit | TrialFit):
        raise TypeError(f"report takes the result of audit, fit or fit_trial, not a {type(result).__name__}.")
    check_output(path, *inputs)
    if isinstance(result, TrialFit):
        return write_page(trial_contents(result, leak, inputs), path, title, inputs)
    contents = network_contents(audit(result) if isinstance(result, Fit) else result, inputs)
    return write_page(contents, path, title, inputs)
