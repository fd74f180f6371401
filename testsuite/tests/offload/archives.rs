use crate::project::{MAIN, Project, kernels};

const USES_F: &str = "void f(void); int main(void) { f(); }";

fn defines_f(kernel: &str) -> String {
    format!("KERNEL({kernel}); void f(void) {{}}")
}

#[test]
fn a_member_that_the_host_takes_brings_its_code_and_others_cannot_break_the_link() {
    let project = Project::new();
    project.hip("main", USES_F, &[]);
    project.hip("used", &defines_f("k"), &["gfx90a +k helper"]);
    project.hip("helper", "VARIABLE(helper, 0, 0);", &["gfx90a +helper"]);
    project.hip(
        "unused",
        "KERNEL(orphan);",
        &["gfx90a +orphan missing", "gfx1100 +orphan missing"],
    );
    project.write("junk.images", b"\x10\xff\x10\xad and no more");
    project.hip("damaged", "DEVICE_CODE(\"junk.images\");", &[]);
    project
        .sh("ar rc libx.a damaged.o unused.o helper.o used.o; ar rcT libthin.a helper.o used.o")
        .succeeds();
    for library in ["-lx", "-l:libthin.a", "libx.a"] {
        assert_eq!(kernels(&project.run(&format!("main.o -L. {library}"))), ["0 k"]);
        assert_eq!(project.bundled("app"), ["gfx90a helper k"]);
    }
    project
        .wrap("--emit-object main.o --whole-archive libx.a -o out")
        .fails_with(&["libx.a(damaged.o)"]);
}

#[test]
fn a_library_adds_only_the_targets_that_are_needed_or_requested() {
    let project = Project::new();
    project.hip("main", USES_F, &["gfx90a +m"]);
    project.hip("member", &defines_f("k"), &["gfx90a +k", "gfx1100 +k", "gfx942 +k"]);
    project.sh("ar rc libx.a member.o").succeeds();
    project.wrap("--emit-object main.o libx.a -o out").succeeds();
    assert_eq!(project.bundled("out"), ["gfx90a k m"]);
    project.wrap("--emit-object --should-extract=gfx1100 main.o libx.a -o out").succeeds();
    assert_eq!(project.bundled("out"), ["gfx90a k m", "gfx1100 k"]);
}

#[test]
fn members_follow_the_objects_in_the_device_link_as_under_clangs_wrapper() {
    let project = Project::recorded("cuda");
    project.sh("ar rc libutil.a util.o").succeeds();
    let line =
        "wrap --dry-run --emit-object libx.a main.o --whole-archive libutil.a --no-whole-archive";
    let steps = project.gpuld(line).exits_with(0).stderr;
    assert!(
        steps.contains(r#""main.o" "libutil.a(util.o)" "--start-lib" "libx.a(lib_used.o)""#),
        "{steps}"
    );
}

/// Two libraries that both define `f`, each with a kernel of its own name.
fn rivals() -> Project {
    let project = Project::new();
    project.hip("main", USES_F, &[]);
    for name in ["a", "b"] {
        project.hip(name, &defines_f(name), &[&format!("gfx90a +{name}")]);
        project.sh(&format!("ar rc lib{name}.a {name}.o")).succeeds();
    }
    project
}

#[track_caller]
fn assert_takes(project: &Project, line: &str, expected: &[&str]) {
    project.gpuld(&format!("wrap --emit-object {line} -o out")).succeeds();
    let has_bundle = project.read("out").windows(11).any(|it| it == b".hip_fatbin");
    let found = if has_bundle { project.bundled("out") } else { Vec::new() };
    assert_eq!(found, expected, "{line}");
}

#[test]
fn members_are_chosen_by_the_host_linkers_own_rule() {
    let project = rivals();
    assert_takes(&project, "--linker-path=ld.bfd liba.a main.o libb.a", &["gfx90a b"]);
    assert_takes(&project, "--linker-path=ld.bfd -( liba.a main.o -) libb.a", &["gfx90a a"]);
    assert_takes(&project, "--linker-path=ld.lld liba.a main.o libb.a", &["gfx90a a"]);
    assert_takes(&project, "-u f libb.a", &["gfx90a b"]);
    assert_takes(&project, "--wrap=f main.o libb.a", &[]);
    assert_takes(&project, "main.o --start-lib b.o a.o --end-lib", &["gfx90a b"]);
    assert_takes(&project, "--push-state --whole-archive liba.a --pop-state libb.a", &["gfx90a a"]);
}

#[test]
fn libraries_are_found_as_the_host_linker_finds_them() {
    let project = rivals();
    project.write("plain.c", "void f(void) {}");
    project.write("libscript.so", "/* a script */ GROUP ( libb.a AS_NEEDED ( -la ) )");
    project
        .sh("cc -shared plain.c -o liba.so; mkdir -p root/lib; cp libb.a root/lib/libc.a")
        .succeeds();
    assert_takes(&project, "main.o -la -lb -L.", &[]);
    assert_takes(&project, "main.o -L. -Bstatic -la -Bdynamic", &["gfx90a a"]);
    assert_takes(&project, "main.o -L. -lscript", &["gfx90a b"]);
    assert_takes(&project, "main.o --sysroot=root -L=/lib -lc", &["gfx90a b"]);
}

#[test]
fn references_from_shared_libraries_and_gcc_lto_objects_take_members() {
    let project = rivals();
    project.sh("cc -shared -fPIC main.c -o libuser.so; cc -flto -c main.c -o lto.o").succeeds();
    assert_takes(&project, "libuser.so libb.a", &["gfx90a b"]);
    assert_takes(&project, "lto.o libb.a", &["gfx90a b"]);
}

#[test]
fn a_missing_or_truncated_input_is_an_error() {
    let project = Project::new();
    project.hip("a", MAIN, &["gfx90a +k"]);
    let wrap = |line: &str| project.gpuld(&format!("wrap --linker-path=true {line} -o app"));
    wrap("a.o gone.o").fails_with(&["gone.o"]);
    wrap("a.o -lgone").fails_with(&["-lgone"]);
    wrap("a.o -lm -lgcc").succeeds();
    wrap("--newfangled gone a.o").succeeds();
    for length in [3, 40, 700] {
        project.write("cut.o", &project.read("a.o")[..length]);
        wrap("cut.o").fails_with(&["cut.o"]);
    }
}

#[test]
fn scripts_patterns_and_common_symbols_take_members() {
    let project = rivals();
    project.hip("table", "KERNEL(t); int table[4] = {1};", &["gfx90a +t"]);
    project.write("common.c", "int table[4];");
    project.write("alias.ld", "alias = f;");
    project.write("comment.ld", "# INPUT(a.o)");
    project.sh("ar rc libtable.a table.o; cc -fcommon -c common.c").succeeds();
    for (line, expected) in [
        ("ld.bfd alias.ld liba.a", &["gfx90a a"][..]),
        ("ld.bfd libb.a alias.ld liba.a", &["gfx90a a"]),
        ("ld.lld libb.a alias.ld liba.a", &["gfx90a b"]),
        ("ld.gold libb.a -T alias.ld liba.a", &["gfx90a b"]),
        ("ld.lld liba.a --undefined-glob=[f]*", &["gfx90a a"]),
        ("ld.bfd main.o comment.ld", &[]),
        ("ld.bfd common.o libtable.a", &["gfx90a t"]),
        ("mold libtable.a common.o", &["gfx90a t"]),
        ("ld.gold common.o libtable.a", &[]),
        ("ld.lld common.o libtable.a", &[]),
        ("ld.lld --fortran-common common.o libtable.a", &["gfx90a t"]),
    ] {
        assert_takes(&project, &format!("--linker-path={line}"), expected);
    }
}

#[test]
fn a_member_that_the_host_linker_takes_unforeseen_fails_the_link() {
    let project = rivals();
    project.hip("first", &format!("KERNEL(first); {MAIN}"), &["gfx90a +first"]);
    project.hip("caller", &format!("KERNEL(first); {MAIN}"), &["gfx90a +first a"]);
    project.hip("functions", "void f(void) {}", &["gfx90a +g"]);
    project.sh("ar rc libfunctions.a functions.o").succeeds();
    project.script("eager-link", "exec cc -Wl,-u,f \"$@\"");
    project.script("wider-link", "exec cc \"$@\" a.o");
    let wrap = |line: &str| project.gpuld(&format!("wrap --linker-path={line} -o app"));
    project.write("app", "old");
    for kind in ["./rt.so", "./rt.so -no-pie -s", "-shared -s -Wl,--gc-sections", "-r -nostdlib"] {
        wrap(&format!("./eager-link first.o liba.a {kind}"))
            .fails_with(&["took liba.a(a.o)", "-u"]);
    }
    wrap("./eager-link first.o libfunctions.a ./rt.so")
        .fails_with(&["libfunctions.a(functions.o)"]);
    wrap("./wider-link first.o ./rt.so").fails_with(&["was not linked: it registers a"]);
    assert_eq!(project.read("app"), b"old");

    // Its code is there if device code refers to it, and a kernel may be removed on purpose.
    wrap("./eager-link caller.o liba.a ./rt.so").succeeds();
    project.write("hide.map", "{ local: *; };");
    wrap("./cc-link first.o liba.a ./rt.so --device-linker=--gc-sections --device-linker=--version-script=hide.map").succeeds();
    assert_eq!(project.bundled("app"), ["gfx90a "]);
    wrap("true first.o liba.a").succeeds();
}

#[test]
fn an_archive_that_is_named_again_is_searched_again() {
    let project = Project::new();
    project.hip("early", "int late(void); int early(void) { return late(); }", &["gfx90a +early"]);
    project.hip("last", "int last(void) { return 0; }", &["gfx90a +last"]);
    project.hip("late", "int last(void); int late(void) { return last(); }", &["gfx90a +late"]);
    project.hip("main", "int early(void); int main(void) { return early(); }", &["gfx90a +own"]);
    project.sh("ar rc liba.a last.o early.o; ar rc libb.a late.o").succeeds();
    for (libraries, linked) in [
        ("-la -la -lb", "early late own"),
        ("-la -lb -la", "early last late own"),
        ("-lb -la --start-group -la -lb --end-group", "early last late own"),
    ] {
        project
            .gpuld(&format!("wrap --emit-object --linker-path=ld main.o -L. {libraries} -o out.o"))
            .succeeds();
        assert_eq!(project.bundled("out.o"), [format!("gfx90a {linked}")], "{libraries}");
    }
}
