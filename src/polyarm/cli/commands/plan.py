"""`polyarm plan`"""

import argparse
from typing import Any

from polyarm.cli.flags import add_flags, add_json_flag, add_scheduler_flag, keywords, show
from polyarm.trial.options import PLAN_GROUPS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --arms Control=0.3,Active=0.45 --n 150 --better higher [options]"
    add_json_flag(parser)
    add_scheduler_flag(parser)
    for title, group in PLAN_GROUPS.items():
        add_flags(parser, title, group)


def run(arguments: argparse.Namespace) -> int:
    from polyarm.jobs.parallel import scheduler_executor
    from polyarm.trial.planning.simulating import plan_trial

    options: dict[str, Any] = {"arms": (), "n": None} | keywords(arguments, PLAN_GROUPS.values())
    with scheduler_executor(arguments.scheduler) as executor:
        plan = plan_trial(**options, executor=executor)
    show(arguments, plan.to_dict, plan.sections)
    return 0 if plan.reliable else 3
