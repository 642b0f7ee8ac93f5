"""Write DistilBERT, RoBERTa and XLM-RoBERTa classifiers, each with what transformers makes of some sentences.

    python tests/peers/kin_outputs.py                                      # tests/fixtures/tiny-*, with random weights
    SPANWISE_PEER_OUTPUTS=FOLDER python tests/peers/kin_outputs.py CORPUS  # the published ones, under a random layer

CORPUS is in columns and gzipped. The published models take 2 GB to download, and as much again in FOLDER.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

from bert_full import read_sentences
from make_bert_fixtures import FIXTURES, LABELS, POSITIONS

# The types are those of the tiny models' files, and the sizes those of a shard.
KIN = {
    "distilbert": ("distilbert/distilbert-base-uncased", torch.float16, "1GB"),
    "roberta": ("FacebookAI/roberta-base", torch.bfloat16, "1GB"),
    "xlm-roberta": ("FacebookAI/xlm-roberta-base", torch.float16, "8KB"),
}
TEXTS = [
    "The IL-4 promoter binds NF-κB in the (gene).",
    "Café protein, cafe\u0301 gene: TGF-β at 37°C",
    "细胞 of 蛋白DNA — “binding” isn't ﬁne 🧬",
    "CD28",
]
SCORED = 100


def write_outputs(folder: Path, sentences: list[list[str]], texts: list[str]) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    model = AutoModelForTokenClassification.from_pretrained(folder, dtype=torch.float32).eval()

    def logits(ids: list[int]) -> list[list[float]]:
        with torch.no_grad():
            rows = model(torch.tensor([[tokenizer.cls_token_id, *ids, tokenizer.sep_token_id]])).logits[0, 1:-1]
        return [[round(value, 5) for value in row] for row in rows.tolist()]

    records = []
    for number, (words, text) in enumerate(zip(sentences, texts, strict=True)):
        given = tokenizer(words, is_split_into_words=True, add_special_tokens=False)
        ids, raw_ids = given["input_ids"], tokenizer(text, add_special_tokens=False)["input_ids"]
        first = [given.word_ids().index(word) for word in range(len(words))]
        scores = [logits(ids), logits(raw_ids)] if number < SCORED else None
        records.append({"words": words, "ids": ids, "first": first, "text": text, "raw_ids": raw_ids, "logits": scores})
    (folder / "outputs.json").write_text(json.dumps(records, separators=(",", ":")) + "\n")


def write_tiny(kin: str) -> None:
    name, dtype, shard = KIN[kin]
    folder = FIXTURES / f"tiny-{kin}"
    published: Any = AutoTokenizer.from_pretrained(name)
    published.train_new_from_iterator(
        TEXTS[:2] * 3 + ["binding fine"], 330 if kin == "roberta" else 110
    ).save_pretrained(folder)
    # XLM-RoBERTa's table of Unicode forms is 300 KB, and NFKC stands in for it.
    description = json.loads((folder / "tokenizer.json").read_text())
    if kin == "roberta":
        description["pre_tokenizer"]["add_prefix_space"] = True
    if kin == "xlm-roberta":
        description["normalizer"] = {"type": "NFKC"}
    (folder / "tokenizer.json").write_text(json.dumps(description, separators=(",", ":")) + "\n")
    special = {"cls_token": published.cls_token, "sep_token": published.sep_token}
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "TokenizersBackend", **special}) + "\n"
    )

    config = AutoConfig.from_pretrained(name, id2label=dict(enumerate(LABELS)))
    config.vocab_size, config.max_position_embeddings = len(AutoTokenizer.from_pretrained(folder)), POSITIONS
    config.hidden_size, config.num_hidden_layers, config.num_attention_heads = 16, 2, 2
    setattr(config, "hidden_dim" if kin == "distilbert" else "intermediate_size", 24)
    model: Any = AutoModelForTokenClassification.from_config(config)  # type: ignore[no-untyped-call, unused-ignore]
    for key, parameter in model.named_parameters():
        parameter.data = 0.25 * torch.randn_like(parameter) + key.lower().endswith("norm.weight")
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    write_outputs(folder, [text.split() for text in TEXTS], TEXTS)


def write_published(kin: str, corpus: Path) -> None:
    name, folder = KIN[kin][0], Path(os.environ["SPANWISE_PEER_OUTPUTS"], kin)
    model = AutoModelForTokenClassification.from_pretrained(name, id2label=dict(enumerate(LABELS)))
    # Logits of about the size that a trained layer gives.
    torch.nn.init.normal_(model.classifier.weight, std=0.3)
    model.save_pretrained(folder, max_shard_size="300MB")
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    tokenizer.save_pretrained(folder)
    sentences = [text.split() for text in TEXTS] + read_sentences(corpus)
    write_outputs(folder, sentences, [" ".join(words).replace(" ,", ",").replace(" .", ".") for words in sentences])


if __name__ == "__main__":
    torch.manual_seed(1)
    for kin in KIN:
        write_published(kin, Path(sys.argv[1])) if sys.argv[1:] else write_tiny(kin)
