"""The data that a program was exported with is accepted, and other values are not."""

import hashlib
import json
import re
import runpy
import unittest
from pathlib import Path

import numpy as np
import pandas
from harness import ROOT, CommandTest


def digest(kind, content):
    return f"{kind}:{hashlib.sha256(content).hexdigest()}"


class ConstantsTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.export(
            age=digest("f64[]", np.array([30, np.nan, 41]).tobytes()),
            site=digest("text[]", b"a\n\nb"),
        )

    def export(self, **digests):
        listed = ", ".join(f'"df.{name}" = "{x}"' for name, x in digests.items() if x)
        Path("p.mlir").write_text(
            'func.func @main(%y: tensor<3xf64> loc("y")) -> tensor<3xf64> attributes '
            f"{{hilo.constants = {{{listed}}}}} {{\n"
            "  return %y : tensor<3xf64>\n}\n"
        )

    def forms(self, age, site):
        rows = list(zip(age, site, strict=True))
        for gap in "", "NA":
            cells = [[gap if x is None else x for x in row] for row in rows]
            Path("d.csv").write_text("y,age,site\n" + "".join(f"1,{a},{s}\n" for a, s in cells))
            yield "d.csv"
        for df in [
            {"age": age, "site": site},
            {"age": dict(enumerate(age)), "site": dict(enumerate(site))},
            [{"age": a, "site": s} for a, s in rows],
        ]:
            Path("d.json").write_text(json.dumps({"y": [1, 1, 1], "df": df}))
            yield "d.json"

    def test_gaps_and_spaces_are_the_same_in_every_format(self):
        for form in self.forms([30, None, 41], ["a ", None, "b"]):
            self.assert_same(self.results(form), [np.ones(3)])

    def test_other_values_are_refused(self):
        for form in self.forms([30, 0, 41], ["a", None, "b"]):
            self.refused("another value for df.age", form)
        for form in self.forms([30, None, 41], ["a", "b", None]):
            self.refused("another value for df.site", form)

    def test_the_file_that_a_data_frame_was_read_from_is_accepted(self):
        digest_of = runpy.run_path(ROOT / "python/hilo/_constants.py")["digest_of"]
        content = (
            "y,w,ok,note,day\n1,0.12573022109339330,TRUE,a ,31/01/2024\n"
            "1,-0.0013210486329130189,,?,01/02/2024\n1,NA,FALSE,None,02/02/2024\n"
        )
        Path("d.csv").write_text(content)
        df = pandas.read_csv("d.csv", parse_dates=["day"], dayfirst=True)
        self.export(**{name: digest_of(df[name]) for name in df})
        self.assert_same(self.results("d.csv"), [np.ones(3)])
        for name, old, new in ("w", "0.1257", "0.1258"), ("ok", "TRUE", "NA"), ("note", "a ", "b"):
            Path("d.csv").write_text(content.replace(old, new))
            self.refused(f"another value for df.{name}", "d.csv")

    def test_dates_and_timestamps_are_checked(self):
        digest_of = runpy.run_path(ROOT / "python/hilo/_constants.py")["digest_of"]
        times = pandas.to_datetime(["2024-01-31 08:30:01.25", None, "1969-02-01 00:00:00.00"])
        df = pandas.DataFrame({"y": 1.0, "at": times, "clock": 1.7e9 + np.array([0.5, 1, 2])})
        df["day"], df["zoned"] = df["at"].dt.date, df["at"].dt.tz_localize("UTC")
        self.export(**{name: digest_of(df[name]) for name in df})
        df.to_csv("d.csv", index=False)
        df.to_json("iso.json", date_format="iso")
        Path("ms.json").write_text('{"y": [1, 1, 1], "at": [1706689801250, null, -28857600000]}')
        Path("us.csv").write_text("y,day\n1,01/31/2024\n1,\n1,02/01/1969\n")
        for name in "d.csv", "iso.json", "ms.json", "us.csv":
            self.assert_same(self.results(name), [np.ones(3)])
        hour = pandas.Timedelta(hours=1)
        for name, step in ("at", hour / 3600), ("day", 24 * hour), ("zoned", hour), ("clock", 9):
            changed = (df["at"] + step).dt.date if name == "day" else df[name] + step
            df.assign(**{name: changed}).to_csv("d.csv", index=False)
            self.refused(f"another value for df.{name}", "d.csv")

    def test_python_and_the_library_agree_on_missing_values(self):
        python = runpy.run_path(ROOT / "python/hilo/_constants.py")
        source = (ROOT / "src/formats/values/categories.c").read_text()
        body = re.search(r"bool is_missing_value.*?\n}", source, re.DOTALL)[0]
        words = [*map(json.loads, re.findall(r'"[^"]*"', body)), *python["MISSING_WORDS"].split()]
        words += ["", "#DIV/0!", "#NAME?", "#1", "None", "none", "---", "NAs", " NA ", "a\nNA \nb"]
        words += [word.swapcase() for word in words]
        self.export(note=python["digest_of"](np.array(words)))
        Path("d.json").write_text(json.dumps({"y": [1, 1, 1], "note": words}))
        self.assert_same(self.results("d.json"), [np.ones(3)])

    def test_strings_in_an_archive_are_compared_in_row_major_order(self):
        self.export(site=digest("text[]", b"a\nb\nc\nd\n\nf"))
        site = np.array([["a", "b", "c"], ["d", "NA", "f"]])
        np.savez("d.npz", y=np.ones(3), site=np.asfortranarray(site))
        self.assert_same(self.results("d.npz"), [np.ones(3)])
        for other in site.T, np.ones(6):
            np.savez("d.npz", y=np.ones(3), site=other)
            self.refused("another value for df.site", "d.npz")

    def test_a_column_of_one_empty_cell_is_a_missing_value(self):
        self.export(age=digest("f64[]", np.array([np.nan]).tobytes()))
        Path("d.csv").write_text("age,site\n,a\n")
        self.assert_same(self.results("d.csv", "[1, 1, 1]"), [np.ones(3)])

    def test_a_file_may_hold_only_constants(self):
        Path("d.csv").write_text("age,site\n30,a\nNA,NA\n41,b\n")
        self.assert_same(self.results("d.csv", "[1, 1, 1]"), [np.ones(3)])


class ItemsTest(CommandTest):
    def write(self, **members):
        Path("d.json").write_text(json.dumps(members))
        return "d.json"

    def test_a_list_gives_its_items_to_numbered_arguments(self):
        names = ["b[0]", "b[1]", "data['ys'][0]", "data['ys'][1][0]"]
        self.identity("f64", "f64", "?xf64", "?xf64", arguments=names)
        ys = [[1, 2], [[3, 4, 5]]]
        found = self.results(self.write(b=[0, 10], ys=ys))
        self.assert_same(found, [0.0, 10.0, [1.0, 2], [3.0, 4, 5]])
        self.refused("'b' has 3 items", self.write(b=[0, 10, 20], ys=ys))
        self.refused("missing: argument 1 (b.1)", self.write(b=[0], ys=ys))

    def test_an_item_is_not_an_argument_with_a_digit_in_its_name(self):
        self.identity("?xf64", "f64", arguments=["x", "y0"])
        self.refused("missing: argument 1 (y0)", self.write(x=[1], y=[2]))


if __name__ == "__main__":
    unittest.main()
