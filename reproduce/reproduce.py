"""Train and score the rows of docs/results.md, and print the table.

Give the same command again to go on after an interruption. A row that has a record is not run again.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import trial
from experiment import Experiment, headline
from harness import ROOT, cores, option_parser, positive, progress
from plans import TABLE, Plan, plan_of
from sittings import write_json

ROWS = TABLE["rows"]
SIZES = ["small", "full", "paper"]


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("expected KEY=VALUE, as in train.epochs=3")
    return key, value


def parse() -> argparse.Namespace:
    parser = option_parser(f"{__doc__}\nThe rows:\n  " + "\n  ".join(ROWS))
    parser.add_argument("rows", nargs="*", metavar="ROW", help="all, if none is named")
    parser.add_argument("--size", choices=SIZES, default="small", help="for two cores, for a GPU, or as published")
    parser.add_argument("--transformer", help="a folder or a Hugging Face name, in place of each row's own")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="KEY=VALUE", help="as for train")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--threads", type=positive, default=cores())
    parser.add_argument("--work", type=Path, default=ROOT / "target/reproduce", help="holds models and checkpoints")
    parser.add_argument("--records", type=Path, default=ROOT / "reproduce/records", help="holds each row's result")
    parser.add_argument("--trial", action="store_true", help="try it all on a few training sentences, inside --work")
    parser.add_argument("--table", action="store_true", help="run nothing, and print what is recorded")
    options = parser.parse_intermixed_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    options.work = options.work.resolve()
    if options.trial:
        options.work /= "trial"
        options.records = options.work / "records"
    return options


def record_path(plan: Plan, options: argparse.Namespace) -> Path:
    return Path(options.records, f"{plan.name}.json")


def recorded(plan: Plan, options: argparse.Namespace) -> Any:
    path = record_path(plan, options)
    if not path.exists():
        return None
    record = json.loads(path.read_text())
    if record["plan"] != asdict(plan):
        sys.exit(f"error: {path} was made with other settings\nhelp: give another --records and --work")
    return record


def percent(interval: list[float] | None) -> str:
    return " to ".join(f"{100 * end:.2f}" for end in interval or [])


def table_line(plan: Plan, record: Any) -> str:
    cells = [plan.row, str(ROWS[plan.row].get("published", ""))]
    if record is None:
        return "| " + " | ".join([*cells, "not run", "", "", ""]) + " |"
    score, notes = headline(record["test"]), [plan.transformer or record["chosen"]]
    if score is not record["test"]:
        notes.append(f"official score; exact spans {100 * record['test']['f1']:.2f}")
    if test := score.get("against"):
        interval = percent(test["difference_interval"])
        notes.append(f"{100 * test['difference']:+.2f} on {record['against']} ({interval}, p = {test['p_value']:.4f})")
    minutes = sum(sitting["seconds"] for sitting in record["sittings"]) / 60
    cells += [f"{100 * score['f1']:.2f}", percent(score["f1_interval"]), f"{minutes:.0f}", "; ".join(notes)]
    return "| " + " | ".join(cells) + " |"


def require_corpora(plan: Plan, options: argparse.Namespace) -> None:
    names = [plan.train, *([] if options.trial else [plan.dev, plan.test])]
    for name in names + plan.unlabelled:
        if not (options.data / name).is_file():
            sys.exit(f"error: {plan.row} needs {options.data / name}\nhelp: --data names the folder of corpora")


def main() -> None:
    options = parse()
    named = set(options.rows or ROWS)
    named |= {ROWS[row]["against"] for row in named if "against" in ROWS[row]}
    plans = {row: plan_of(row, options) for row in ROWS if row in named}
    asked = [] if options.table else list(plans.values())
    pending = [plan for plan in asked if recorded(plan, options) is None]
    for plan in asked:
        if plan not in pending:
            progress(f"{plan.row} is not run, as {options.records} has its record; to run it, give another --records")
    # A missing file should not show only hours in.
    for plan in pending:
        require_corpora(plan, options)
    for plan in pending:
        progress(f"=== {plan.name}")
        data = options.work / "data" if options.trial else options.data
        if options.trial:
            trial.cut(plan, options.data, data)
        record = Experiment(plan, data, options).run(plans.get(ROWS[plan.row].get("against")))
        write_json(record_path(plan, options), record)
    if options.trial:
        print("A trial on a few sentences: these scores mean nothing.\n")
    lines = [table_line(plan, recorded(plan, options)) for plan in plans.values()]
    print("| row | published | F1 | 95% interval | minutes | notes |\n|---|---|---|---|---|---|", *lines, sep="\n")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("stopped; the same command goes on from the last checkpoint")
