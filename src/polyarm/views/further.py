"""The tables of a network's fit that are given only on request. Nothing here imports a heavy library."""

from dataclasses import dataclass

from polyarm.options import Options, names, number, option, pair, switch


@dataclass(frozen=True)
class FurtherTables(Options):
    league: bool = option(False, switch, "The league table of every pair.")
    contrast: tuple[str, ...] = option((), pair, "One treatment minus another.", metavar="TREATMENT,VERSUS")
    threshold: float | None = option(
        None, number(), "The probability that each effect, or --contrast, exceeds this on the link scale.", metavar="X"
    )
    rank_among: tuple[str, ...] = option((), names, "Ranks within these treatments.", metavar="A,B,...")
    absolute_effects: bool = option(False, switch, "Risk differences, risk ratios and numbers needed to treat.")
    study_effects: bool = option(False, switch, "Each study's own effects, shrunken under random effects.")
    loo: bool = option(False, switch, "Residual deviance and PSIS-LOO for each data point.")
