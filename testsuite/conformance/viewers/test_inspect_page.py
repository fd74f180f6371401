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
  trail: all("#trail button").map((it) => it.textContent),
  labels: all(".tile div:first-of-type").map((it) => it.textContent),
  areas: all(".tile").map((it) => [it.className, parseFloat(it.style.width) * parseFloat(it.style.height)]),
  rows: all("#kernels tbody tr").map((row) => [...row.children].map((it) => it.textContent)),
  headings: all("h2").map((it) => it.textContent),
  tip: document.getElementById("tip").textContent,
  intruders: all("img, #map b, table b, h1 b").length,
  requests: performance.getEntriesByType("resource").length,
});
const type = (text) => {
  document.getElementById("search").value = text;
  document.getElementById("search").dispatchEvent(new Event("input"));
};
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


def test_ten_thousand_kernels(gpuld, llvm, tmp_path):
    sizes = {f"kernel_{index}": 64 + 4 * (index * 7919 % 500) for index in range(KERNELS)}
    images = [code_object(llvm, tmp_path / "many", sizes), code_object(llvm, tmp_path / "again", {"kernel_7": 400_000}),
              code_object(llvm, tmp_path / "other", {"kernel_7": 900_000}, "gfx90a")]
    run(llvm / "bin/llvm-ar", "rcS", tmp_path / "all.a", *images)
    escape = 'document.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }))'
    loaded, zoomed, back, more, found = visit(
        gpuld, tmp_path / "all.a", 'all(".group")[0].click()', escape, 'all("#kernels > button")[0].click()', 'type("kernel_9999")')
    assert loaded["headings"] == ["Kernels that occur more than once for a target (1)", "Kernels (10,002)", "Images (3)"]
    assert sum(kind == "tile kernel" for kind, _ in loaded["areas"]) > 1000
    assert zoomed["trail"][1].startswith("gfx1100") and "Kernels (10,001)" in zoomed["headings"]
    assert (len(back["trail"]), len(back["rows"]), len(more["rows"])) == (1, 100, 1000)
    assert [row[:2] for row in found["rows"]] == [["kernel_9999", f"{sizes['kernel_9999']:,}"]]
