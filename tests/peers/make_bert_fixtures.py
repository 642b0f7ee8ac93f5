"""Write tests/fixtures/tiny-bert*: one random token classifier in three file forms, and what transformers makes of it.

Run with torch and transformers installed: python tests/peers/make_bert_fixtures.py
"""

import json
import math
import string
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer, BertConfig, BertForTokenClassification

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
LABELS = ["O", "B-protein", "I-protein", "B-DNA", "I-DNA"]
POSITIONS = 64
CHARACTERS = string.ascii_letters + string.digits
VOCABULARY = [
    *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
    *CHARACTERS,
    *string.punctuation,
    *(f"##{character}" for character in CHARACTERS),
    *["the", "The", "of", "in", "and", "cell", "gene", "bind", "protein", "promoter", "activ", "IL", "CD", "DNA"],
    *["##ing", "##ed", "##ate", "##ity", "é", "##é", "α", "β", "κ", "##κ", "##β", "σ", "##ς", "细", "胞", "°"],
]
TEXTS = [
    "The IL-4 promoter binds NF-κB in activated T cells.",
    "Café protein, naïve cafe\u0301 gene: TGF-β and Σ at 37°C",
    "细胞 of 蛋白DNA —\u00a0“binding”\tactivity 🧬",
    "a [SEP] b\u200bc \u00ad d\x0ce\r\n##ed İx\u2028" + "y" * 101,
    "CD28",
]
# Words as a corpus gives them: with punctuation or a space inside, or with nothing that BERT keeps.
WORDS = ["IL-4", "NF-κB", "T cell", "\u200b", "[SEP]", "细胞", "Café", "(", "x🧬"]
LONG_TEXT = " ".join(f"The IL-{n} gene binds CD{n * 7} in the cell." for n in range(1, 11))


def random_model() -> Any:
    config = BertConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=24,
        max_position_embeddings=POSITIONS,
        id2label=dict(enumerate(LABELS)),
        architectures=["BertForTokenClassification"],
    )
    torch.manual_seed(1)
    model: Any = BertForTokenClassification(config)
    for name, parameter in model.named_parameters():
        values = 0.25 * torch.randn_like(parameter) + name.endswith("LayerNorm.weight")
        # Sixty-fourths are exact in f16 and bf16, so the files can be small and still hold one model.
        parameter.data = (values * 64).round() / 64
    return model.eval()


def write_folder(name: str, config: dict[str, Any]) -> Path:
    folder = FIXTURES / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n", encoding="utf-8")
    return folder


def write_pickle_stream(state: dict[str, torch.Tensor], path: Path) -> None:
    """The form before PyTorch 1.6, with gamma and beta, a tied pretraining head and a buffer of integers."""
    old: Any = OrderedDict()
    for name, tensor in state.items():
        old_name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        old[old_name] = tensor.half() if tensor.dim() == 2 else tensor
    old["cls.predictions.decoder.weight"] = old["bert.embeddings.word_embeddings.weight"]
    old["bert.embeddings.position_ids"] = torch.arange(POSITIONS).expand(1, -1)
    old._metadata = OrderedDict({"": {"version": 1}})
    torch.save(old, path, _use_new_zipfile_serialization=False)


def write_zip(state: dict[str, torch.Tensor], path: Path) -> None:
    """The later form, without the `bert.` prefix: transposed views into one bf16 storage, and parameters."""
    storage = torch.cat([tensor.t().flatten() for tensor in state.values()]).bfloat16()
    parts = storage.split([tensor.numel() for tensor in state.values()])
    views = {
        name.removeprefix("bert."): part.view(tensor.t().shape).t()
        for (name, tensor), part in zip(state.items(), parts, strict=True)
    }
    views["classifier.bias"] = torch.nn.Parameter(state["classifier.bias"])
    torch.save(views, path)


def logits(model: Any, tokenizer: Any, ids: list[int]) -> list[list[float]]:
    """One row for each of `ids`, which are read between [CLS] and [SEP]."""
    with torch.no_grad():
        rows = model(torch.tensor([[tokenizer.cls_token_id, *ids, tokenizer.sep_token_id]])).logits[0, 1:-1]
    return [[round(value, 5) for value in row] for row in rows.tolist()]


def windowed_logits(model: Any, tokenizer: Any, ids: list[int]) -> list[list[float]]:
    """Each piece's row from the window in which it is most central, the later of equals."""
    capacity = POSITIONS - 2
    if len(ids) <= capacity:
        return logits(model, tokenizer, ids)
    steps = math.ceil((len(ids) - capacity) / (capacity // 2))
    starts = [step * (len(ids) - capacity) // steps for step in reversed(range(steps + 1))]
    rows = {start: logits(model, tokenizer, ids[start : start + capacity]) for start in starts}
    owners = [min(starts, key=lambda start: abs(start + (capacity - 1) / 2 - i)) for i in range(len(ids))]
    return [rows[start][i - start] for i, start in enumerate(owners)]


def split(tokenizer: Any, text: str) -> dict[str, Any]:
    """The pieces of raw text, each word's first piece, and the words' byte offsets."""
    encoding = tokenizer(text, add_special_tokens=False)
    words = encoding.word_ids()
    spans = [encoding.word_to_chars(word) for word in range(words[-1] + 1)]
    return {
        "ids": encoding["input_ids"],
        "first": [words.index(word) for word in range(len(spans))],
        "spans": [[len(text[:offset].encode()) for offset in span] for span in spans],
    }


def write_outputs(model: Any, folder: Path) -> None:
    cased = AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    uncased = AutoTokenizer.from_pretrained(folder, split_special_tokens=True, do_lower_case=True)
    samples = []
    for text in [*TEXTS, LONG_TEXT]:
        pieces = split(cased, text)
        rows = windowed_logits(model, cased, pieces["ids"])
        first_rows = [rows[first] for first in pieces["first"]]
        samples.append({"text": text, "cased": pieces, "uncased": split(uncased, text), "logits": first_rows})
    encoding = cased(WORDS, is_split_into_words=True, add_special_tokens=False)
    words = {"words": WORDS, "ids": encoding["input_ids"], "word_ids": encoding.word_ids()}
    outputs = json.dumps({"samples": samples, "split_into_words": words}, separators=(",", ":"))
    (FIXTURES / "tiny-bert-outputs.json").write_text(outputs + "\n")


def main() -> None:
    model = random_model()
    state = model.state_dict()
    config = json.loads(model.config.to_json_string())

    folder = write_folder("tiny-bert", config)
    halved = {name: tensor.half() if tensor.dim() == 2 else tensor for name, tensor in state.items()}
    save_file(halved, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}\n')
    write_outputs(BertForTokenClassification.from_pretrained(folder, dtype=torch.float32), folder)

    kept = ("_size", "num_", "max_position", "hidden_act", "id2label")
    old_config = {key: value for key, value in config.items() if any(part in key for part in kept)}
    write_pickle_stream(state, write_folder("tiny-bert-pickle", old_config) / "pytorch_model.bin")
    write_zip(state, write_folder("tiny-bert-zip", old_config) / "pytorch_model.bin")


if __name__ == "__main__":
    main()
