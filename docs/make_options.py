"""Write `options.md` from the declared options: `python docs/make_options.py`."""

from pathlib import Path

from polyarm.data.options import ReadOptions
from polyarm.model.options import Model, Priors, Sampling
from polyarm.options import Options, declared_options
from polyarm.views.further import FurtherTables

PAGE = Path(__file__).with_name("options.md")
_HEAD = """# Options

An option has one name. `--zero-correction 1` is `zero_correction = 1` in an analysis file and `zero_correction=1` in
Python. Priors are grouped: `--prior-tau` is `tau` under `[priors]` and `pa.Priors(tau=...)`. A flag overrides the
analysis file. In a list, put a name that has a comma in double quotes. `polyarm COMMAND --help` has each command's own
flags. `docs/make_options.py` writes this page.
"""
_GROUPS: dict[str, type[Options]] = {
    "Data: keywords of `pa.read`": ReadOptions,
    "Model: fields of `pa.Model`": Model,
    "Priors: fields of `pa.Priors`": Priors,
    "Sampling: keywords of `pa.fit`": Sampling,
    "Further tables of `polyarm fit`": FurtherTables,
}


def page() -> str:
    lines = [_HEAD]
    for title, group in _GROUPS.items():
        lines += [f"## {title}\n", "| Flag | Name | Meaning |", "|---|---|---|"]
        for option in declared_options(group):
            flag = f"{group.flag(option.name)} {option.metadata['metavar']}".strip().replace("|", "\\|")
            lines.append(
                f"| `{flag}` | {'' if group is FurtherTables else f'`{option.name}`'} | {option.metadata['help']} |"
            )
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
