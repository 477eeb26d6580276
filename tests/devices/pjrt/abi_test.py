"""Holds Hilo's declarations of the PJRT and FFI ABIs against their makers' headers.

One program, made from Hilo's header, prints every offset, size and constant. It is built against
each of the two headers, and must print the same.
"""

import re
import subprocess
import sysconfig
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3] / "src"
PACKAGES = Path(sysconfig.get_path("purelib"))
STRUCT = r"typedef struct (%s\w+) \{((?:[^{}]|\{[^{}]*\})*)\}"
MEMBER = r"(\w+)(\[\d+\])?(?:\)\([^()]*\))?\s*[,;]"
# What later headers have renamed. Both sides are compiled with the new names.
RENAMED = {
    "XLA_FFI_Error_GetMessage": "XLA_FFI_Error_GetDetails",
    "XLA_FFI_ExecutionContext_Get": "XLA_FFI_InvokeContext_Get",
}
DEFINES = [f"-D{old}{end}={new}{end}" for old, new in RENAMED.items() for end in ("", "_Args")]
# What grows from one version to the next. Hilo reads only the first stages of a bundle.
GROWING = {"XLA_FFI_API_MINOR", "sizeof(((XLA_FFI_Handler_Register_Args *)0)->bundle)"}


def cc(*words):
    return subprocess.check_output(
        ["cc", "-I", SOURCE, "-I", SOURCE.parent / "include", *DEFINES, *words], text=True
    )


def facts_in(header, prefix):
    """C expressions for all that the header declares. Runs of unused slots have only an offset."""
    code = cc("-E", "-P", header)
    facts = re.findall(rf"\b({prefix}\w+) = \d+", code)
    for name, body in re.findall(STRUCT % prefix, code):
        for member, is_array in re.findall(MEMBER, body):
            facts.append(f"offsetof({name}, {member})")
            if not is_array:
                facts.append(f"sizeof((({name} *)0)->{member})")
        if name.startswith("PJRT_") and name != "PJRT_Api":
            facts.append(f"sizeof({name})")
    return [fact for fact in facts if fact not in GROWING]


def ffi_version(header):
    found = re.search(r"XLA_FFI_API_MINOR\W+(\d+)", header.read_text())
    return int(found[1]) if found else 0


def known_to(header, facts):
    """The facts about those members that an older header has."""
    structs = dict(re.findall(r"struct (\w+) \{([^}]*)\}", cc("-E", "-P", header)))

    def is_known(fact):
        member = re.search(r"(XLA_FFI_\w+)(?:, | \*\)0\)->)(\w+)", fact)
        return not member or re.search(rf"\b{member[2]}\b", structs.get(member[1], ""))

    return list(filter(is_known, facts))


def values_of(facts, header):
    lines = "".join(f'printf("%ld\\n", (long){fact});\n' for fact in facts)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "facts.c")
        program.write_text(f'#include <stdio.h>\n#include "{header}"\nint main() {{\n{lines}}}\n')
        cc(program, "-o", program.with_suffix(""))
        printed = subprocess.check_output([program.with_suffix("")], text=True)
    return dict(zip(facts, printed.split(), strict=True))


class Layouts(unittest.TestCase):
    maxDiff = None

    def compare(self, ours, theirs, prefix, fewest_facts):
        if not theirs.exists():
            self.skipTest(f"{theirs} is not installed")
        facts = facts_in(ours, prefix)
        if ffi_version(theirs) < ffi_version(ours):
            facts = known_to(theirs, facts)
        self.assertGreater(len(facts), fewest_facts)
        self.assertEqual(values_of(facts, ours), values_of(facts, theirs))

    def test_pjrt(self):
        theirs = PACKAGES / "xla_plugins/xla_cpu_pjrt/include/pjrt_c_api.h"
        self.compare(SOURCE / "formats/abi/pjrt.h", theirs, "PJRT_", 500)

    def test_ffi(self):
        theirs = PACKAGES / "jaxlib/include/xla/ffi/api/c_api.h"
        self.compare(SOURCE / "formats/abi/xla_ffi.h", theirs, "XLA_FFI_", 100)


if __name__ == "__main__":
    result = unittest.main(exit=False, verbosity=2).result
    raise SystemExit(77 if len(result.skipped) == result.testsRun else not result.wasSuccessful())
