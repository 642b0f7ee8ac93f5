"""`reproduce/run` on a few training sentences. `.ci/full reproduce` runs this, naming the binary and the corpora."""

import json
import os
import shutil
import subprocess
import tempfile
import tomllib
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
ROWS = tomllib.loads((ROOT / "reproduce/rows.toml").read_text())["rows"]
DATA = Path(os.environ["SPANWISE_DATA"])


class Reproduce(unittest.TestCase):
    def setUp(self) -> None:
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def reproduce(self, *arguments: str | Path, status: int = 0, data: Path = DATA) -> str:
        command: list[str | Path] = [ROOT / "reproduce/run", "--binary", os.environ["SPANWISE_BINARY"], "--data", data]
        command += ["--work", self.work, "--records", self.work / "records", "--threads", "1"]
        command += ["--transformer", ROOT / "tests/fixtures/tiny-bert", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        self.messages = done.stderr
        return done.stderr if status else done.stdout

    def records(self) -> dict[str, Any]:
        records = [json.loads(path.read_text()) for path in self.work.glob("trial/records/*.json")]
        return {record["plan"]["row"]: record for record in records}

    def test_every_row_runs_once_and_a_trial_needs_no_test_set(self) -> None:
        data = self.work / "corpora"
        shutil.copytree(DATA, data, ignore=shutil.ignore_patterns("*test*", "dev*"), copy_function=shutil.copyfile)
        table = self.reproduce("--trial", "--seed", "3", data=data)
        records = self.records()
        self.assertEqual(set(records), set(ROWS))
        self.assertNotIn("not run", table)
        for row, record in records.items():
            self.assertEqual(record["dev_f1"][record["chosen"]], max(record["dev_f1"].values()))
            self.assertNotIn(str(self.work), json.dumps(record))
            self.assertIn(" 1 thread", record["sittings"][0]["device"])
            self.assertEqual("against" in record["test"], "against" in ROWS[row])
            self.assertEqual("official" in record["test"], row.startswith("genetag"))
            if "model" in ROWS[row]:
                self.assertEqual(record["model"]["training"]["recipe"]["train"]["seed"], 3)
        self.assertEqual(self.reproduce("--trial", "--seed", "3", data=data), table)
        self.assertEqual(self.records(), records)
        self.assertEqual(self.messages.count("has its record"), len(ROWS))

    def test_a_stopped_row_goes_on_without_training_again(self) -> None:
        self.reproduce("--trial", "genetag-word-crf")
        whole = self.records()["genetag-word-crf"]
        shutil.rmtree(self.work / "trial/records")
        shutil.rmtree(next(self.work.glob("trial/*/long")))
        kept = next(self.work.glob("trial/*/short/model.safetensors"))
        written = kept.stat().st_mtime_ns
        self.reproduce("--trial", "genetag-word-crf")
        resumed = self.records()["genetag-word-crf"]
        self.assertEqual(kept.stat().st_mtime_ns, written)
        self.assertEqual((resumed["test"], len(resumed["sittings"])), (whole["test"], 2))
        self.assertIn("other settings", self.reproduce("--trial", "genetag-word-crf", "--set=train.batch=2", status=1))

    def test_a_paired_test_needs_only_the_other_rows_record(self) -> None:
        self.reproduce("--trial", "genia-attn")
        shutil.rmtree(next(self.work.glob("trial/genia-attn*")))
        self.reproduce("--trial", "genia-crf")
        attention, crf = (self.records()[row]["test"] for row in ["genia-attn", "genia-crf"])
        self.assertAlmostEqual(crf["against"]["difference"], crf["f1"] - attention["f1"], places=3)

    def test_a_model_for_genia_may_not_learn_from_jnlpba(self) -> None:
        data = self.work / "corpora"
        (data / "genia").mkdir(parents=True)
        self.assertIn("genia-embedded needs", self.reproduce("genia-embedded", status=1, data=data))
        for name, source in {"train": "jnlpba/train", "dev": "jnlpba/dev", "test": "genia/dev"}.items():
            shutil.copyfile(DATA / f"{source}.jsonl.gz", data / f"genia/{name}.jsonl.gz")
        self.assertIn("would mislead", self.reproduce("genia-embedded", status=1, data=data))
        self.assertIn("not run", self.reproduce("--table", "genia-embedded"))


if __name__ == "__main__":
    unittest.main()
