"""The WebAssembly build in a real browser. `.ci/full web` runs this, naming the built folder in SPANWISE_WEB."""

import os
import shutil
import threading
import unittest
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from playwright.sync_api import Error, expect, sync_playwright

from command_line import TESTS, TEXTS, assert_same, tagged

TAG = """async ([texts, model, options]) => {
  const { Tagger } = await import("./spanwise.js");
  const tagger = await Tagger.open({ model: model && Uint8Array.from(model), options });
  return texts.map((text) => tagger.tag(text));
}"""


class Web(unittest.TestCase):
    page: Any

    @classmethod
    def setUpClass(cls) -> None:
        handler = partial(SimpleHTTPRequestHandler, directory=os.environ["SPANWISE_WEB"])
        files = cls.enterClassContext(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=files.serve_forever).start()
        cls.addClassCleanup(files.shutdown)
        browser = cls.enterClassContext(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        cls.addClassCleanup(browser.close)
        cls.page = browser.new_page()
        cls.page.goto(f"http://127.0.0.1:{files.server_port}/")

    def test_the_page_tags_what_is_typed(self) -> None:
        expect(self.page.locator("li").first).to_have_text("GATA-3: protein", timeout=60_000)
        self.page.fill("textarea", "It binds the IL-4 promoter.")
        self.assertEqual(self.page.locator("li").all_text_contents(), ["IL-4 promoter: DNA", "IL-4: protein"])

    def test_it_gives_the_command_lines_entities_in_utf16_units(self) -> None:
        for precision in ["f32", "f16", "int16"]:
            found = self.page.evaluate(TAG, [TEXTS, None, {"precision": precision}])
            assert_same(found, tagged("--offsets=utf16", f"--precision={precision}"), 1e-3)

    def test_the_coarser_formats_round_their_own_way_to_nearly_the_same(self) -> None:
        for precision in ["auto", "bf16", "int8"]:
            found = self.page.evaluate(TAG, [TEXTS[-2:], None, {"precision": precision}])
            assert_same(found, tagged("--offsets=utf16", "--precision=f32")[-2:], 0.05)

    def test_so_it_does_with_every_kind_of_layer(self) -> None:
        for name in ["attn-seq2biseq", "byte-ner", "spans", "word-crf", "word-nn"]:
            model = TESTS / f"fixtures/stored-1/models/{name}.safetensors"
            found = self.page.evaluate(TAG, [TEXTS, list(model.read_bytes()), {"precision": "f32"}])
            assert_same(found, tagged("--offsets=utf16", "--precision=f32", "--model", model), 1e-3)

    def test_failures_are_exceptions(self) -> None:
        self.assertRaisesRegex(Error, "not a safetensors file", self.page.evaluate, TAG, [[], [1, 2, 3], {}])
        self.assertRaisesRegex(Error, "no option", self.page.evaluate, TAG, [[], None, {"speed": 9}])


if __name__ == "__main__":
    unittest.main()
