"""Holds Hilo's declarations of the CUDA driver, cuBLAS and cuSOLVER against NVIDIA's headers."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

OURS = Path(__file__).resolve().parents[3] / "src/devices/cuda"
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
SKIPPED = 77
OLDER_ON_PURPOSE = {"cuEventElapsedTime"}  # the newer one needs a newer driver

# Each function must have our type, and prints our symbol beside the one that the header gives it.
FUNCTIONS = r"""
#define TEXT(x) #x
#define EXPANDED(x) TEXT(x)
#define CHECK(result, name, ours, ...) \
  _Static_assert(_Generic(&name, result (*)(__VA_ARGS__): 1, default: 0), ours); \
  puts(ours " " EXPANDED(name));
#define DRIVER(name, suffix, ...) CHECK(CUresult, name, #name #suffix, __VA_ARGS__)
#define BLAS(name, suffix, ...) CHECK(cublasStatus_t, name, #name #suffix, __VA_ARGS__)
#define SOLVER(name, suffix, ...) CHECK(cusolverStatus_t, name, #name #suffix, __VA_ARGS__)
int main(void) { DRIVER_FUNCTIONS(DRIVER) BLAS_FUNCTIONS(BLAS) SOLVER_FUNCTIONS(SOLVER) }
"""
HEADERS = ("cuda.h", "cublas_v2.h", "cusolverDn.h")

# Prints the function and the parameters of each row of solver_routines.h, and of its sizing.
ROUTINES = r"""
#include <stdio.h>
#include "devices/cuda/solver_routines.h"
int main(void) {
  for (size_t i = 0; i < sizeof kSolverRoutines / sizeof *kSolverRoutines; i++) {
    const solver_routine *r = &kSolverRoutines[i];
    printf("%s %s\n", r->function, r->parameters);
    if (r->sizing) printf("%s_bufferSize %s\n", r->function, r->sizing);
  }
}
"""
# How the headers may declare each of those parameters, in lower case and without `const`. T is the
# routine's type, R its real type, and `size` a size that only the sizing takes the address of.
DECLARATIONS = {
    "uplo": "cublasfillmode_t uplo",
    "side": "cublassidemode_t side",
    "trans": "cublasoperation_t trans",
    "diag": "cublasdiagtype_t diag",
    "jobz": "cusolvereigmode_t jobz",
    "jobu|jobvt": "signed char {word}",
    "econ|k|lda|ldb|ldu|ldv": "int(64_t)? {word}",
    "m": "int (m|ldu)",
    "n": "int(64_t)? (n|ldvt)",
    "count": "int(64_t)? batch(size|count)",
    "A|B|U|V|VT|tau": r"({T}|void) \* {word}",
    r"(A|B)\[\]": r"{T} \* {word}(array)? \[ \]",
    "S|W": r"({R}|void) \* {word}",
    "one": r"{T} \* alpha",
    "ipiv": r"int \* (p|devipiv)",
    "info": r"int \* (dev)?info(array)?",
    "work": r"{T} \* work(space)?|void \* bufferondevice",
    "host_work": r"void \* bufferonhost",
    "lwork": "int {size}lwork",
    "work_bytes": "size_t {size}workspaceinbytesondevice",
    "host_bytes": "size_t {size}workspaceinbytesonhost",
    "syevj|gesvdj": "{word}info_t params",
    "type": "cudadatatype (datatypea|computetype)",
    "real_type": "cudadatatype datatypew",
    "null": r"cusolverdnparams_t params|{R} \* rwork",
}
TYPES = {"S": ("float", "float"), "D": ("double", "double")}
TYPES |= {"C": ("cu(float)?complex", "float"), "Z": ("cudoublecomplex", "double")}


def output_of(program, *folders):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "check.c").write_text(program)
        subprocess.run(["cc", *(f"-I{f}" for f in folders), "check.c"], cwd=folder, check=True)
        return subprocess.check_output([Path(folder, "a.out")], text=True)


def check_routines():
    """Returns the names of the functions."""
    headers = "".join((TOOLKIT / "include" / h).read_text() for h in ("cublas_api.h", HEADERS[2]))
    headers = re.sub(r"/\*.*?\*/|\bconst\b", "", headers, flags=re.DOTALL)
    names = set()
    for row in output_of(ROUTINES, OURS.parents[1], OURS.parents[2] / "include").splitlines():
        pattern, *words = row.split()
        for letter, (whole, real) in TYPES.items():
            name = (
                pattern.replace("?sy", "?he").replace("?or", "?un") if letter in "CZ" else pattern
            )
            names.add(name := name.replace("?", letter))
            _, *declared = re.search(rf"\b{name}\s*\(([^)]*)", headers)[1].lower().split(",")
            size = r"\* " * name.endswith("_bufferSize")
            for word, text in zip(words, declared, strict=True):
                (form,) = (form for key, form in DECLARATIONS.items() if re.fullmatch(key, word))
                form = form.format(word=word.lower().strip("[]"), T=whole, R=real, size=size)
                assert re.fullmatch(form, " ".join(re.findall(r"\w+|\S", text))), (name, word, text)
    return names


def main():
    if not all((TOOLKIT / "include" / name).exists() for name in HEADERS):
        print(f"Skipped: {TOOLKIT} should hold the CUDA toolkit; CUDA_HOME names another place.")
        return SKIPPED
    types = (OURS / "types.h").read_text()
    constants = re.findall(r"(\w+) = (-?\d+),", types)
    typedefs = re.findall(r"^typedef [^{\n]*;", types, re.MULTILINE)  # repeating one is legal C
    enums = re.findall(r"typedef enum (\w+)", types)
    assert len(constants) > 20 and len(typedefs) > 5 and len(enums) > 3
    lines = ["#include <stdio.h>", *(f"#include <{name}>" for name in HEADERS), *typedefs]
    lines += [f'_Static_assert({name} == {value}, "{name}");' for name, value in constants]
    lines += [f'_Static_assert(sizeof({name}) == sizeof(int), "{name}");' for name in enums]
    lines += [f'#include "{OURS}/functions.h"', FUNCTIONS]
    printed = output_of("\n".join(lines), TOOLKIT / "include")
    symbols = dict(line.split() for line in printed.splitlines())
    assert len(symbols) > 35
    assert {ours for ours, theirs in symbols.items() if ours != theirs} <= OLDER_ON_PURPOSE, symbols
    symbols |= dict.fromkeys(check_routines())

    libraries = [TOOLKIT / f"lib64/{n}.so" for n in ("stubs/libcuda", "libcublas", "libcusolver")]
    if all(library.exists() for library in libraries):
        exported = subprocess.check_output(["nm", "-D", "--defined-only", *libraries], text=True)
        missing = symbols.keys() - set(re.findall(r" T (\w+)", exported))
        assert not missing, missing
    print(f"{len(symbols)} functions and {len(constants)} constants agree")
    return 0


if __name__ == "__main__":
    sys.exit(main())
