"""How a refit's answer differs from the fit's, beyond Monte Carlo error, and how much that matters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from polyarm import thresholds
from polyarm.findings import Severity
from polyarm.refits.answers import Answer
from polyarm.rendering.numbers import percent
from polyarm.results.wording import Row, effect, on, pair

AS_FITTED = "as fitted"


@dataclass(frozen=True)
class Change:
    """`size` is in multiples of the least change that is serious."""

    severity: Severity
    size: float
    subjects: tuple[str, ...]
    text: str
    of_leader: bool = False
    far_fetched: bool = False  # found under a variant that few would choose, and so never serious

    @property
    def gravity(self) -> tuple[bool, bool, bool, float]:
        return self.severity == "serious", not self.far_fetched, self.of_leader, self.size


def _lead_changes(base: Answer, other: Answer) -> Iterator[Change]:
    if len({row.treatment for row in base.rows}) < 3:  # between two, the effect says it all
        return
    for outcome, was in base.leads.items():
        if was.is_tie:
            continue
        now, share = other.leads.get(outcome), other.p_best(was.leader, outcome)
        if now is None or math.isnan(share) or math.isnan(base.p_best(now.leader, outcome)):
            continue  # the two rank different treatments
        rival, rival_share = now[2:4] if now.leader == was.leader else now[:2]
        fall, noise = was.p_best - share, thresholds.NOISE * math.hypot(was.noise, now.noise)
        narrowed = was.p_best - was.runner_up_p_best - (share - rival_share)
        tied = now.is_tie and was.leader in (now.leader, now.runner_up)
        text = (
            f"{was.leader}'s probability of being best{on(outcome)} goes from {percent(was.p_best)} to {percent(share)}"
        )
        size = abs(fall) / thresholds.P_BEST_SERIOUS
        if (tied or now.leader != was.leader) and narrowed > max(thresholds.LEAD_LOST, noise):
            text = (
                f"{'the lead becomes a tie' if tied else 'the leader changes'}: {text}, against {percent(rival_share)} "
                f"for {rival}"
            )
            yield Change("serious" if size >= 1 and not tied else "caution", size, (was.leader, rival), text, True)
        elif abs(fall) >= max(thresholds.P_BEST_CAUTION, noise):
            yield Change("caution", size, (was.leader,), text)


def shifts(base: Answer, other: Answer) -> Iterator[tuple[Row, Row, float]]:
    """The effects that both bound, and how far each mean moved in the fit's SDs."""
    for key, was in base.by_key.items():
        now = other.by_key.get(key)
        if now is not None and was.bounded and now.bounded and was.sd > 0:
            yield was, now, abs(now.mean - was.mean) / was.sd


def direction_lost(before: float, after: float) -> bool:
    """Whether an effect's direction was clear and no longer is, from its probabilities of being above zero."""
    before, after = (before, after) if before > 0.5 else (1 - before, 1 - after)
    return before >= thresholds.CLEAR and after < thresholds.UNCLEAR


def _effect_changes(base: Answer, other: Answer) -> Iterator[Change]:
    for was, now, shift in shifts(base, other):
        lost = direction_lost(was.p_above_zero, now.p_above_zero)
        gained = direction_lost(now.p_above_zero, was.p_above_zero)
        noise = thresholds.NOISE * math.hypot(was.mcse, now.mcse) / was.sd
        if lost or gained or shift >= max(thresholds.SHIFT_CAUTION, noise):
            text = (
                f"the {base.scale.label} of {pair(was)} goes from {effect(was, base.scale)} to "
                f"{effect(now, base.scale)}"
            )
            grave = (lost or gained) and shift >= max(thresholds.SHIFT_SERIOUS, noise)
            yield Change("serious" if grave else "caution", shift + (lost or gained), (was.treatment,), text)


def changes(base: Answer, other: Answer, *, far_fetched: bool = False) -> list[Change]:
    """The gravest first."""
    found = [*_lead_changes(base, other), *_effect_changes(base, other)]
    found = [replace(change, severity="caution", far_fetched=True) for change in found] if far_fetched else found
    return sorted(found, key=lambda change: change.gravity, reverse=True)


def largest_shift(base: Answer, other: Answer) -> float:
    return max((shift for _, _, shift in shifts(base, other)), default=math.nan)
