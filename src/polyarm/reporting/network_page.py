"""The contents of a network's report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.colors import to_hex

from polyarm.analysis import Analysis
from polyarm.checks.auditing import Audit
from polyarm.display import Section, interval
from polyarm.files import PathLike
from polyarm.plots.canvas import sentence
from polyarm.plots.matrices import LEAGUE_COLOURS, league_key, league_shades
from polyarm.plots.selecting import best_first, correction_marks
from polyarm.reporting import drawings
from polyarm.reporting.blocks import Block, Contents, Part, findings_blocks, illustrated
from polyarm.reporting.methods import network_methods
from polyarm.reporting.provenance import data_part, methods_part, repeat_part
from polyarm.results import description, summary
from polyarm.results.fitted import Fitted
from polyarm.results.pairwise import UNBOUNDED, pair_quantiles

_LEAGUE_TREATMENTS, _LEAGUE_COLUMNS = 20, 8
_TASKS = (
    ("Search and selection", "The question, the sources and dates searched, and why studies were included or not."),
    ("Outcome", "Its definition and time point, and whether the studies measured it alike."),
    ("Risk of bias", "The assessment of each study, and of missing studies and outcomes."),
    ("Certainty of the evidence", "A rating of each comparison, and the size of effect that matters to patients."),
)
_TRANSITIVITY = (
    "Transitivity",
    "Whether patients, doses and other effect modifiers are alike across comparisons. No test of consistency shows it.",
)


def _league_blocks(fit: Fitted) -> Iterator[Block]:
    """A few columns at a time, so that each table fits a page."""
    labels, stars = correction_marks(fit)
    order, names, ratio = best_first(fit), list(labels.values()), fit.design.scale.is_ratio
    above = (
        f"{sentence(fit.design.scale.label)} of row against column, as a median and 95% interval; in bold where that "
        "excludes no effect. Blue: {}; orange: {}.".format(*league_key(fit))
    ) + description.describe_at(fit)
    for k, outcome in enumerate(fit.posterior.effect_outcomes):
        quantiles = pair_quantiles(fit.estimates, k)
        shades = league_shades(fit, quantiles)
        clear = np.isfinite(shades) & (quantiles[1] * quantiles[2] > 0)
        for piece, columns in enumerate(np.array_split(order, -(-len(order) // _LEAGUE_COLUMNS))):
            rows = [
                [names[i]]
                + [
                    ""
                    if i == j
                    else UNBOUNDED
                    if np.isnan(shades[i, j])
                    else interval(*quantiles[:, i, j], ratio=ratio)
                    for j in columns
                ]
                for i in order
            ]
            title = f"League table{f': {outcome}' if outcome else ''}{', continued' * bool(piece)}"
            section = Section(title, [above] * (not piece), ["", *(names[j] for j in columns)], rows, stars)
            colours = [["", *(to_hex(LEAGUE_COLOURS((shades[i, j] + 1) / 2)) for j in columns)] for i in order]
            yield Block(section, colours=colours, strong=[[False, *clear[i, columns]] for i in order])


def _league(fit: Fitted) -> list[Block]:
    heat_maps = drawings.league_drawings(fit)
    if heat_maps and len(fit.network.treatments) > _LEAGUE_TREATMENTS:
        above = [
            "There are too many pairs to print. `polyarm export SOURCE --tables FILE.xlsx --league` gives them all."
        ]
        return illustrated([Section("League table", above)], heat_maps)
    return list(_league_blocks(fit)) if heat_maps else []


def _like_the_figures(fit: Fitted, sections: Sequence[Section]) -> Iterator[Section]:
    """Tables of treatments get the figures' marks and, unless they are ranks, the figures' order."""
    labels, stars = correction_marks(fit)
    place = {fit.network.treatments[t]: k for k, t in enumerate(best_first(fit))}
    for section in sections:
        if "treatment" not in section.header:
            yield section
            continue
        column, rows = section.header.index("treatment"), list(section.rows)
        if "SUCRA" not in section.header:
            groups = list(dict.fromkeys(tuple(row[:column]) for row in rows))
            rows.sort(key=lambda row: (groups.index(tuple(row[:column])), place.get(row[column], 0)))
        rows = [[*row[:column], labels.get(row[column], row[column]), *row[column + 1 :]] for row in rows]
        yield replace(section, rows=rows, below=[*section.below, *stars])


def _results(fit: Fitted, further: Sequence[Section]) -> Part:
    sections = summary.result_sections(fit)
    sections = list(_like_the_figures(fit, sections)) if fit.is_consistent else sections
    estimates = illustrated([*sections, *further], list(drawings.result_drawings(fit)))
    return Part("results", "Results", [*illustrated([], drawings.network_drawing(fit)), *estimates, *_league(fit)])


def _audit(audit: Audit) -> Part:
    *of_checks, traces = drawings.audit_drawings(audit)
    convergence = illustrated([Section("Convergence", [description.describe_run(audit.fit)])], [traces])
    findings = [item for item in audit.findings if item.severity != "note" or item not in audit.fit.network.notes]
    return Part(
        "audit", "Audit", [*findings_blocks(findings), *illustrated(audit.check_sections, of_checks), *convergence]
    )


def _recipe(audit: Audit) -> Block:
    fit, source = audit.fit, audit.fit.network.source
    where = (
        f"beside {source}" if source else "and name in its first line a file of the data, which came from a data frame"
    )
    above = [f"Save this as analysis.toml {where}. Then run `polyarm report analysis.toml -o report.html`."]
    above += ["Add --published, with the file of published figures."] * (not audit.tables["replication"].empty)
    return Block(Section("Analysis file", above), code=Analysis.of(fit.network, fit.model, fit.sampling).to_toml())


def network_contents(audit: Audit, inputs: Sequence[PathLike], further: Sequence[Section] = ()) -> Contents:
    """`further` are more tables for the results."""
    fit, network = audit.fit, audit.fit.network
    table, several = network.to_frame(), len(network.treatments) > 2
    about = ["One row for each arm, before any zero correction."]
    about += [fit.network.describe_columns()] if network.columns else []
    tasks = [*_TASKS[:3], *[_TRANSITIVITY] * several, *_TASKS[3:]]
    parts = [
        _results(fit, further),
        _audit(audit),
        methods_part(fit, network_methods(audit), tasks),
        data_part(table, 2 + bool(network.classes), [" ".join(about)], network.notes),
        repeat_part(_recipe(audit), table, fit.sampling.seed, inputs),
    ]
    kind = "Network meta-analysis" if several else "Meta-analysis"
    overview = f"{description.describe_data(fit)} {description.describe_model(fit)}"
    return Contents(
        kind + (f" of {network.source}" if network.source else ""),
        overview,
        audit.verdict,
        audit.findings,
        parts,
        fit.reliable,
        drawings.league_drawings(fit),
    )
