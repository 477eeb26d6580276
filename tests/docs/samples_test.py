"""Runs the samples of the README and the manual. Arguments choose pages: `samples_test.py vmap`.

Each page runs from top to bottom, in a fresh folder that holds the files of prelude.py.

  python   runs in the page's namespace: prelude.py's, unless the first sample starts with `import`
  sh       runs with `hilo` on the path, and must succeed
  console  runs each line after `$ `, and must print the others
  c        is joined into one program after prelude.h, which runs last; no call may return an error

A comment such as `<!--c int n = 3; -->` is a sample that readers do not see, which gives a fragment
its context. `<!-- not run: REASON -->` excuses the block below it.

The pages in docs/tutorials are whole programs, and have the rules of tutorials.py instead.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path

from python import package

# isort: split
import jax

from docs import prelude
from docs.tutorials import follow, rounded

ROOT, BUILD = package.ROOT, package.HILO.parent
DATA = "", "csv", "json", "mlir", "text"  # the languages of blocks that are not programs
SAMPLE = re.compile(
    r"(?P<excuse><!-- not run: \S[^\n]*-->\s*)?^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```"
    r"|<!--(?P<hidden_language>\w+)\s(?P<hidden_code>.*?) *-->",
    re.MULTILINE | re.DOTALL,
)
# What cannot stand inside main(): includes, and definitions that start with `static` or `typedef`.
TOP_LEVEL = re.compile(r"^#include.*|^(?:static|typedef) (?:.*[;}]$|(?s:.*?)^\}.*)", re.MULTILINE)


def samples(page):
    """The language, first line and code of each sample that is to run."""
    text = page.read_text()
    for match in SAMPLE.finditer(text):
        kind = "hidden_" if match["hidden_language"] else ""
        if match[kind + "language"] not in DATA and not match["excuse"]:
            line = text.count("\n", 0, match.start(kind + "code")) + 1
            yield match[kind + "language"], line, textwrap.dedent(match[kind + "code"])


def shell(script, stdin="", check=True):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "input": stdin}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], text=True, **pipes)
    assert not (check and done.returncode), f"{script}\nexit {done.returncode}: {done.stdout}"
    return done.stdout


def run_console(session):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        printed = shell(command, check=False)
        assert rounded(printed) == rounded(shown), f"{command}\nprints\n{printed}"


def run_c(page, fragments):
    """Each fragment opens a scope, so that it may use the names before it or declare them again."""
    headers = "".join(header.read_text() for header in (ROOT / "include/hilo").iterdir())
    fallible = re.findall(r"^HILO_API hilo_status \*(hilo_\w+)\(", headers, re.MULTILINE)
    top = ['#include "prelude.h"']
    check = "#undef {0}\n#define {0}(...) CHECKED({0}(__VA_ARGS__))"
    top += [check.format(f) for f in fallible if "_status" not in f]
    body = ["int main(void) { open_prelude();"]
    for line, code in fragments:
        for match in TOP_LEVEL.finditer(code):
            top.append(f'#line {line + code.count(chr(10), 0, match.start())} "{page}"\n{match[0]}')
        statements = TOP_LEVEL.sub(lambda match: "\n" * match[0].count("\n"), code)
        body.append(f'{{\n#line {line} "{page}"\n{statements}')
    flags = f"-Wall -Werror -Wno-unused -I. -Iinclude -I'{Path(__file__).parent}'"
    source = "\n".join([*top, *body, "}" * len(body)])
    shell(f"cc -x c - {flags} -Lbuild -lhilo -Wl,-rpath,$PWD/build -o samples && ./samples", source)


def run_page(page):
    names, fragments = {}, []
    for language, line, code in samples(page):
        try:
            if language == "python":
                if not names and not code.startswith("import "):
                    names.update(vars(prelude))
                exec(compile("\n" * (line - 1) + code, page, "exec"), names)
            elif language == "c":
                fragments.append((line, code))
            elif language == "console":
                run_console(code)
            else:
                assert language == "sh", f"{language} needs `<!-- not run: REASON -->` above it"
                shell(code)
        except Exception as error:
            error.add_note(f"in the sample at {page}:{line}; see {__file__}")
            raise
    if fragments:
        run_c(page, fragments)


def main(chosen):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    pages = [page for page in pages if page.stem in chosen or not chosen]
    count = sum(1 for page in pages for _ in samples(page))
    assert count, "found no samples"
    os.environ["PATH"] = f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "prelude")
        files.mkdir()
        with contextlib.chdir(files):
            prelude.write_files(ROOT)
        for page in pages:
            folder = tempfile.mkdtemp(dir=scratch)
            jax.config.update("jax_enable_x64", False)
            try:
                if page.parent.name == "tutorials":
                    follow(page, folder)
                    continue
                shutil.copytree(files, folder, symlinks=True, dirs_exist_ok=True)
                with contextlib.chdir(folder):
                    run_page(page)
            except Exception:
                traceback.print_exc(limit=-2)
                failed.append(page.name)
    print(f"{count} samples on {len(pages)} pages")
    return f"failed: {' '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
