"""For a reader who did not run the analysis: terms explained where they first appear, and no flags."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from polyarm.findings import split_advice
from polyarm.rendering.sections import Section

# Each check that a finding may belong to, unless its name will do.
TOPICS = {
    "small_study": "publication bias",
    "risk_of_bias": "risk of bias",
    "unidentified": "not bounded",
    "influence": "single studies",
    "heterogeneity": "differences between studies",
    "inconsistency": "conflict in the network",
    "correction": "zero correction",
    "contraction": "weight of the priors",
    "direct": "direct evidence",
    "fit": "model fit",
    "prior": "priors",
    "refit": "outdated fit",
    "assumed_values": "assumed values",
    "hazards": "effects that change with time",
}
SERIOUS = "Serious: "  # before a finding in the verdict
INTERVALS = (
    "Each estimate is a median, with its 95% credible interval in brackets: given the data and the model, the true "
    "value lies in it with a probability of 95%."
)
_TERMS = {
    r"\b[Pp]riors?\b": "A prior is what the model assumes of a quantity before it sees the data.",
    r"\b[Tt]aus?\b": "Tau is the standard deviation (SD) of the true effects between studies: at 0 they all agree.",
    r"[Cc]ommon effect|[Rr]andom effects": "Common effects are the same in every study; random effects vary.",
    r"[Pp]rediction interval|in a new study": "A prediction interval is where the true effect in a new study would "
    "lie, with a probability of 95%.",
    r"\bconditional[,)]": "A conditional effect compares two treatments in patients with the same covariates, which "
    "are traits such as age.",
    r"(?:are|is) marginal|Marginal effects": "A marginal effect compares a whole population's average outcome on two "
    "treatments. Unless it is a difference in means, it can differ from the conditional effect in the same patients.",
    r"[Pp]rognostic": "A prognostic covariate predicts the outcome. One with an interaction also changes how well a "
    "treatment works.",
    r"[Mm]ultilevel network meta-regression": "Multilevel network meta-regression fits one model of patients to every "
    "study, and averages it over the covariates of those that give only summaries.",
    r"[Hh]azard ratio": "A hazard is the rate of events among the patients who have had none yet. Hazards are "
    "proportional if their ratio is the same at all times.",
    r"[Rr]estricted mean": "A restricted mean is the mean time without the event, counted only up to a stated time.",
    r"Kaplan-Meier": "A Kaplan-Meier curve is the survival that an arm's own patients show, with no model.",
    r"LKJ": "The LKJ correlations say whether a study in which one treatment does unusually well also favours "
    "another; LKJ is the name of their prior.",
    r"[Zz]ero (correction|cell)": "A zero cell is an outcome that no patient of an arm had. A zero correction adds "
    "made-up patients to such a study.",
    r"not bound": "An effect is not bounded if the data set no limit to it on one side, so that any figure would be "
    "the prior's.",
    r"\bDICs?\b": "DIC, the deviance information criterion, is a model's misfit plus its complexity (pD): "
    "lower is better.",
    r"[Rr]esidual deviance": "Residual deviance measures misfit, and is about 1 for each data point that fits.",
    r"[Ll]everage": "Leverage, from 0 to about 1, is how far a data point sets its own fitted value.",
    r"SUCRA": "SUCRA, the surface under the cumulative ranking curve, is the share of the other treatments that one is "
    "expected to beat. It ignores by how much.",
    r"[Cc]ontraction": "Contraction is how far the data narrow a prior, from 0 (not at all) to 1.",
    r"[Pp]osterior": "The posterior is what the model concludes from the priors and the data together.",
    r"\bleaks?\b|Leak": "A leak is a pull of one arm's results on the comparison of two others, through a prior.",
    r"R-hat|MCSE|smallest effective sample size": "The results come from simulated draws. R-hat is below 1.01 if "
    "separate runs agree; the effective sample size (ESS) is how many independent draws they are worth; MCSE is the "
    "error left.",
}


def _words(section: Section) -> str:
    told = [finding.statement for finding in section.findings]
    labels = [cell.text for row in section.cells for cell in row]
    titles = [drawing.title for drawing in section.figures]
    return "\n".join([section.title, *section.above, *told, *titles, *section.header, *labels, *section.below])


@dataclass
class Editor:
    """Takes a report's sections in the order of reading. `advice` gathers what it takes out for the analyst."""

    names: Sequence[str]  # the user's own, which are never flags
    advice: list[str] = field(default_factory=list)
    explained: set[str] = field(default_factory=set)

    def statements(self, paragraphs: Iterable[str], topic: str) -> list[str]:
        found = []
        for paragraph in paragraphs:
            statement, advice = split_advice(paragraph, self.names)
            if statement:
                found.append(statement)
            if advice and not any(earlier.endswith(advice) for earlier in self.advice):
                self.advice.append(f"{topic}: {advice}")
        return found

    def explanations(self, text: str) -> list[str]:
        """One paragraph on the terms that are new, if any are."""
        new = [term for term in _TERMS if term not in self.explained and re.search(term, text)]
        self.explained.update(new)
        return [" ".join(_TERMS[term] for term in new)] if new else []

    def edited(self, section: Section, before: str = "") -> Section:
        """`before` is text that leads to it and has no footnotes of its own."""
        for finding in section.findings:
            self.statements([finding.message], TOPICS.get(finding.check, finding.check).capitalize())
        above, below = (self.statements(texts, section.title) for texts in (section.above, section.below))
        readable = [item for item in section.findings if item.statement or item.severity != "note"]
        section = replace(section, above=above, below=below, findings=readable)
        return replace(section, terms=self.explanations(f"{before}\n{_words(section)}"))
