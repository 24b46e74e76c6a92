"""`polyarm plan`"""

import argparse

from polyarm.cli.commands.trial import keywords
from polyarm.cli.flags import add_flags, add_json_flag, add_scheduler_flag, show
from polyarm.options import Options
from polyarm.trial.options import PlannedTrial, SuccessRule, TrialPriors

_GROUPS: dict[str, type[Options]] = {"design": PlannedTrial, "success rule": SuccessRule, "priors": TrialPriors}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --arms Control=0.3,Active=0.45 --n 150 --better higher [options]"
    add_json_flag(parser)
    add_scheduler_flag(parser)
    for title, group in _GROUPS.items():
        add_flags(parser, title, group)


def run(arguments: argparse.Namespace) -> int:
    from polyarm.jobs.parallel import scheduler_executor
    from polyarm.trial.planning.simulating import plan_trial

    options = {"arms": (), "n": None} | keywords(arguments, _GROUPS.values())
    with scheduler_executor(arguments.scheduler) as executor:
        plan = plan_trial(**options, executor=executor)
    show(arguments, plan.to_dict, plan.sections)
    return 0 if plan.reliable else 3
