"""The document of a network's fit or audit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from polyarm.analysis import Analysis
from polyarm.data.targets import Target
from polyarm.findings import Finding
from polyarm.refits.variations import Variations
from polyarm.rendering.characters import harmless
from polyarm.rendering.sections import Section
from polyarm.results.description import (
    describe_at,
    describe_data,
    describe_marginal,
    describe_model,
    marginal_whom,
    patients_left_out,
)
from polyarm.results.fitted import Fitted
from polyarm.views.arranging import Arrangement
from polyarm.views.catalogue import Catalogue, View
from polyarm.views.document import Document, data_section
from polyarm.views.further import FurtherTables
from polyarm.views.network.catalogue import DIAGNOSTICS, EVIDENCE, LEAGUE, check_further, network_views
from polyarm.views.network.methods import network_methods
from polyarm.views.network.population import arms_for_reading, population_facts
from polyarm.views.network.variations import VARIATION_VIEWS, variation_methods
from polyarm.views.survival.catalogue import curve_facts, key_to_curves

# The audit's views whose tables have effects, or claims about them.
_OF_EFFECTS = ("claims", "direct", "prior", "effects_model", "node_splits", "influence")
_TASKS = {
    "Search and selection": "The question, the sources and dates searched, and why studies were included or not.",
    "Outcome": "Its definition and time point, and whether the studies measured it alike.",
    "Risk of bias": "The assessment of each study, and of missing studies and outcomes.",
    "Transitivity": "Whether patients, doses and other effect modifiers are alike across comparisons. No test of "
    "consistency shows it.",
    "Certainty of the evidence": "A rating of each comparison, and the size of effect that matters to patients.",
}


@dataclass(frozen=True, kw_only=True)
class NetworkDocument(Document):
    fit: Fitted
    variations: Variations
    further: FurtherTables = field(default_factory=FurtherTables)
    has_published: bool = False  # whether the audit had a table to reproduce

    def __post_init__(self) -> None:
        check_further(self.further, self.fit.network, self.fit.model)

    @property
    def results(self) -> Catalogue:
        return Catalogue(self.fit, self._views(self.further))

    def _views(self, further: FurtherTables) -> list[View[Any]]:
        return [*network_views(further), *(view.about(self.variations) for view in VARIATION_VIEWS)]

    @property
    def source(self) -> str:
        return harmless(self.fit.network.source)

    @property
    def notes(self) -> tuple[Finding, ...]:
        return self.fit.network.notes

    @property
    def treatments(self) -> tuple[str, ...]:
        return self.fit.network.treatments

    @property
    def outcome_name(self) -> str:
        return self.fit.model.outcome_name or ""

    @property
    def _analysis(self) -> Analysis:
        blocks = tuple(item.block for item in self.variations.scenarios if item.block)
        return replace(Analysis.of(self.fit.network, self.fit.model, self.fit.sampling), scenarios=blocks)

    @property
    def _is_pairwise(self) -> bool:
        return len(self.fit.network.treatments) == 2

    def _arranged(self, sections: Sequence[Section], *, verbose: bool = False) -> Arrangement:
        """In a model of patients, the claims and the checks' tables of effects say what those are."""
        if self.fit.design.adjustment:
            sections = [self._with_condition(item) if item.key in _OF_EFFECTS else item for item in sections]
        return super()._arranged(sections, verbose=verbose)

    def _with_condition(self, section: Section) -> Section:
        if section.frame is None:
            return section
        return replace(section, below=[*section.below, describe_at(self.fit).strip()])

    def facts(self) -> dict[str, Any]:
        fit = self.fit
        network = self.fit.network
        regression = self.fit.design.regression
        population = fit.posterior.population
        return {
            "analysis": self._analysis.to_dict(),
            "likelihood": network.likelihood,
            "link": fit.design.scale.link,
            "measure": fit.design.scale.link_label,
            "reference": network.reference,
            "better": network.better,
            "studies": network.studies,
            "treatments": network.treatments,
            "columns": network.columns,
            "centre": regression.centre if regression else None,
            "at": regression.settle(dict(fit.model.at)) if regression else None,
            **population_facts(fit),
            **curve_facts(fit),
            "absolute_baseline": str(population) if population else None,
            "model_fit": fit.dic(),
        }

    def description(self) -> dict[str, str]:
        network = self.fit.network
        columns = {"columns": network.describe_columns()} if network.columns else {}
        return {"data": describe_data(self.fit), **columns, "model": describe_model(self.fit)}

    def key_to_tables(self) -> dict[str, str]:
        fit = self.fit
        population = self.fit.posterior.population
        return {
            "effects": f"The {fit.design.scale.link_label} against the comparator.{describe_at(fit)}",
            "marginal_effects": describe_marginal(fit) if marginal_whom(fit) else "",
            "absolute": f"The {fit.design.scale.natural}. Baseline: {population}." if population else "",
            **key_to_curves(fit),
        }

    def recipe(self) -> Section:
        where = "and name in its first line a file of the data, which came from a data frame"
        if self.fit.network.source:
            where = f"beside {self.fit.network.source}"
        above = [f"Save this as analysis.toml {where}. Then run `polyarm report analysis.toml -o report.html`."]
        if columns := self.description().get("columns"):
            above.append(columns)
        if isinstance(target := self.fit.model.population, Target) and not target.path:
            above.append("As its population, name a file of the summaries or patients that were given.")
        if self.has_published:
            above.append("Add --published, with the file of published figures.")
        return Section("Analysis file", above, code=self._analysis.to_toml())

    def hashed_data(self) -> pd.DataFrame:
        return self.fit.network.to_frame()

    def data(self) -> Section:
        above = f"One row for each arm{', before the zero correction' if self.fit.model.zero_correction else ''}."
        if self.fit.network.patient_rows:
            before = ", before incomplete cases were left out" if patients_left_out(self.fit) else ""
            above += f" An arm with patient rows has their totals{before}. No patient's own row is given."
        return data_section(arms_for_reading(self.fit), 3 if self.fit.network.classes else 2, above)

    def methods(self) -> list[str]:
        return [*network_methods(self.fit, self.checked_by), *variation_methods(self.variations)]

    def tasks(self) -> dict[str, str]:
        return {name: text for name, text in _TASKS.items() if name != "Transitivity" or not self._is_pairwise}

    def report_title(self) -> str:
        kind = "Meta-analysis" if self._is_pairwise else "Network meta-analysis"
        subject = self.outcome_name or self.source
        return f"{kind} of {subject}" if subject else kind

    def report_results(self) -> Catalogue:
        """The model's fit is a diagnostic to a reader, though an analyst wants it with every fit."""
        views = self._views(replace(self.further, league=False))
        views = [replace(view, place="check") if view.key == "model_fit" else view for view in views]
        return Catalogue(self.fit, [EVIDENCE, *views, LEAGUE])

    def diagnostics(self) -> Catalogue:
        return Catalogue(self.fit, DIAGNOSTICS)
