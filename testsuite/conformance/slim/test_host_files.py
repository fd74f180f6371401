"""Slimmed objects, archives, programs and libraries register what they did, however they were linked."""

import os
import re
import shutil

import pytest
from slimming import CASE, cuda_images, observe, only, slim, without_link_inputs
from support import require, run

GPUS = "--arch=sm_90,gfx1030"
HEADERS_MOVED = "eu-strip would lose them"


def for_those_gpus(role, name):
    return name in ("sm_90.cubin", "gfx1030") and not role.startswith("module")


def objects(built, *folders):
    return [path for folder in folders for path in sorted((built / folder).glob("*.o"))]


def link(built, output, *arguments, compiler="c++", runtime="libruntime.so"):
    main = [] if "-shared" in arguments else ["-xc", built / "main.c", "-xnone"]
    run(compiler, *main, "-Wl,--no-as-needed", *arguments, built / runtime, "-o", output)
    return output


def runner(built, library):
    """A program that only loads the library, and a function that observes it with another in its place."""
    program = link(built, library.with_name("loader"), library)

    def observe_with(other):
        shutil.copy(other, library)
        return observe(program)

    return observe_with


def linker_options(linker, llvm):
    require({"lld": llvm / "bin" / "ld.lld", "mold": "mold"}.get(linker, f"ld.{linker}"))
    return [f"-fuse-ld={linker}", f"-B{llvm / 'bin'}"]


def both_vendors(built, tmp_path):
    """Both vendors' objects define the same kernels, so those of HIP become local."""
    run("ld", "-r", *objects(built, "hip"), "-o", tmp_path / "hip.o")
    run("objcopy", "-w", "--localize-symbol=_Z*", tmp_path / "hip.o")
    return [*objects(built, "cuda"), tmp_path / "hip.o"]


def assert_survives_tools(file, observe_with, expected, llvm):
    assert observe_with(file) == expected
    assert run("readelf", "-lSdsrnW", file).stderr == ""
    for name, strip in (("gnu", "strip"), ("llvm", llvm / "bin" / "llvm-strip")):
        stripped = file.with_name(f"{file.name}.{name}")
        assert run(strip, file, "-o", stripped).stderr == ""
        assert stripped.stat().st_size <= file.stat().st_size
        assert observe_with(stripped) == expected


LINKS = [(linker, kind) for linker in ("bfd", "gold", "lld", "mold") for kind in ("-shared", "-pie", "-no-pie")] + [
    ("bfd", "-shared -Wl,-z,pack-relative-relocs"),
    ("lld", "-pie -Wl,-z,pack-relative-relocs"),
    ("lld", "-shared -Wl,--apply-dynamic-relocs,--build-id=none"),
    ("bfd", "-shared -Wl,-z,noseparate-code,-z,max-page-size=0x200000"),
    ("bfd", "-pie -Wl,--emit-relocs,--gc-sections"),
    ("lld", "-no-pie -Wl,--emit-relocs,--no-rosegment"),
]


@pytest.mark.parametrize(("linker", "options"), LINKS)
def test_every_linker_and_kind(gpuld, llvm, built, tmp_path, linker, options):
    file = link(built, tmp_path / "file", *options.split(), *linker_options(linker, llvm),
                *both_vendors(built, tmp_path))
    original = shutil.copy(file, tmp_path / "original")
    observe_with = runner(built, file) if "-shared" in options else observe
    before = observe_with(original)

    report = slim(gpuld, original, tmp_path / "all")
    assert set(report["saved"]) == {"link_inputs", "compression", "padding"}
    assert abs(report["saved"]["padding"]) < 3 * 4096
    assert observe_with(tmp_path / "all") == only(before, without_link_inputs)

    # The second run splits segments that are already split.
    report = slim(gpuld, tmp_path / "all", tmp_path / "one", GPUS)
    assert report["saved"]["other_gpus"] > 400_000 and report["saved"]["padding"] > -4 * 4096
    assert_survives_tools(tmp_path / "one", observe_with, only(before, for_those_gpus), llvm)
    assert [name for name, _ in cuda_images(tmp_path / "one")] == ["sm_90.cubin"] * 2
    assert os.access(tmp_path / "one", os.X_OK)


@pytest.mark.parametrize("kind", ["-shared", "-pie", "-no-pie"])
@pytest.mark.parametrize("treatment", ["strip", "no sections", "patchelf"])
def test_files_that_other_tools_have_rewritten(gpuld, llvm, built, tmp_path, kind, treatment):
    file = link(built, tmp_path / "file", kind, *both_vendors(built, tmp_path))
    original = shutil.copy(file, tmp_path / "original")
    observe_with = runner(built, file) if kind == "-shared" else observe
    patchelf = [require("patchelf"), "--force-rpath", "--set-rpath", "$ORIGIN/../package.libs" * 9]
    tools = {"strip": ["strip"], "no sections": [llvm / "bin" / "llvm-strip", "--strip-sections"], "patchelf": patchelf}
    run(*tools[treatment], original)
    expected = only(observe_with(original), for_those_gpus)

    has_no_room = treatment == "patchelf" and kind != "-shared"
    report = slim(gpuld, original, tmp_path / "slim", GPUS, warns=HEADERS_MOVED if has_no_room else None)
    assert report["saved"]["link_inputs"] > 200_000 and report["saved"]["padding"] > -4 * 4096
    assert observe_with(tmp_path / "slim") == expected
    if treatment != "no sections":
        assert_survives_tools(tmp_path / "slim", observe_with, expected, llvm)
        run(*patchelf[:-1], patchelf[-1] * 2, tmp_path / "slim")
        assert observe_with(tmp_path / "slim") == expected


def test_a_note_that_cannot_move_sends_the_program_headers_elsewhere(gpuld, llvm, built, tmp_path):
    (tmp_path / "note.s").write_text('.section .note.own,"a",@note\n.balign 8\n.long 4,0,1\n.asciz "own"\n'
                                     '.section .note.GNU-stack,"",@progbits\n')
    for linker in ("bfd", "lld"):
        file = link(built, tmp_path / linker, "-pie", *linker_options(linker, llvm), "-Wl,--build-id=none",
                    tmp_path / "note.s", *objects(built, "cuda"))
        slim(gpuld, file, tmp_path / "slim", GPUS, warns=HEADERS_MOVED)
        assert "starting at offset 64\n" not in run("readelf", "-lW", tmp_path / "slim").stdout
        assert_survives_tools(tmp_path / "slim", observe, only(observe(file), for_those_gpus), llvm)
        run("strip", file)
        slim(gpuld, file, tmp_path / "slim", GPUS)


@pytest.mark.parametrize("options", ["-pie", "-no-pie", "-pie -fuse-ld=lld -Wl,-z,pack-relative-relocs"])
def test_aarch64(gpuld, llvm, built, tmp_path, options):
    file = link(built, tmp_path / "file", *options.split(), f"-B{llvm / 'bin'}", *objects(built, "arm"),
                compiler=require("aarch64-linux-gnu-g++"), runtime="arm/libruntime.so")
    qemu = [require("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"]
    report = slim(gpuld, file, tmp_path / "slim", "--arch=gfx1030")
    assert report["before"] - report["after"] >= 2 * 65536
    run("aarch64-linux-gnu-strip", tmp_path / "slim", "-o", tmp_path / "stripped")
    expected = only(observe(*qemu, file), for_those_gpus)
    assert observe(*qemu, tmp_path / "slim") == observe(*qemu, tmp_path / "stripped") == expected


def test_objects_and_archives_still_link(gpuld, cuda13, built, tmp_path):
    expected = only(observe(link(built, tmp_path / "before", *objects(built, "cuda"))), lambda _, name: "80" in name)
    # A name that needs the table of long names, and an odd size.
    shutil.copy(built / "cuda" / "first.o", tmp_path / "the-first-of-the-modules.o")
    with open(tmp_path / "the-first-of-the-modules.o", "ab") as member:
        member.write(b"odd")
    members = ["the-first-of-the-modules.o", built / "cuda" / "second.o", built / "cuda" / "whole.o"]
    run("ar", "rcU", "libold.a", *members, cwd=tmp_path)

    assert "link_inputs" not in slim(gpuld, tmp_path / "libold.a", tmp_path / "liball.a")["saved"]
    assert cuda_images(tmp_path / "liball.a") == cuda_images(tmp_path / "libold.a")
    slim(gpuld, tmp_path / "libold.a", tmp_path / "libnew.a", "--arch=sm_80")
    for tool in (["nm", "--print-armap"], ["ar", "t"]):
        old, new = (run(*tool, tmp_path / name).stdout for name in ("libold.a", "libnew.a"))
        assert old == new
    run("ar", "x", "libnew.a", cwd=tmp_path)
    modules = [tmp_path / "the-first-of-the-modules.o", tmp_path / "second.o"]
    run(cuda13 / "bin" / "nvcc", "-dlink", "-arch=sm_80", *modules, "-o", tmp_path / "dlink.o")
    after = link(built, tmp_path / "after", tmp_path / "dlink.o", tmp_path / "libnew.a", "-Wl,-u,_Z5wholePj")
    log, containers = observe(after)
    assert sorted(log.splitlines()) == sorted(expected[0].splitlines())
    assert [[name for name, _ in images] for _, images in containers] == [["sm_80.cubin"]] * 4


def test_a_partial_link_keeps_its_modules_beside_their_device_link(gpuld, built, tmp_path):
    """nvlink reads them again."""
    run("ld", "-r", *objects(built, "cuda"), "-o", tmp_path / "all.o")
    assert "link_inputs" not in slim(gpuld, tmp_path / "all.o", tmp_path / "slim.o")["saved"]
    before, after = (observe(link(built, tmp_path / name, tmp_path / f"{name}.o")) for name in ("all", "slim"))
    assert after == before


def test_modules_keep_the_cubins_that_the_link_left_out(gpuld, cuda13, built, tmp_path):
    """On such a GPU the driver links the modules itself. The last link is the empty one that nvcc adds."""
    modules, nvcc = [built / "cuda" / "first.o", built / "cuda" / "second.o"], cuda13 / "bin" / "nvcc"
    run(nvcc, "-dlink", "-arch=sm_80", *modules, "-o", tmp_path / "dlink.o")
    run(nvcc, "-dlink", "-arch=sm_75", built / "cuda" / "whole.o", "-o", tmp_path / "empty.o")
    file = link(built, tmp_path / "file", *modules, tmp_path / "dlink.o", tmp_path / "empty.o")
    before = observe(file)
    slim(gpuld, file, tmp_path / "all")
    assert observe(tmp_path / "all") == only(before, lambda role, name: role == "fatbin" or "90" in name)
    slim(gpuld, file, tmp_path / "later", "--arch=sm_120")
    assert observe(tmp_path / "later") == only(before, lambda _, name: name.endswith("ptx"))
    slim(gpuld, file, tmp_path / "none", "--arch=sm_75", warns="no code for sm_75")


def test_the_link_that_nvcc_adds_is_pruned_without_a_warning(gpuld, cuda13, built, tmp_path):
    """It has nothing to link. Some libraries have lost its wrapper."""
    whole = built / "cuda" / "whole.o"
    run(cuda13 / "bin" / "nvcc", "-dlink", "-arch=sm_75", whole, "-o", "idle.o", cwd=tmp_path)
    run("objcopy", "--only-section=.nv_fatbin", "idle.o", "unused.o", cwd=tmp_path)
    for name in ("idle", "unused"):
        file = link(built, tmp_path / name, "-Wl,-z,noexecstack", tmp_path / f"{name}.o", whole)
        assert "sm_75.cubin" in dict(cuda_images(file))
        slim(gpuld, file, tmp_path / "slim", "--arch=sm_90")
        assert [name for name, _ in cuda_images(tmp_path / "slim")] == ["sm_90.cubin"]
        assert observe(tmp_path / "slim") == only(observe(file), for_those_gpus)


def test_a_link_of_ptx_alone_needs_its_modules(gpuld, cuda13, built, tmp_path):
    nvcc = [cuda13 / "bin" / "nvcc", "-arch=compute_80"]
    run(*nvcc, "-dc", "-DNAME=only", CASE / "bulk.cu", "-o", "module.o", cwd=tmp_path)
    run(*nvcc, "-dlink", "--cudadevrt=none", "module.o", "-o", "dlink.o", cwd=tmp_path)
    file = link(built, tmp_path / "file", tmp_path / "module.o", tmp_path / "dlink.o")
    slim(gpuld, file, tmp_path / "slim", "--arch=sm_90")
    assert observe(tmp_path / "slim") == observe(file)
    slim(gpuld, file, tmp_path / "slim", "--arch=sm_75", warns="no code for sm_75")
    slim(gpuld, file, tmp_path / "slim", "--drop-ptx", warns="it held only PTX")


def test_numbers_in_a_fixed_program_are_not_taken_for_pointers(gpuld, built, tmp_path):
    """Like libstdc++'s primes, these run through all the addresses of the device code."""
    ranges = range(0x400101, 0x500000, 0x1000), range(0x410000, 0x500000, 0x10000)
    odd, sizes = (", ".join(map(str, numbers)) for numbers in ranges)
    (tmp_path / "numbers.c").write_text(f"const long odd[] = {{{odd}}};\nlong sizes[] = {{{sizes}}};\n")
    file = link(built, tmp_path / "file", "-no-pie", "-xc", tmp_path / "numbers.c", "-xnone", *objects(built, "cuda"))
    slim(gpuld, file, tmp_path / "slim", GPUS)
    assert observe(tmp_path / "slim") == only(observe(file), for_those_gpus)


def test_in_much_device_code_only_numbers_near_a_start_count(gpuld, built, tmp_path):
    """Copies of one bundle, with addresses in the first page of the second and in the middle of the third."""
    first, _ = objects(built, "hip")
    run("objcopy", "-w", "--localize-symbol=*", "--add-symbol=own=.hip_fatbin:0,local", first, tmp_path / "copy.o")
    run("objcopy", "--globalize-symbol=own", "copy.o", "second.o", cwd=tmp_path)
    (tmp_path / "numbers.c").write_text("extern char own[]; char *near = own + 200, *deep = own + 240000;\n")
    copies = [tmp_path / name for name in ("copy.o", "second.o", *["copy.o"] * 26)]
    file = link(built, tmp_path / "file", "-no-pie", "-xc", tmp_path / "numbers.c", "-xnone", *copies)
    report = slim(gpuld, file, tmp_path / "slim", "--arch=gfx1030", warns="are taken for chance")
    assert report["after"] < 0.6 * report["before"]
    (_, before), (_, after) = observe(file), observe(tmp_path / "slim")
    assert after[1] == before[1] and len(after[-1][1]) == 1


def test_a_static_program_can_be_slimmed_in_steps(gpuld, built, tmp_path):
    """Its program headers have to move. Kernels before 5.18 find them by their offset in the file."""
    run("cc", "-c", CASE / "runtime.c", cwd=tmp_path)
    file = link(built, tmp_path / "file", "-static", *objects(built, "cuda"), runtime=tmp_path / "runtime.o")
    slim(gpuld, file, tmp_path / "all", "--compress-mode=balance", warns=HEADERS_MOVED)
    slim(gpuld, tmp_path / "all", tmp_path / "two", GPUS, "--compress-mode=none")
    # This step frees less than a page.
    assert slim(gpuld, tmp_path / "two", tmp_path / "one", "--compress-mode=max")["saved"]["compression"] < 4096
    assert cuda_images(tmp_path / "one") == cuda_images(tmp_path / "two")
    headers = run("readelf", "-lW", tmp_path / "one").stdout
    offset = int(re.findall(r"starting at offset (\d+)", headers)[0])
    assert re.search(rf"LOAD +0x0*{offset:x} 0x0*{0x400000 + offset:x} ", headers)
    run("strip", tmp_path / "one", "-o", tmp_path / "stripped")
    assert observe(tmp_path / "one") == observe(tmp_path / "stripped") == only(observe(file), for_those_gpus)


@pytest.mark.parametrize("option", ["-zrel", "--pack-dyn-relocs=android"])
def test_a_file_with_relocations_that_are_not_read_stays(gpuld, llvm, built, tmp_path, option):
    first, second = objects(built, "hip")
    run("objcopy", "--add-symbol=__hip_fatbin_second=.hip_fatbin:0,local,object", second, tmp_path / "second.o")
    run(llvm / "bin" / "ld.lld", "-shared", option, first, "second.o", "-o", "file", cwd=tmp_path)
    slim(gpuld, tmp_path / "file", tmp_path / "slim", "--arch=gfx1030", warns="it has relocations in DT_")
    assert (tmp_path / "slim").read_bytes() == (tmp_path / "file").read_bytes()


def test_a_library_that_waits_for_a_device_link_keeps_its_modules(gpuld, cuda13, built, tmp_path):
    first, second, whole = (built / "cuda" / f"{name}.o" for name in ("first", "second", "whole"))
    library = link(built, tmp_path / "libwaits.so", "-shared", first, whole)
    run(gpuld, "dlink", "-arch=sm_80", "-arch=sm_90", second, library, "-o", tmp_path / "dlink.o")
    program = link(built, tmp_path / "program", second, tmp_path / "dlink.o", library)
    log, containers = observe(program)
    slim(gpuld, shutil.copy(library, tmp_path / "old.so"), library, "--arch=sm_90", warns="__nv_relfatbin stays")
    slim(gpuld, program, tmp_path / "slim", "--arch=sm_90")
    new_log, new_containers = observe(tmp_path / "slim")
    assert new_log == log
    assert sum(container in containers for container in new_containers) == 1


PEEKS = {
    "pointer": ('extern char middle[]; char *volatile p = middle + 200;', "*(long *)p"),
    "odd pointer": ('extern char middle[]; char *volatile p = middle + 201;', "(long)*p"),
    "constant pointer": ('extern char middle[]; char *const p = middle + 200;', "**(long *volatile *)&p"),
    "address in code": ("extern char middle[] __attribute__((visibility(\"hidden\")));",
                        "({ char *volatile p = middle + 200; *(long *)p; })"),
    "address in a register": ("extern char middle[] __attribute__((visibility(\"hidden\")));\n"
                              "__attribute__((noipa)) long get(long *p) { return *p; }", "get((long *)(middle + 200))"),
    "load of the header": ("extern long middle[] __attribute__((visibility(\"hidden\")));", "middle[1]"),
}


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-r", "aarch64"])
@pytest.mark.parametrize("peek", PEEKS)
def test_a_container_that_something_else_points_into_stays(gpuld, built, tmp_path, kind, peek):
    """The program reads the second of three bundles, through a symbol that only the link sees."""
    is_arm = kind == "aarch64"
    prefix, folder = ("aarch64-linux-gnu-", "arm") if is_arm else ("", "hip")
    first, second = objects(built, folder)
    run(f"{prefix}objcopy", "-w", "--localize-symbol=_Z*", "--localize-symbol=__hip_cuid*", first, tmp_path / "third.o")
    run(f"{prefix}objcopy", "--add-symbol=middle=.hip_fatbin:0,global,object", second, tmp_path / "second.o")
    declaration, value = PEEKS[peek]
    (tmp_path / "peek.c").write_text(f'#include <stdio.h>\n{declaration}\n__attribute__((constructor)) static void '
                                     f'peek(void) {{ printf("peek %lx\\n", {value}); }}\n')
    run(f"{prefix}gcc", "-O1", "-fno-pie" if kind == "-no-pie" else "-fpie", "-c", "peek.c", cwd=tmp_path)
    inputs = [first, tmp_path / "second.o", tmp_path / "third.o", tmp_path / "peek.o"]
    qemu = [require("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"] if is_arm else []

    def finish(file):
        return link(built, file.with_suffix(".linked"), file) if kind == "-r" else file

    if kind == "-r":
        run("ld", "-r", *inputs, "-o", tmp_path / "file")
        run("objcopy", "--localize-symbol=middle", tmp_path / "file")
    else:
        link(built, tmp_path / "file", "-s", "-pie" if is_arm else kind, *inputs, compiler=f"{prefix}g++",
             runtime="arm/libruntime.so" if is_arm else "libruntime.so")
    slim(gpuld, tmp_path / "file", tmp_path / "slim", "--arch=gfx1030", warns="left in place")
    (log, before), (new_log, after) = (observe(*qemu, finish(tmp_path / name)) for name in ("file", "slim"))
    assert new_log == log and "peek" in log
    assert after[1] == before[1] and len(after[2][1]) == 1


def test_cuobjdump_reads_past_the_zeros_before_a_pinned_fatbin(gpuld, built, tmp_path):
    run("objcopy", "--add-symbol=exported=.nv_fatbin:0,global,object", built / "cuda" / "whole.o", tmp_path / "last.o")
    others = [built / "cuda" / f"{name}.o" for name in ("first", "second", "dlink")]
    file = link(built, tmp_path / "file", "-shared", *others, tmp_path / "last.o")
    slim(gpuld, file, tmp_path / "slim", "--arch=sm_90", warns="other files can refer to exported")
    names = [name for name, _ in cuda_images(tmp_path / "slim")]
    assert names == ["sm_80.cubin", "sm_90.cubin", "sm_90.cubin", "sm_90.ptx"]
