"""Each function of the builder has a macro that notes its call site, and Hilo itself uses none."""

import os
import re
import subprocess
import unittest
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[2] / "include/hilo"
TAKES_A_BUILDER = re.compile(
    r"^HILO_API [^(]*\b(hilo_\w+)\(\s*hilo_(?:builder \*b|model \*m)[,)]", re.MULTILINE
)
UNWRAPPED = {
    "hilo_builder_discard",
    "hilo_builder_fail",
    "hilo_call_site",
    "hilo_model_call_site",
}


class CallSitesTest(unittest.TestCase):
    def test_each_function_has_its_macro(self):
        text = "".join(header.read_text() for header in HEADERS.iterdir())
        wrapped = re.findall(r"#define (hilo_\w+)\(.*\)[\s\\]+HILO_\w+\(\1,", text)
        self.assertEqual(set(TAKES_A_BUILDER.findall(text)) - UNWRAPPED, set(wrapped))

    def test_no_error_can_name_a_line_of_the_library(self):
        library = Path(os.environ["HILO"]).with_name("libhilo_internal.a")
        used = subprocess.check_output(["nm", "-A", "-u", library], text=True).splitlines()
        self.assertEqual([line for line in used if re.search(r" hilo_\w*call_site$", line)], [])


if __name__ == "__main__":
    unittest.main()
