"""rows.toml, resolved for one size, seed and transformer."""

import argparse
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TABLE = tomllib.loads(Path(__file__).with_name("rows.toml").read_text())
# What lets a trial end in seconds, on a transformer of any depth.
TRIAL = {"train.epochs": 2, "transformer.frozen_layers": 0}
TRIAL_MINUTES = "0.05"


@dataclass(frozen=True)
class Plan:
    """All that is chosen before a row runs."""

    row: str
    size: str
    seed: int
    train: str
    dev: str
    test: str
    lower_case: bool
    # None for the built-in GENIA model, which is not trained here.
    preset: str | None
    transformer: str | None
    candidates: dict[str, dict[str, Any]]
    pretrained: dict[str, list[str]]

    @property
    def name(self) -> str:
        """The name of its folder and its record."""
        parts = [self.row, self.size, f"seed{self.seed}"] if self.preset else [self.row]
        return ".".join(parts + ([re.sub(r"[^\w-]+", "-", self.transformer).strip("-")] if self.transformer else []))

    @property
    def unlabelled(self) -> list[str]:
        return [*dict.fromkeys(text for name in self.pretrained for text in texts_of(name))]


def texts_of(pretrained: str) -> list[str]:
    return [TABLE["unlabelled"], *[TABLE["pubmed"]] * pretrained.startswith("pubmed-")]


def pretrained_name(value: object) -> str | None:
    return value[1:] if isinstance(value, str) and value.startswith("@") else None


def pretrained_for(values: list[Any]) -> dict[str, list[str]]:
    """The commands behind the values, each after those that it needs."""
    needed: dict[str, list[str]] = {}
    single = [part for value in values for part in (value if isinstance(value, list) else [value])]
    for name in filter(None, map(pretrained_name, single)):
        needed |= pretrained_for(TABLE["pretrained"][name]) | {name: TABLE["pretrained"][name]}
    return needed


def plan_of(name: str, options: argparse.Namespace) -> Plan:
    row = TABLE["rows"][name]
    model = TABLE["models"][row["model"]] if "model" in row else {}
    sized = model.get(options.size, model.get("small", {}))
    last_word = (TRIAL if options.trial else {}) | dict(options.set)
    candidates = {
        candidate: sized.get("set", {}) | row.get("set", {}) | settings | last_word
        for candidate, settings in (sized.get("candidates", {"only": {}}) if model else {}).items()
    }
    train, dev, test = TABLE["corpora"][row["corpus"]]
    transformer = options.transformer or row.get("transformer", "bert-base-cased")
    pretrained = pretrained_for([value for settings in candidates.values() for value in settings.values()])
    for file, arguments in pretrained.items():
        if options.trial and arguments[-2:-1] == ["--minutes"]:
            pretrained[file] = [*arguments[:-1], TRIAL_MINUTES]
    return Plan(
        row=name,
        size=options.size if model else "embedded",
        seed=options.seed if model else 0,
        train=train,
        dev=dev,
        test=test,
        lower_case=row.get("lower_case", False),
        preset=sized.get("preset", model.get("preset")),
        transformer=transformer if model.get("has_transformer") else None,
        candidates=candidates,
        pretrained=pretrained,
    )
