//! `inspect`, `check` and `locate`.

use super::stack::{deep_names, on_small_stack};
use super::*;
use gpuld::view::Format;
use gpuld::{ViewOptions, check, inspect, locate};
use gpuld_formats::bundle;

fn built() -> Sandbox {
    Sandbox::copy_of("inspect/built")
}

fn options(line: &str) -> ViewOptions {
    ViewOptions::new().flags(line.split_whitespace())
}

#[test]
fn inspect_gives_what_the_command_prints() {
    let sandbox = built();
    let [wheel, archive] = ["package.whl", "libmixed.a"].map(|name| sandbox.read(name));
    let inputs = [Input::new("package.whl", &wheel), Input::new("libmixed.a", &archive)];
    for line in ["", "--summary", "--arch=sm_80 --name=fill", "--top=2 --sort=registers"] {
        let inspection = inspect(&inputs, &options(line)).unwrap();
        let printed = |form| {
            sandbox.gpuld(&format!("inspect package.whl libmixed.a {line} {form}")).succeeds()
        };
        assert_eq!(
            (inspection.to_string(), inspection.to_json()),
            (printed(""), printed("--json"))
        );
    }
    let inspection = inspect(&inputs[..1], &options("--arch=sm_80")).unwrap();
    assert_eq!(
        inspection.to_html(),
        sandbox.gpuld("inspect package.whl --arch=sm_80 --html").succeeds()
    );
    let image = &inspection.files()[0].images[0];
    assert_eq!((image.format, image.kernels[0].occupancy.unwrap().max_waves), (Format::Cubin, 64));
    for flag in ["--json", "--output=x", "--help"] {
        assert_fails(inspect(&inputs, &options(flag)), Code::Usage, "unexpected argument");
    }
    assert_fails(
        inspect(&[Input::new("cut", &archive[..900])], &options("")),
        Code::BadInput,
        "cut",
    );
}

#[test]
fn check_gives_what_the_command_prints_and_opens_no_file() {
    let sandbox = built();
    let (library, script) = (sandbox.read("libhip.so"), "ASSERT(KERNEL_SHARED(*) == 0, shared)");
    let inputs = [Input::new("libhip.so", &library)];
    sandbox.write("b.ld", script);
    let verdict = check(&inputs, &options("-T b.ld").file("b.ld", script)).unwrap();
    let printed =
        |form| sandbox.gpuld(&format!("check -T b.ld libhip.so {form}")).exits_with(1).stdout;
    assert_eq!((verdict.to_string(), verdict.to_json()), (printed(""), printed("--json")));
    assert_eq!((verdict.passed(), verdict.failures()[0].kernels[0].value), (false, 256));
    let on_disk = ViewOptions::new().flags(["-T".as_ref(), sandbox.path("b.ld").as_os_str()]);
    assert_fails(check(&inputs, &on_disk), Code::Io, "the options hold no such file");
}

#[test]
fn locate_gives_what_the_command_prints() {
    let sandbox = built();
    let library = sandbox.read("libhip.so");
    let places = ["fill<int>+4", "absent", "counter"];
    let found =
        locate(Input::new("libhip.so", &library), &places, &options("--arch=gfx1100")).unwrap();
    let line = "where --json --arch=gfx1100 libhip.so 'fill<int>+4' absent counter";
    assert_eq!(found.to_json(), sandbox.gpuld(line).exits_with(1).stdout);
    assert_eq!([0, 1, 2].map(|place| found.answers(place).len()), [2, 0, 1]);
    assert!(found.diagnostics()[0].message().contains("'absent'"));
}

#[test]
fn deep_inputs_need_no_more_stack() {
    on_small_stack(|| {
        let nest = |inner: Vec<u8>, _| {
            let plain = bundle::write(&[("hip-amdgcn-amd-amdhsa--gfx1100", &inner[..])], 1);
            bundle::compress(&plain, Default::default()).unwrap().join().to_vec()
        };
        let nested = (0..4).fold(built().read("kernels.hsaco"), nest);
        let input = Input::new("nested", &nested);
        let script = format!("ASSERT({}KERNEL_STACK(*) == 0, deep)", "1 + ".repeat(900));
        let verdict = check(&[input], &options("-T b.ld").file("b.ld", script)).unwrap();
        assert_eq!(verdict.failures()[0].kernels.len(), 2);
        assert!(
            locate(input, &["scale+48"], &options("")).unwrap().to_json().contains("kernels.cu")
        );
        let deeper = nest(nested, 4);
        assert_fails(
            inspect(&[Input::new("deeper", &deeper)], &options("")),
            Code::BadInput,
            "nests",
        );

        let entries = deep_names().into_iter().map(|name| format!(".entry {name}() {{}}\n"));
        let ptx = format!(".version 8.0\n.target sm_80\n{}", String::from_iter(entries));
        let inspection = inspect(&[Input::new("names.ptx", ptx.as_bytes())], &options("")).unwrap();
        assert_eq!(inspection.files()[0].images[0].kernels.len(), deep_names().len());
        assert!(
            inspection.to_string().contains("f(int*****")
                && inspection.to_html().contains("f(int*****")
        );
    });
}
