"""Further tables that a command prints on request."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from polyarm.display import Section, figure, percent
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.options import Options, names, number, option, pair, switch

if TYPE_CHECKING:
    from polyarm.data.network import Network
    from polyarm.model.options import Model
    from polyarm.results.fitted import Fitted


@dataclass(frozen=True)
class Extras(Options):
    league: bool = option(False, switch, "The league table of every pair.")
    contrast: tuple[str, ...] = option((), pair, "One treatment minus another.", metavar="TREATMENT,VERSUS")
    threshold: float | None = option(
        None, number(), "The probability that each effect, or --contrast, exceeds this on the link scale.", metavar="X"
    )
    rank_among: tuple[str, ...] = option((), names, "Ranks within these treatments.", metavar="A,B,...")
    absolute_effects: bool = option(False, switch, "Risk differences, risk ratios and numbers needed to treat.")
    study_effects: bool = option(False, switch, "Each study's own effects, shrunken under random effects.")
    loo: bool = option(False, switch, "Residual deviance and PSIS-LOO for each data point.")

    def check(self, network: "Network", model: "Model") -> None:
        """Refuse a table that cannot be given. It needs no draws."""
        from polyarm.model.effects.terms import find_treatment
        from polyarm.results.ranking import HOW_TO_RANK

        for name in self.contrast:
            find_treatment(network, name, "--contrast")
        for name in self.rank_among:
            find_treatment(network, name, "--rank-among")
        if model.consistency == "unrelated":
            if asked := [self.flag(name) for name in ("contrast", "threshold") if name in self.changed()]:
                raise InputError(
                    "Unrelated mean effects give only the comparisons that studies made, which are all shown. "
                    f"Leave out {listed(asked)}, or --consistency unrelated."
                )
        elif self.rank_among and network.better is None:
            raise InputError(HOW_TO_RANK)

    def tables(self, fit: "Fitted") -> dict[str, Any]:
        """Those that the standard tables do not hold."""
        found = {"contrast": fit.contrast(*self.contrast)} if self.contrast else {}
        if self.threshold is not None:
            found["probability_above"] = fit.probability_above(self.threshold, *self.contrast)
        if self.rank_among:
            found["ranks_among"] = fit.ranks(self.rank_among)
        if self.study_effects:
            found["study_effects"] = fit.study_effects()
        if self.loo:
            found["loo"] = fit.residual_deviance().join(fit.loo().drop(columns=["study", "treatment"]))
        return found

    def sections(self, fit: "Fitted") -> list[Section]:
        from polyarm.results import summary
        from polyarm.results.pairwise import UNBOUNDED

        tables, pairs = self.tables(fit), ["outcome", "treatment", "versus"]
        found = summary.league_sections(fit) if self.league else []
        if self.contrast:
            found.append(summary.effects_section(fit, "Contrast", tables["contrast"], pairs))
        if self.threshold is not None:
            rows = [
                [row.treatment, row.versus, row.outcome or ""]
                + ([percent(row.probability), percent(row.mcse)] if row.bounded else [UNBOUNDED, ""])
                for row in tables["probability_above"].itertuples()
            ]
            title = f"Probability that the {fit.design.scale.link_label} exceeds {self.threshold:g}"
            found.append(Section(title, (), ["treatment", "versus", "", "probability", "MCSE"], rows, labels=3))
        if self.rank_among:
            found.append(summary.rank_section("Ranks among those chosen", tables["ranks_among"]))
        if self.absolute_effects:
            found.append(summary.absolute_effects_section(fit))
        if self.study_effects:
            found.append(
                summary.effects_section(fit, "Each study's effects", tables["study_effects"], ["study", *pairs])
            )
        if self.loo:
            table, shown = tables["loo"], ["residual_deviance", "leverage", "elpd", "pareto_k"]
            rows = [
                [row.study, row.treatment or "", *(figure(getattr(row, name)) for name in shown)]
                for row in table.itertuples()
            ]
            total = f"elpd {table['elpd'].sum():.1f}. A Pareto k above 0.7 marks a point whose elpd is unreliable."
            found.append(Section("Fit of each data point", (), ["study", "treatment", *shown], rows, [total], labels=2))
        return found
