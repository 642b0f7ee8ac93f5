"""What both sides are given: samples of the corpus, and a BERT with random weights. It runs as a program of its own."""

import json
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from columns import Label, Tagged, read_columns
from gpu.rows import SINGLE_PIECES
from gpu.scales import SCALES, Scale
from harness import sorted_sample, spread

# A vocabulary of this size, learned from GENIA, cuts it about as finely as bert-base-cased's does.
LEARNED_PIECES = 2300
# The rows of bert-base-cased's table of pieces, and the most pieces that it reads at once.
BERT_ROWS, BERT_LONGEST = 28996, 512


def write_corpus(path: Path, sentences: Sequence[Tagged]) -> Path:
    levels = max(1, *(len(label) for sentence in sentences for label in sentence.labels))

    def line(word: str, label: Label) -> str:
        return "\t".join([word, *label, *["O"] * (levels - len(label))]) + "\n"

    path.write_text("".join("".join(map(line, s.words, s.labels)) + "\n" for s in sentences), encoding="utf-8")
    return path


def beginnings(corpus: Sequence[Tagged], size: Callable[[str], int], total: int, count: int) -> list[Tagged]:
    """The first words of `count` sentences, whose sizes add up to exactly `total`."""
    found = [
        Tagged(sentence.words[:words], sentence.labels[:words])
        for sentence in corpus
        for words, so_far in enumerate(accumulate(map(size, sentence.words)), 1)
        if so_far == total
    ]
    if len(found) < count:
        sys.exit("error: the corpus has too few long sentences")
    return spread(found, count)


def with_every_label(corpus: Sequence[Tagged]) -> list[Tagged]:
    """For each label, the shortest run of labelled words that has it."""
    runs = [
        [*run]
        for sentence in corpus
        for labelled, run in groupby(zip(sentence.words, sentence.labels, strict=True), lambda pair: bool(pair[1]))
        if labelled
    ]
    shortest = {label: run for run in sorted(runs, key=len, reverse=True) for _, label in run}
    return [Tagged([word for word, _ in run], [label for _, label in run]) for run in shortest.values()]


def write_bert(folder: Path, corpus: Sequence[Tagged], scale: Scale) -> dict[str, int]:
    """Gives the number of pieces in each word of the corpus."""
    import torch
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertConfig, BertForTokenClassification

    types = sorted({tag[2:] for sentence in corpus for label in sentence.labels for tag in label} - {""})
    tags = ["O", *(f"{place}-{kind}" for kind in types for place in "BI")]
    torch.manual_seed(1)
    config = BertConfig.from_dict({**scale.bert, "vocab_size": BERT_ROWS, "id2label": dict(enumerate(tags))})
    BertForTokenClassification(config).save_pretrained(folder)

    tokenizer = BertWordPieceTokenizer(lowercase=False)
    tokenizer.train_from_iterator((" ".join(s.words) for s in corpus), LEARNED_PIECES, show_progress=False)
    pieces = sorted(tokenizer.get_vocab(), key=tokenizer.token_to_id)
    pieces += [f"[unused{number}]" for number in range(BERT_ROWS - len(pieces))]
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n", encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": False}))
    words = [*{word for sentence in corpus for word in sentence.words}]
    return dict(zip(words, map(len, tokenizer.encode_batch(words, add_special_tokens=False)), strict=True))


def main(corpus_file: Path, folder: Path, scale: Scale) -> None:
    corpus = read_columns(corpus_file)
    pieces = write_bert(folder / "bert", corpus, scale)

    def length(sentence: Tagged) -> int:
        """With the two pieces that BERT adds."""
        return 2 + sum(pieces[word] for word in sentence.words)

    fitting = [s for s in corpus if length(s) <= BERT_LONGEST and all(pieces[word] for word in s.words)]
    texts = {"single": beginnings(fitting, pieces.__getitem__, SINGLE_PIECES - 2, scale.single_sentences)}
    texts |= {"few": spread(fitting, scale.few_sentences), "corpus": spread(fitting, scale.trained_sentences)}
    texts["labels"] = with_every_label(corpus) + texts["single"]
    texts["flat-labels"] = [Tagged(s.words, [label[:1] for label in s.labels]) for s in texts["labels"]]
    for model, order in (("bert", length), ("nested", lambda sentence: len(sentence.words))):
        texts[f"{model}-tagged"] = sorted_sample(fitting, order, scale.tagged_sentences, 1)
        texts[f"{model}-trained"] = sorted_sample(fitting, order, scale.batches * scale.batch, scale.batch)
    for name, sentences in texts.items():
        write_corpus(folder / f"{name}.conll", sentences)

    words = sum(len(sentence.words) for sentence in fitting) / len(fitting)
    print(f"a sentence has {words:.1f} words and {sum(map(length, fitting)) / len(fitting):.1f} pieces on average")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), SCALES[sys.argv[3]])
