"""The files behind a result, which none of its outputs may replace."""

from typing import TYPE_CHECKING

from polyarm.analysis import data_origin
from polyarm.files import Origin
from polyarm.results.fitted import Fitted

if TYPE_CHECKING:
    from polyarm.checks.auditing import Audit
    from polyarm.trial.fitted import FittedTrial


def origins(result: "Fitted | Audit | FittedTrial") -> list[Origin]:
    if isinstance(result, Fitted):
        return [data_origin(result.network)]
    from polyarm.checks.auditing import Audit

    if not isinstance(result, Audit):
        return [Origin(result.data.source, result.data.source_path)]
    published = [] if result.tables["replication"].empty else [Origin()]  # an audit does not know that table's file
    return [*origins(result.fit), *published]
