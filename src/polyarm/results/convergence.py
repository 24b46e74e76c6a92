"""The `sampling` findings: whether the draws can be trusted."""

from polyarm.engine.sampler.converging import BIASING_DIVERGENCES, RHAT_LIMIT, Run
from polyarm.findings import Finding, Severity, counted
from polyarm.rendering.numbers import percent

_UNRELIABLE_ESS = 400  # below this, R-hat and the Monte Carlo errors are themselves unreliable
_UNRELIABLE_RHAT = 1.05


def sampling_findings(run: Run, wanted_ess: int, *, unbounded: bool) -> list[Finding]:
    """A serious one makes the command line exit with status 3."""
    found = []
    total = run.chains * run.draws
    if run.ess < wanted_ess or run.rhat > RHAT_LIMIT:
        unreliable = run.ess < min(_UNRELIABLE_ESS, wanted_ess) or run.rhat > _UNRELIABLE_RHAT
        verdict = "Do not use these results" if unreliable else "Tail probabilities and interval bounds are rough"
        message = (
            f"After {run.chains} × {run.draws:,} draws the smallest effective sample size is {run.ess:,.0f} (target "
            f"{wanted_ess:,}) and the largest R-hat {run.rhat:.3f} (limit {RHAT_LIMIT}). {verdict}. Ask for more "
            "--draws, or use narrower priors."
        )
        found.append(Finding("sampling.not_converged", "serious" if unreliable else "caution", (), message))
    if run.divergences:
        share = run.divergences / total
        severity: Severity = "note" if unbounded else "serious" if share > BIASING_DIVERGENCES else "caution"
        meaning = {
            "note": (
                "That is usual beside an effect that the data do not bound, where the prior's plateau meets a cliff."
            ),
            "caution": "So few are unlikely to move the estimates.",
            "serious": "Part of the posterior was missed, which can bias tau and the intervals. Use narrower priors.",
        }[severity]
        message = (
            f"{counted(run.divergences, 'draw')} of {total:,} ({percent(share, 2)}) diverged at target acceptance "
            f"{run.target_accept:g}."
        )
        found.append(Finding("sampling.divergences", severity, (), f"{message} {meaning}"))
    return found
