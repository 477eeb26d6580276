"""The two libraries, which lie beside the command that HILO names."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.sanitized import IS_SANITIZED

BUILD = Path(os.environ["HILO"]).parent
ROOT = Path(__file__).resolve().parents[1]
HEADERS = ROOT / "include/hilo"


class ExportsTest(unittest.TestCase):
    def test_each_exports_just_what_the_headers_declare(self):
        text = "".join(header.read_text() for header in HEADERS.glob("*.h"))
        declared = set(re.findall(r"^HILO_API [^(]*\b(hilo_\w+)\(", text, re.MULTILINE))
        self.assertIn("hilo_module_parse", declared)
        for library, table in [("libhilo.so", "--dynamic"), ("libhilo.a", "--extern-only")]:
            with self.subTest(library):
                command = ["nm", table, "--defined-only", BUILD / library]
                listing = subprocess.check_output(command, text=True)
                self.assertEqual(
                    set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE)), declared
                )

    def test_the_exports_are_those_that_were_promised(self):
        promised = set((ROOT / "packaging/symbols.txt").read_text().split())
        command = ["nm", "--dynamic", "--defined-only", "-j", BUILD / "libhilo.so"]
        exported = set(subprocess.check_output(command, text=True).split())
        self.assertFalse(promised - exported, "programs that call these would no longer load")
        self.assertFalse(exported - promised, "to support these for good, run `make symbols`")

    def test_the_plugin_exports_only_its_tables(self):
        command = ["nm", "--dynamic", "--defined-only", "-j", BUILD / "libhilo_pjrt.so"]
        exported = subprocess.check_output(command, text=True).split()
        self.assertEqual(exported, ["GetPjrtApi", "XLA_FFI_GetApi"])

    def test_the_documented_commands_make_a_program_that_runs(self):
        if IS_SANITIZED:
            self.skipTest("a sanitized library needs other flags")
        text = (ROOT / "README.md").read_text() + (ROOT / "docs/runtime.md").read_text()
        commands = set(re.findall(r"cc main\.c [^`\n]*", text))
        self.assertEqual(len(commands), 2)
        links = {
            "include": HEADERS.parent,
            "build": BUILD,
            "main.c": ROOT / "examples/first_program.c",
            "check.h": ROOT / "examples/check.h",
        }
        for command in commands:
            with self.subTest(command), tempfile.TemporaryDirectory() as folder:
                for name, target in links.items():
                    Path(folder, name).symlink_to(target)
                output = subprocess.check_output(f"{command} && ./a.out", shell=True, cwd=folder)
                self.assertEqual(output, b"1 4 9\n")


if __name__ == "__main__":
    unittest.main()
