"""Writes docs/flags.md from the settings classes: python docs/write_flags.py"""

from collections.abc import Iterator
from pathlib import Path

from legacy_towers import Options, ScriptFlags
from legacy_towers.commands import compare, evaluate, export, inspect, kernel, predict, predict_graph
from legacy_towers.flags import Flags, help_text
from legacy_towers.inference.old_graph.settings import GraphFlags
from legacy_towers.launchers.settings import RunSettings
from legacy_towers.recipes import MODELS, spec_of
from legacy_towers.recipes.flag_values import flags_of
from legacy_towers.recipes.settings import Scoring, Weights
from legacy_towers.user_flags import LATER_FLAGS

_LATER = ", ".join(f"`--{name}`" for name in LATER_FLAGS)
_INTRODUCTION = f"""# Flags

This page lists the flags of every command. `--help` on any command or script prints its own flags, after an example.

Write a flag as `--name=value` or `--name value`, and turn a boolean flag off with `--noname`. `--flagfile=FILE` reads
flags from a file that has one on each line.

Every command and script also takes `--encoding=NAME`, such as `--encoding=gbk`, for
[text files](../data/README.md#text) that are not UTF-8. If your program defines that flag itself, it is yours.

`evaluate`, `predict` and `export` accept the model's training flags too, so that they can find the run and the
data. They read the flags that shape the net from the checkpoint and from `run.json`, unless you give those flags.

If your own program defines a flag with one of these names, the flag is yours alone, and the trainer ignores it:
{_LATER}.

`python docs/write_flags.py` writes this page, and a test fails if the page is out of date.
"""


def rows(settings: type[Flags]) -> Iterator[str]:
    for setting in flags_of(settings):
        if setting.name == "scratch":  # not for users
            continue
        default = "" if setting.default in (None, ()) else f"`{setting.default}`"
        yield f"| `--{setting.name}` | {default} | {help_text(setting)} |"


def table(title: str, settings: type[Flags], less: type[Flags] = Flags) -> str:
    own = [row for row in rows(settings) if row not in set(rows(less))]
    return "\n".join([f"## {title}\n", "| Flag | Default | Meaning |", "|---|---|---|", *own, ""]) if own else ""


def page() -> str:
    tables = [table("Every training script (`Options`)", Options), table("`ScriptFlags`", ScriptFlags, Options)]
    for spec in map(spec_of, MODELS):
        tables += [
            table(f"train {spec.name}", spec.settings_type, Options),
            table(f"prepare {spec.name}", spec.preparation_type or Flags),
            table(f"evaluate {spec.name}", spec.evaluation_type, Scoring),
        ]
    tables += [
        table("evaluate, predict and export", Weights),
        table("evaluate", Scoring) + "\n".join(sorted(set(rows(evaluate.Output)) - set(rows(Weights)))) + "\n",
        table("predict", predict.Output, Weights),
        table("export", export.Output, Weights),
        table("predict graph and export graph", GraphFlags),
        table("predict graph", predict_graph.Output, Weights),
        table("inspect", inspect.Settings),
        table("compare", compare.Settings),
        table("run", RunSettings),
        table("kernel, besides those of run", kernel.Settings),
    ]
    return "\n".join([_INTRODUCTION, *filter(None, tables)])


if __name__ == "__main__":
    Path(__file__).with_name("flags.md").write_text(page(), encoding="utf-8")
