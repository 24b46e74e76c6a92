"""The `inconsistency` check by design: do trials of different sets of treatments disagree?"""

from collections.abc import Iterator

import numpy as np

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.evidence.designs import MOST_TERMS, Designs, DesignTest
from polyarm.checks.threats.inconsistency import describe_term
from polyarm.findings import Finding, counted
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Fixed, Label, Number, PValue
from polyarm.rendering.numbers import p_text
from polyarm.rendering.sections import Section
from polyarm.results.wording import frame, names_at, on


def _conflict(auditee: Auditee, outcome: str | None, designs: Designs, test: DesignTest) -> Finding:
    names, (terms, columns) = auditee.fit.network.treatments, designs.terms()
    freed = designs.solution.freed(columns, designs.arms.x[:0])
    z = np.abs(freed.estimate) / np.sqrt(np.where(freed.testable, freed.variance, 1.0))
    worst = [term for term, size in zip(terms, z, strict=True) if size > 0.999 * z.max()]  # a loop's sides tie
    places = sorted(describe_term(term, names) for term in worst)
    message = (
        f"Trials of different designs {'disagree' if test.is_shown else 'may disagree'}{on(outcome)} (Q = {test.q:.1f} "
        f"on {counted(test.df, 'degree')} of freedom, p {p_text(test.p_value)}). None stands out more than "
        f"{places[0]}. "
    )
    if designs.solution.df == test.df:
        message += "No design is repeated, so the cause may also be large differences between studies. "
    message += "Check the data and the patients of those trials before using an estimate that passes through them."
    subjects = names_at(names, np.array([t for term in worst for t in term.among]))
    return Finding("inconsistency.designs", "serious" if test.is_shown else "caution", subjects, message)


def _run(auditee: Auditee) -> Iterator[Output]:
    records = []
    for outcome, designs in auditee.designs.items():
        if len(designs.cells) > MOST_TERMS:
            message = (
                f"The test between designs takes up to {MOST_TERMS:,} design-by-treatment terms, and was not made."
            )
            yield Finding("inconsistency.too_many_designs", "caution", (), message)
        elif designs.can_disagree and (test := designs.test):
            records.append({"outcome": outcome, **test._asdict()})
            if test.p_value * len(auditee.designs) < thresholds.SIGNIFICANT:
                yield _conflict(auditee, outcome, designs, test)
    if records:
        yield Table("design_by_treatment", frame(records))
        yield Method("the design-by-treatment test")


def _show(audit: Audited) -> Iterator[Section]:
    above = (
        "A design is a set of treatments that a trial compares. Q measures how far designs disagree, beyond the tau "
        "that is seen within them. The second p averages over what that tau might be."
    )
    columns = [Label("outcome"), Fixed("q", "Q"), Fixed("df", "degrees of freedom", 0), Number("tau", digits=2)]
    columns += [PValue("p_value", "p"), PValue("p_cautious", "p over all taus")]
    yield Section("Conflict between designs", [above], audit.tables["design_by_treatment"], columns)


_LINKS = {"inconsistency.designs": ["design_by_treatment", "node_splits", "direct", "dev_dev"]}
CHECK = Check("inconsistency", _run, [table_view("design_by_treatment", _show)], can_be_serious=True, links=_LINKS)
