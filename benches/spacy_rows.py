"""The embedded model against spaCy's `efficiency` tagger: whole abstracts of JNLPBA test, as raw text, on one core."""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

from answers import GoldJudge, entities_of
from columns import read_documents
from contest import Work
from contestants import Program, Steps, Way, Worker
from harness import chunks, kept, on_cores, shuffled, spread
from peer_settings import Peer

ABSTRACTS = 200
ABSTRACT_SENTENCES = 10
# Its speed does not depend on how long it has learned.
LEARNED_SENTENCES = 6000
BATCH = 16


def train(options: argparse.Namespace, folder: Path) -> None:
    """On GENIA train, as the embedded model was. Of nested entities it gets the outermost."""
    import spacy
    from spacy.cli.init_config import init_config
    from spacy.training import Example

    spacy.util.fix_random_seed(1)
    nlp = spacy.util.load_model_from_config(init_config(pipeline=["ner"], optimize="efficiency"), auto_fill=True)
    examples = []
    for document in shuffled(read_documents(options.data / "genia/train.jsonl.gz"))[:LEARNED_SENTENCES]:
        gold = nlp.make_doc(document["text"])
        spans = (gold.char_span(e["start"], e["end"], e["label"]) for e in document["entities"])
        gold.set_ents(spacy.util.filter_spans(filter(None, spans)))
        examples.append(Example(nlp.make_doc(document["text"]), gold))
    optimiser = nlp.initialize(lambda: examples)
    for batch in chunks(examples, BATCH):
        nlp.update(batch, drop=nlp.config["training"]["dropout"], sgd=optimiser)
    nlp.to_disk(folder)


def tagging_steps(folder: Path, texts: list[str], way: Way) -> Steps:
    import spacy
    from thinc.api import NumpyOps, set_current_ops

    set_current_ops(NumpyOps(use_blis=way["products"] == "BLIS"))
    nlp = spacy.load(folder)

    def tag() -> list[Any]:
        documents = nlp.pipe(texts, batch_size=way["batch"])
        return [{(found.start_char, found.end_char, found.label_) for found in d.ents} for d in documents]

    return [tag]


def tagging(options: argparse.Namespace) -> Work:
    count = max(1, options.sentences // ABSTRACT_SENTENCES) if options.sentences else ABSTRACTS
    documents = spread(read_documents(options.data / "jnlpba/test.jsonl.gz"), count)
    texts, file = [document["text"] for document in documents], options.scratch / "abstracts.jsonl"
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))

    def ours(_: str) -> Program:
        return Program([options.binary, "tag", file, "--device", "cpu", "--quiet"], entities_of, to_exit=True, cores=1)

    def enter(way: Way) -> Worker:
        folder = kept(options.cache / "spacy", partial(train, options))
        with on_cores(1):
            return Worker(options, partial(tagging_steps, folder, texts), lambda results: list(results[0]), way)

    def show(seconds: float) -> str:
        return f"{len(texts) / seconds:,.1f} abstracts/s"

    peer = Peer("spacy", "f32", enter, {"products": ["BLIS", "NumPy"], "batch": [16, 4, 64]})
    note = "spanwise is a whole process, from its start to its exit; spaCy is loaded and warm; F1 is against the corpus"
    return Work("abstracts on one core", ours, lambda _: [peer], GoldJudge(entities_of(documents)), show, note=note)
