"""spaCy as a newcomer trains it: `init config` for its `ner` component, and then `train` with nothing changed."""

import sys
from pathlib import Path
from typing import Any

BEST = "spacy/model-best"


def unlabelled(nlp: Any, document: Any) -> Any:
    from spacy.tokens import Doc

    if "words" not in document:
        return nlp.make_doc(document["text"])
    return Doc(nlp.vocab, document["words"], [True] * (len(document["words"]) - 1) + [False])


def command(documents: list[Any], seed: int, folder: Path) -> list[Any]:
    """Writes what the command needs. spaCy must have a dev set, and gets the last tenth."""
    import spacy
    from spacy.cli.init_config import init_config
    from spacy.tokens import DocBin

    nlp, labelled = spacy.blank("en"), []
    for document in documents:
        gold = unlabelled(nlp, document)
        spans = [
            gold.char_span(e["start"], e["end"], e["label"], alignment_mode="expand") for e in document["entities"]
        ]
        gold.set_ents(spacy.util.filter_spans(spans))
        labelled.append(gold)
    cut = len(labelled) - len(labelled) // 10
    flags = ["--output", folder / "spacy", "--system.seed", str(seed)]
    for name, part in [("train", labelled[:cut]), ("dev", labelled[cut:])]:
        DocBin(docs=part).to_disk(folder / f"{name}.spacy")
        flags += [f"--paths.{name}", folder / f"{name}.spacy"]
    init_config(pipeline=["ner"], optimize="efficiency").to_disk(folder / "config.cfg")
    return [sys.executable, "-m", "spacy", "train", folder / "config.cfg", *flags]


def has_model(folder: Path) -> bool:
    return (folder / BEST).exists()


def tag(folder: Path, documents: list[Any]) -> list[Any]:
    import spacy

    nlp = spacy.load(folder / BEST)
    tagged = nlp.pipe(unlabelled(nlp, document) for document in documents)
    return [
        {"text": document["text"], "entities": [[found.start_char, found.end_char, found.label_] for found in own.ents]}
        for document, own in zip(documents, tagged, strict=True)
    ]
