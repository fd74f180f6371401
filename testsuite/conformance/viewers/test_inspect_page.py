"""The page of `gpuld inspect --html`, opened in Chromium."""

import html
import json
import os
import re

import pytest
from support import require, run

MARKUP = "</script><img/src=x/onerror=document.title=1><b>&amp;<!--"
KERNELS = 10_000

# Appended to the page: uses it as a person would, and leaves what it saw in the document.
VISITOR = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const look = () => ({
  title: document.title,
  trail: all("#trail button").map((node) => node.textContent),
  labels: all(".tile div:first-of-type").map((node) => node.textContent),
  areas: all(".tile").map((tile) => [tile.className, parseFloat(tile.style.width) * parseFloat(tile.style.height)]),
  rows: all("#kernels tbody tr").map((row) => [...row.children].map((node) => node.textContent)),
  headings: all("h2").map((node) => node.textContent),
  tip: document.getElementById("tip").textContent,
  intruders: all("img, #map b, table b, h1 b").length,
  requests: performance.getEntriesByType("resource").length,
});
const type = (text) => {
  document.getElementById("search").value = text;
  document.getElementById("search").dispatchEvent(new Event("input"));
};
const choose = (id, value) => {
  document.getElementById(id).value = value;
  document.getElementById(id).dispatchEvent(new Event("change"));
};
const click = (label) => all(".tile").find((tile) => tile.querySelector("div")?.textContent === label).click();
const seen = [look()];
STEPS
document.body.replaceChildren(Object.assign(document.createElement("pre"), { textContent: JSON.stringify(seen) }));
</script>"""


def visit(gpuld, file, *steps):
    """What the page shows when it has loaded, and after each step."""
    page = file.with_name("page.html")
    run(gpuld, "inspect", "--html", file, "-o", page)
    script = VISITOR.replace("STEPS", "".join(f"{step}; seen.push(look());" for step in steps))
    page.write_text(page.read_text() + script)
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
             "--disable-component-update", "--disable-sync", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    document = run(require("chromium"), "--headless", *quiet, f"--user-data-dir={file.parent / 'profile'}",
                   "--window-size=1400,900", "--dump-dom", page.as_uri()).stdout
    return json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", document, re.S)[1]))


def code_object(llvm, path, sizes, processor="gfx1100"):
    """A linked file with a kernel of each name and size."""
    kernel = """.text\n.globl "{0}"\n.type "{0}",@function\n"{0}": .zero {1}\n.size "{0}", {1}
                .rodata\n.globl "{0}.kd"\n.type "{0}.kd",@object\n"{0}.kd": .zero 64\n.size "{0}.kd", 64\n"""
    source = "".join(kernel.format(name, size) for name, size in sizes.items())
    run(llvm / "bin/llvm-mc", "--triple=amdgcn-amd-amdhsa", f"-mcpu={processor}", "--filetype=obj",
        "-o", path.with_suffix(".o"), input=source)
    run(llvm / "bin/ld.lld", "-shared", path.with_suffix(".o"), "-o", path)
    return path


def test_markup_in_names_stays_text(gpuld, llvm, tmp_path):
    file = code_object(llvm, tmp_path / "<b>x.hsaco", {MARKUP: 40_000, "plain": 10_000})
    hover = 'all(".kernel")[0].dispatchEvent(new MouseEvent("mousemove", { bubbles: true }))'
    loaded, hovered = visit(gpuld, file, hover)
    assert MARKUP in loaded["labels"] and loaded["rows"][0][:2] == [MARKUP, "40,000"] and MARKUP in hovered["tip"]
    assert (hovered["title"], hovered["intruders"], hovered["requests"]) == (f"Device code in {file}", 0, 0)
    large, small = [area for kind, area in loaded["areas"] if kind == "tile kernel"]
    assert large / small == pytest.approx(4, rel=0.01)


def test_ten_thousand_kernels_are_grouped_by_namespace_and_template(gpuld, llvm, tmp_path):
    templates = ["3lib4scan", "3lib4sort", "3lib6detail6reduce", "5other4fill"]
    sizes = {f"_ZN{templates[index % 4]}ILi{index}EEEvv": 64 + 4 * (index * 7919 % 500) for index in range(KERNELS)}
    first = next(iter(sizes))
    images = [code_object(llvm, tmp_path / "many", sizes), code_object(llvm, tmp_path / "again", {first: 400_000}),
              code_object(llvm, tmp_path / "other", {first: 900_000}, "gfx90a")]
    run(llvm / "bin/llvm-ar", "rcS", tmp_path / "all.a", *images)
    escape = 'document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }))'
    loaded, zoomed, back, more, by_target, found = visit(
        gpuld, tmp_path / "all.a", 'click("sort")', escape, 'all("#kernels > button")[0].click()',
        'choose("grouping", "target")', 'type("<9999>")')
    assert loaded["headings"] == ["Kernels (10,002)", "Kernels that occur more than once for a target (1)", "Images (3)"]
    assert {"lib", "scan", "sort", "detail::reduce", "other::fill"} <= set(loaded["labels"]) and len(loaded["areas"]) < 150
    assert [step.split()[0] for step in zoomed["trail"]] == ["All", "lib", "sort"] and "Kernels (2,500)" in zoomed["headings"]
    assert all(label.startswith("<") or "smaller" in label for label in zoomed["labels"])
    assert (len(back["trail"]), len(back["rows"]), len(more["rows"])) == (2, 100, 1000)
    assert {"gfx1100", "gfx90a"} <= set(by_target["labels"])
    assert [row[:2] for row in found["rows"]] == [["void other::fill<9999>()", f"{sizes['_ZN5other4fillILi9999EEEvv']:,}"]]


def test_plain_names_are_grouped_by_their_first_words_and_sized_as_stored(gpuld, llvm, tmp_path):
    sizes = {f"{family}_{index}": 4000 for family in ("gemm_f32", "gemm_f64", "copy") for index in range(40)}
    code_object(llvm, tmp_path / "plain", sizes)
    code_object(llvm, tmp_path / "zeros", {"packed": 2_000_000})
    run(llvm / "bin/clang-offload-bundler", "--type=bc", "--compress", "--targets=hip-amdgcn-amd-amdhsa--gfx1100",
        "--input=zeros", "--output=packed", cwd=tmp_path)
    run(llvm / "bin/llvm-ar", "rcS", "all.a", "plain", "packed", cwd=tmp_path)
    stored, expanded = visit(gpuld, tmp_path / "all.a", 'choose("measure", "expanded")')
    assert {"gemm_*", "gemm_f32_*", "gemm_f64_*", "copy_*"} <= set(stored["labels"])
    assert "packed" not in stored["labels"] and expanded["labels"][0] == "packed"
