//! Each kind of recursion at its limit, called from a thread with the stack that the manual states.

use super::*;
use gpuld::{ViewOptions, link};
use gpuld_formats::bundle;
use gpuld_formats::dwarf::SourceMap;
use gpuld_formats::elf::Elf;
use gpuld_testsuite::Outcome;

pub fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn scripts() {
    let nested = |open: &str, close: &str| format!("{}1{}", open.repeat(64), close.repeat(64));
    let expressions = [
        format!("{}KERNEL_STACK(saxpy)", "1 + ".repeat(999)),
        format!("KERNEL_STACK(saxpy){}", " * 1".repeat(999)),
        nested("(", ")"),
        nested("MAX(1, ", ")"),
        nested("ASSERT(", ", \"\") + 1"),
        nested("1 ? 1 : ", ""),
    ];
    on_small_stack(move || {
        let sandbox = saxpy();
        let include = |options: Options, depth: usize| {
            options.file(depth.to_string(), format!("INCLUDE {}", depth + 1))
        };
        let chain = (0..32).fold(flags("-T 0").map(true), include);
        for expression in expressions {
            let options = chain.clone().file("32", format!("x = {expression};"));
            for objects in [AMDGPU, NVIDIA] {
                let output = call(link, &sandbox, objects, &options).unwrap();
                assert!(output.map().unwrap().to_string().contains("saxpy"));
            }
        }
    });
}

/// Beyond the demanglers' own limits, or in ways that those do not count.
pub fn deep_names() -> Vec<String> {
    let chain = |count: usize, link: &dyn Fn(&str) -> String| {
        let number = |mut index: usize| {
            let mut digits = String::new();
            while index > 0 || digits.is_empty() {
                digits.insert(0, char::from_digit(index as u32 % 36, 36).unwrap());
                index /= 36;
            }
            digits.to_uppercase()
        };
        String::from_iter((0..count).map(|index| link(&number(index))))
    };
    let mut names = Vec::new();
    for count in [20, 90, 10_000, 21_000, 100_000] {
        names.extend([
            format!("_Z1f{}i", "P".repeat(count)),
            format!("_Z1f{}i{}", "1aI".repeat(count), "E".repeat(count)),
            format!("_Z1fIX{}Li1EEEvv", "ng".repeat(count)),
            format!("_ZN1a{}Ev", "IiE".repeat(count)),
            format!("_Z1f1aPS_{}", chain(count, &|number| format!("PS{number}_"))),
            format!("_RINvC1a1f{}uE", "R".repeat(count)),
        ]);
    }
    names
}

#[test]
fn mangled_names() {
    on_small_stack(|| {
        let sandbox = saxpy();
        let plain = call(link, &sandbox, AMDGPU, &Options::new().map(true)).unwrap();
        for name in deep_names() {
            let options = Options::new().file("s.ld", format!("\"{name}\" = 1;")).map(true);
            let output = call(link, &sandbox, AMDGPU, &options.flags(["-Ts.ld"]).unwrap()).unwrap();
            assert!(
                output.map().unwrap().to_string().len() > plain.map().unwrap().to_string().len()
            );
        }
    });
}

#[test]
fn debug_information_that_nests_too_deep_is_left_unread() {
    let sandbox = Sandbox::empty();
    for (depth, frames) in [(100, 101), (100_000, 0)] {
        let mut assembler = sandbox.command("as");
        assembler.args(["--defsym", &format!("DEPTH={depth}")]);
        Outcome::of(assembler.arg(case_path("library/deep-dwarf.s"))).succeeds();
        let object = sandbox.read("a.out");
        let map = SourceMap::new(&Elf::parse(&object).unwrap()).unwrap();
        assert_eq!(map.frames(1, 0).len(), frames);
    }
}

#[test]
fn containers_in_containers() {
    on_small_stack(|| {
        let pack = |image: Vec<u8>, _| bundle::write(&[("hip-x", &image[..])], 1).join().to_vec();
        let image = call(link, &saxpy(), AMDGPU, &Options::new()).unwrap().into_bytes();
        let nested = (0..8).fold(image, pack);
        let (input, options) = (Input::new("nested", &nested), ViewOptions::new());
        let inspection = gpuld::inspect(&[input], &options).unwrap();
        let places = gpuld::locate(input, &["saxpy"], &options).unwrap();
        let texts =
            [inspection.to_string(), inspection.to_json(), inspection.to_html(), places.to_json()];
        assert!(texts.iter().all(|text| text.contains("saxpy")));
        assert!(gpuld::inspect(&[Input::new("deeper", &pack(nested, 0))], &options).is_err());
    });
}

#[test]
fn the_offload_links() {
    on_small_stack(|| {
        let options = Options::new().compress(true).dlink_flags(["-arch=sm_80,sm_86"]).unwrap();
        let flows: [(Operation, _); 3] =
            [(gpuld::wrap, "hip"), (gpuld::wrap, "cuda"), (gpuld::dlink, "nvcc")];
        for (operation, flow) in flows {
            let sandbox = Sandbox::copy_of(format!("offload/recorded/{flow}"));
            call(operation, &sandbox, "main.o util.o lib_used.o", &options).unwrap();
            let undefined = call(operation, &sandbox, "main.o", &options);
            assert_fails(undefined, Code::UndefinedSymbol, "main.o");
        }
    });
}
