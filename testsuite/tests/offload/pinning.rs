use crate::project::Project;

/// Prints where two small variables are, and how much memory the kernel has locked.
fn source(section: &str) -> String {
    format!(
        r#"__attribute__((section("{section}"))) char first[100] = {{1}};
           __attribute__((section("{section}"))) static char second[28];
           int main(void) {{
             char line[256];
             int locked = -1;
             for (FILE *f = fopen("/proc/self/status", "r"); fgets(line, sizeof line, f);)
               sscanf(line, "VmLck: %d", &locked);
             printf("at %p, %d kB locked\n", first < second ? first : second, locked);
           }}"#
    )
}

fn pinning(section: &str) -> Project {
    let project = Project::new();
    project.hip("a", &source(section), &["gfx90a +k"]);
    project.sh("cc -c pin.c").succeeds();
    project
}

#[test]
fn the_runtime_pins_the_section_after_registration_and_releases_it_before() {
    for section in ["pinned", ".pinned"] {
        let log = pinning(section).run(&format!("--pin={section} a.o pin.o"));
        let [_, pin, at, unpin, "unregister 0"] = log.lines().collect::<Vec<_>>()[..] else {
            panic!("{log}")
        };
        let [_, start, size, "0"] = pin.split(' ').collect::<Vec<_>>()[..] else { panic!("{log}") };
        assert!(
            pin.starts_with("hipHostRegister") && (128..=160).contains(&size.parse().unwrap()),
            "{log}"
        );
        assert_eq!(at, format!("at {start}, 0 kB locked"));
        assert_eq!(unpin, format!("hipHostUnregister {start}"));
    }
}

#[test]
fn without_the_runtimes_call_small_variables_share_one_locked_page() {
    let log = pinning("pinned").run("--pin=pinned a.o");
    assert!(log.contains(", 4 kB locked"), "{log}");
}

#[test]
fn a_failure_is_reported_and_the_program_goes_on() {
    let project = pinning("pinned");
    project.run("--pin=pinned a.o pin.o");
    let refused = project.sh("PIN_STATUS=35 ./app").exits_with(0);
    assert!(refused.stderr.contains("cannot pin section pinned: hipHostRegister returned 35"));
    assert!(refused.stdout.contains("hipGetLastError") && refused.stdout.contains("4 kB locked"));
    assert!(!refused.stdout.contains("hipHostUnregister"));

    project.hip("full", "#include <errno.h>\nint mlock() { errno = ENOMEM; return -1; }", &[]);
    project.run("--pin=pinned a.o full.o");
    let refused = project.sh("./app").exits_with(0);
    assert!(refused.stderr.contains("cannot pin section pinned: mlock: "), "{refused:?}");
    assert!(refused.stdout.contains("0 kB locked"));
}

#[test]
fn a_section_that_cannot_be_pinned_is_noticed_when_linking() {
    let project = pinning(".data.buffers");
    project.wrap("--pin=.data.buffers a.o -o app").fails_with(&["a part of .data"]);
    let warning = project.wrap("--pin=misspelt a.o pin.o ./rt.so -o app").exits_with(0).stderr;
    assert!(warning.contains("no input has a section 'misspelt'"), "{warning}");
    assert!(!project.sh("./app").succeeds().contains("HostRegister"));
}

#[test]
fn dlink_pins_once_the_last_module_has_registered() {
    let project = Project::recorded("nvcc");
    project.hip("buffer", "__attribute__((section(\"pinned\"))) char buffer[5000];", &[]);
    let link = "gpuld dlink --pin=pinned main.o util.o buffer.o libx.a -o dlink.o
                cc main.o util.o buffer.o dlink.o libx.a pin.c ./rt.so; ./a.out";
    let log = project.sh(link).succeeds();
    assert!(log.contains("end 0\ncudaHostRegister ") && log.contains(" 5000 0\n"), "{log}");
    assert!(log.lines().nth_back(1).unwrap().starts_with("cudaHostUnregister"), "{log}");
}

#[test]
fn a_read_only_section_is_registered_as_such() {
    let project = pinning("pinned");
    project.hip("table", "__attribute__((section(\"tables\"))) const char table[64] = {1};", &[]);
    let log = project.run("--pin=tables a.o table.o pin.o");
    assert!(log.contains(" 64 8\n"), "{log}");
    project.hip("more", "__attribute__((section(\"tables\"))) char more[64] = {1};", &[]);
    let log = project.run("--pin=tables a.o table.o more.o pin.o");
    assert!(log.contains(" 128 0\n"), "{log}");
}

#[test]
fn a_program_can_choose_the_moment() {
    const MAIN: &str = r#"__attribute__((section("pinned"))) char buffer[5000];
        int gpuld_pin_sections(void);
        int main(void) { for (int call = 0; call < 2; call++) puts("call"), printf("%d\n", gpuld_pin_sections()); }"#;
    let project = Project::recorded("nvcc");
    project.hip("a", MAIN, &[]);
    project.hip("full", "int mlock() { return -1; }", &[]);
    for tool in ["dlink", "wrap --emit-object"] {
        let link = format!("gpuld {tool} --pin=pinned --pin-on-call a.o -o device.o");
        let log = project.sh(&format!("{link}; cc device.o a.o pin.c full.o; ./a.out")).succeeds();
        let words = Vec::from_iter(log.lines().filter_map(|line| line.split(' ').next()));
        assert_eq!(words, ["call", "cudaHostRegister", "0", "call", "0", "cudaHostUnregister"]);
        let refused = project.sh("PIN_STATUS=1 ./a.out").exits_with(0);
        assert!(refused.stdout.ends_with("1\ncall\n1\n"), "{refused:?}");
    }
}
