"""Holds the includes of src/ to the order and the exceptions in docs/architecture.md."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()
ORDER = re.findall(r"^\| `src/(\w+)/` \|", PAGE, re.MULTILINE)

# These are clients of the public API. Beyond base and formats, they may include only this much.
HOST_ARRAYS = {"ir/dims.h", "ir/dtype.h", "ir/tensor.h"}
CLIENTS = {
    "draws": HOST_ARRAYS,
    "bayes": HOST_ARRAYS
    | {"draws/draws.h"}
    | {"transform/condense/condense.h", "check/indices/indices.h", "compile/fold_scalars.h"},
    "plugin": {"ir/attribute.h", "ir/custom_call.h"}
    | {
        "transform/collectives/partition.h",
        "transform/cost.h",
        "transform/legalize/token_arrays.h",
    },
    "cli": HOST_ARRAYS
    | {"draws/files/files.h", "draws/draws.h", "bayes/run/run.h", "bayes/sampler/identity.h"},
}


def may_include(folder, header):
    home = header.split("/")[0]
    if home in ("hilo", folder):
        return True
    if folder in CLIENTS:
        return home in ("base", "formats", "mpi") or header in CLIENTS[folder]
    return home in ORDER[: ORDER.index(folder)]


def includes(path):
    return re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)


class LayoutTest(unittest.TestCase):
    def test_the_page_lists_every_folder(self):
        self.assertCountEqual(ORDER, [path.name for path in (ROOT / "src").iterdir()])

    def test_includes_point_up_the_list(self):
        wrong = [
            f"{path.relative_to(ROOT)} includes {header}"
            for folder in ORDER
            for path in (ROOT / "src" / folder).rglob("*.[ch]")
            for header in includes(path)
            if not may_include(folder, header)
        ]
        self.assertEqual(wrong, [])

    def test_the_umbrella_holds_every_public_header(self):
        headers = {f"hilo/{path.name}" for path in (ROOT / "include/hilo").iterdir()}
        self.assertEqual({"hilo/hilo.h", *includes(ROOT / "include/hilo/hilo.h")}, headers)


if __name__ == "__main__":
    unittest.main()
