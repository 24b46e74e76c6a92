"""Bias and coverage of the default analysis at fixed truths: `python -m validation.coverage [NAME ...]`.

Patients are simulated, summarised as a trial report would, and given to `pa.read` and `pa.fit`. Bias is the mean error
of the posterior mean, over the mean posterior SD. A quantity fails if its 95% intervals cover less than 93% of the
time, or its bias is 0.25 or more, beyond simulation error: that is, if the whole 95% confidence interval of the figure
lies past the limit (Clopper and Pearson's for coverage, a normal one for bias). Where a comparator on the same data
misses a limit, its own figure replaces that limit, unless it is the unadjusted analysis, which is there to show what
adjustment mends. A refused fit counts as a miss, and an unreliable one is judged with the rest.
"""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import polyarm as pa
from polyarm.analysis import Analysis, option_key
from validation.survival_coverage import SURVIVAL_ROWS
from validation.truths import trials
from validation.truths.judging import FAILS, Options, Result, Row, judge
from validation.truths.populations import POPULATION_ROWS
from validation.truths.rows import NETWORK_ROWS

RESULTS = Path(__file__).parent / "results" / "coverage.json"
SIMULATIONS = 400
ROWS = {
    row.name: row
    for row in [*NETWORK_ROWS, *POPULATION_ROWS, *SURVIVAL_ROWS, *(Row.of_one_effect(*row) for row in trials.ROWS)]
}


def _result(name: str, simulations: int, options: Options) -> Result:
    """Takes a name, since a row cannot be sent to another process."""
    return judge(ROWS[name], options, ROWS[name].run(range(simulations), options))


def results(names: Sequence[str], simulations: int, options: Options, workers: int | None) -> Iterator[Result]:
    job = partial(_result, simulations=simulations, options=options)
    if workers == 1:
        yield from map(job, names)
        return
    with ProcessPoolExecutor(workers) as pool:
        yield from pool.map(job, names)


def _title(record: dict[str, Any]) -> str:
    options = [f"`{key}={value}`" for key, value in sorted(record["options"].items())]
    return ", ".join([record["row"], *options])


def keep(record: dict[str, Any], path: Path) -> None:
    """Replace the record of this row under these options, and drop those of rows that the table does not have."""
    records = json.loads(path.read_text("utf-8")) if path.exists() else []
    by_title = {_title(item): item for item in [*records, record] if item["row"] in ROWS}
    ordered = sorted(by_title.values(), key=lambda item: (list(ROWS).index(item["row"]), _title(item)))
    path.write_text(json.dumps(ordered, indent=1) + "\n", "utf-8")


def markdown_line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def markdown_head(*titles: str) -> str:
    return f"{markdown_line(titles)}\n{markdown_line(['---'] * len(titles))}"


def markdown_table(titles: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join([markdown_head(*titles), *map(markdown_line, rows)])


HEAD = markdown_head("Row", "Fits", "Quantity", "Bias, in SDs", "Coverage", "Comparator", "Verdict")


def lines(record: dict[str, Any]) -> str:
    """The part of the table for one `Result`, as a dictionary."""
    troubles = [f"{record[kind]} {kind}" for kind in ("unreliable", "refused") if record[kind]]
    start = [_title(record), ", ".join([str(record["simulations"]), *troubles])]
    if not record["judgements"]:
        return markdown_line([*start, "", "", "", "", FAILS])
    found = []
    for judgement in record["judgements"]:
        own = judgement["own"]
        beside = ""
        if other := judgement["comparator"]:
            beside = f"{record['comparator']}: {other['bias']:+.2f}, {other['coverage']:.1%}"
        figures = [f"{own['bias']:+.2f}", f"{own['coverage']:.1%}", beside]
        found.append(markdown_line([*start, judgement["quantity"], *figures, judgement["verdict"]]))
        start = ["", ""]
    return "\n".join(found)


def table(path: Path = RESULTS) -> str:
    """Of all the results that are kept."""
    return "\n".join([HEAD, *map(lines, json.loads(path.read_text("utf-8")))])


def _option(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    try:
        Analysis().with_options({key: value})
    except pa.InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return option_key(key), value


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="Run the rows whose names begin so. Default: all.")
    parser.add_argument(
        "--simulations", type=int, default=SIMULATIONS, help="A run of fewer than the default is not kept."
    )
    parser.add_argument("--workers", type=int, help="Processes. Default: one a core. Results do not depend on it.")
    parser.add_argument(
        "--option",
        type=_option,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="A further option for each fit, such as baseline_prior_on=mean. Results are kept beside the default's.",
    )
    parser.add_argument("--results", type=Path, default=RESULTS, help="The file in which results are kept.")
    arguments = parser.parse_args(command)
    for start in arguments.names:
        if not any(name.startswith(start) for name in ROWS):
            parser.error("\n".join([f"No row begins with {start!r}. The rows are:", *ROWS]))
    names = [name for name in ROWS if name.startswith(tuple(arguments.names or [""]))]

    print(HEAD)
    done = []
    for result in results(names, arguments.simulations, dict(arguments.option), arguments.workers):
        done.append(result)
        print(lines(asdict(result)), flush=True)
        if arguments.simulations >= SIMULATIONS:
            keep(asdict(result), arguments.results)
    for result in done:
        if result.refused:
            print(f"\nRefused in {result.row!r}: {result.refusal}")
    return int(any(result.fails for result in done))


if __name__ == "__main__":
    raise SystemExit(main())
