"""`polyarm reconstruct`"""

import argparse
import os

from polyarm.cli.flags import add_flags, add_json_flag, given, show
from polyarm.cli.outputs import Output, check_outputs
from polyarm.data.options import ReadOptions
from polyarm.files import FIGURE, Kind
from polyarm.findings import counted
from polyarm.options import homes_of
from polyarm.reconstruction.options import READING, ReconstructOptions
from polyarm.rendering.sections import Section

_PATIENT_ROWS = Kind("A file of patient rows", (".csv", ".xlsx"))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CURVE --at-risk TABLE [--events N] -o FILE [options]"
    parser.add_argument("curve", metavar="CURVE", help="Digitised points: study, treatment, time and survival.")
    parser.add_argument(
        "--at-risk",
        metavar="TABLE",
        required=True,
        help="Numbers at risk: study, treatment, time and at_risk, or times as headers. Or one curve's patients.",
    )
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="The patient rows, as .csv or .xlsx.")
    parser.add_argument(
        "--figure",
        metavar="FILE",
        help="The result over the input, as .svg, .pdf or .png. Default: NAME-reconstruction.svg beside the rows.",
    )
    add_json_flag(parser)
    add_flags(parser, "curves", ReconstructOptions)
    add_flags(parser, "files", ReadOptions, skip=homes_of(ReadOptions).keys() - READING)


def run(arguments: argparse.Namespace) -> int:
    from polyarm import plots
    from polyarm.api.reconstructing import other_tables, write_patients
    from polyarm.reconstruction.result import Reconstruction

    rows = arguments.output
    figure = arguments.figure
    if figure is None:
        figure = f"{os.path.splitext(rows)[0]}-reconstruction.svg"
    inputs = [arguments.curve, arguments.at_risk]
    check_outputs([Output(rows, _PATIENT_ROWS), Output(figure, FIGURE)], [*inputs, *other_tables(rows)])

    at_risk = arguments.at_risk
    if at_risk.isdecimal() and not os.path.exists(at_risk):
        at_risk = int(at_risk)
    reading = {name: getattr(arguments, name) for name in READING if name in arguments}
    result = Reconstruction.of(arguments.curve, at_risk, **given(arguments, ReconstructOptions), **reading)
    chart = plots.reconstruction(result)
    write_patients(rows, result.patients)
    chart.savefig(figure)
    wrote = f"Wrote {counted(len(result.patients), 'patient')} to {rows}, and drew them over the input in {figure}."
    show(
        arguments,
        lambda: result.to_dict() | {"files": [rows, figure]},
        lambda: [*result.sections(), Section("Files", [wrote])],
    )
    return 0
