//! AMDGPU links that lld gets wrong. Each folder of `cases/amdgpu-beyond` states the right result.

use gpuld_formats::amdgpu::metadata::{self, Value};
use gpuld_formats::amdgpu::reloc;
use gpuld_formats::elf::{Elf, Relocation, Relocations, Symbol, notes};
use gpuld_testsuite::{Outcome, Sandbox, entries};
use object::elf;

struct Case {
    sandbox: Sandbox,
    objects: String,
}

impl Case {
    fn new(name: &str) -> Self {
        let sandbox = Sandbox::copy_of(format!("amdgpu-beyond/{name}"));
        let object =
            |path: &std::path::PathBuf| format!("objects/{} ", path.file_name().unwrap().display());
        let objects = entries(&sandbox.path("objects")).iter().map(object).collect();
        Self { sandbox, objects }
    }

    fn attempt(&self, options: &str) -> Outcome {
        let own = std::fs::read_to_string(self.sandbox.path("link")).unwrap_or_default();
        self.sandbox.gpuld(&format!("link -shared {} {own} {options} -o out", self.objects))
    }

    fn link(&self, options: &str) -> Image {
        let warnings = self.attempt(options).exits_with(0).stderr;
        Image { bytes: self.sandbox.read("out"), warnings }
    }
}

/// Links a case that has nothing to warn of.
fn link(name: &str) -> Image {
    let image = Case::new(name).link("");
    assert_eq!(image.warnings, "");
    image
}

struct Image {
    bytes: Vec<u8>,
    warnings: String,
}

/// A kernel as the hardware and the runtime see it. The descriptor is read here bit by bit.
#[derive(Debug, PartialEq)]
struct Kernel {
    descriptor: Vec<u8>,
    entry: Value,
}

impl Image {
    fn elf(&self) -> Elf<'_> {
        Elf::parse(&self.bytes).unwrap()
    }

    fn symbol(&self, name: &str) -> Symbol<'_> {
        let symbols = self.elf().symbols(elf::SHT_SYMTAB).unwrap();
        symbols.iter().find(|symbol| symbol.name() == name.as_bytes()).expect(name)
    }

    fn section(&self, name: &str) -> (u64, &[u8]) {
        let section = self.elf().section_by_name(name.as_bytes()).expect(name);
        (section.address(), section.data())
    }

    fn contents(&self, name: &str) -> &[u8] {
        let symbol = self.symbol(name);
        let gpuld_formats::elf::Place::Section(index) = symbol.place() else { panic!("{name}") };
        let section = self.elf().section(index);
        &section.data()[(symbol.value() - section.address()) as usize..][..symbol.size() as usize]
    }

    fn words(&self, function: &str) -> Vec<u32> {
        self.contents(function).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    fn dynamic_relocations(&self) -> Vec<Relocation> {
        let table = self.elf().section_by_name(b".rela.dyn");
        table.iter().flat_map(|&table| Relocations::unchecked(table).unwrap().iter()).collect()
    }

    fn metadata(&self) -> Value {
        let [note] = notes(self.section(".note").1, 4).unwrap()[..] else { panic!("not one note") };
        metadata::tree(note.description).unwrap()
    }

    fn entries(&self) -> Vec<Value> {
        self.metadata()["amdhsa.kernels"].as_array().unwrap().clone()
    }

    fn kernel_names(&self) -> Vec<String> {
        self.entries().iter().map(|entry| entry[".name"].as_str().unwrap().into()).collect()
    }

    fn kernel(&self, name: &str) -> Kernel {
        let entry = self.entries().into_iter().find(|entry| entry[".name"] == name.into());
        Kernel {
            descriptor: self.contents(&format!("{name}.kd")).into(),
            entry: entry.expect(name),
        }
    }
}

impl Kernel {
    fn word(&self, offset: usize) -> u64 {
        u32::from_le_bytes(self.descriptor[offset..][..4].try_into().unwrap()).into()
    }

    fn count(&self, key: &str) -> u64 {
        self.entry[key].as_u64().expect(key)
    }

    /// `RSRC1[5:0]` and `.vgpr_count`.
    fn vgprs(&self) -> (u64, u64) {
        (self.word(48) & 0x3f, self.count(".vgpr_count"))
    }

    fn lds(&self) -> u64 {
        assert_eq!(self.word(0), self.count(".group_segment_fixed_size"));
        self.word(0)
    }

    /// The fixed size, and whether the stack is dynamic.
    fn stack(&self) -> (u64, bool) {
        let (size, dynamic) = (self.word(4), self.word(56) >> 11 & 1 == 1);
        assert_eq!(size, self.count(".private_segment_fixed_size"));
        assert_eq!(self.entry[".uses_dynamic_stack"], dynamic.into());
        assert_eq!(self.word(52) & 1 == 1, size > 0 || dynamic, "scratch enabled");
        (size, dynamic)
    }
}

#[test]
fn a_kernel_gets_its_callees_vgprs() {
    assert_eq!(link("vgpr-undercount").kernel("run").vgprs(), (12, 98));
}

#[test]
fn agprs_start_after_the_callees_vgprs() {
    let run = link("accum-offset").kernel("run");
    assert_eq!((run.word(44) & 0x3f, run.vgprs(), run.count(".agpr_count")), (29, (15, 128), 8));
}

#[test]
fn a_leafs_frame_is_estimated_with_a_warning() {
    let image = Case::new("stack-undercount").link("");
    assert_eq!(
        image.kernel("run").stack(),
        (20004 + 1024, false),
        "above 16 KiB the bit would cap the stack"
    );
    assert!(
        image.warnings.contains("cannot read the stack frame size of deep"),
        "{}",
        image.warnings
    );
}

#[test]
fn a_stated_frame_size_needs_no_estimate() {
    assert_eq!(link("stack-size-section").kernel("run").stack(), (404, false));
}

#[test]
fn calls_are_followed_without_relocations_and_through_pointers() {
    let image = link("hidden-calls");
    let [direct, pointer, leaf] = ["direct", "pointer", "leaf"].map(|name| image.kernel(name));
    assert_eq!((direct.vgprs(), direct.stack()), ((14, 60), (136, false)));
    assert_eq!((pointer.vgprs(), pointer.stack()), ((15, 64), (8, false)));
    assert_eq!((leaf.vgprs(), leaf.stack()), ((0, 2), (0, false)));
}

#[test]
fn calls_are_followed_through_aliases_and_unknown_callees_are_reported() {
    let case = Case::new("aliased-callee");
    let image = case.link("--defsym=step=wide --defsym=alias=step");
    assert_eq!((image.kernel("run").vgprs(), &*image.warnings), ((12, 100), ""));
    for options in ["", "--defsym=alias=wide+4"] {
        assert!(case.link(options).warnings.contains("calls alias, which no object defines"));
    }
}

#[test]
fn unreadable_code_gets_all_the_registers_that_fit() {
    let image = Case::new("unreadable-code").link("");
    assert_eq!(image.kernel("run").vgprs(), (23, 192));
    assert!(image.warnings.contains("cannot decode strange"), "{}", image.warnings);
}

#[test]
fn too_many_vgprs_are_an_error_with_the_call_path() {
    let case = Case::new("too-many-vgprs");
    let parts = [
        "kernel large needs 100 VGPRs",
        "allows 64",
        "large -> middle -> greedy",
        "greedy in objects/b.o uses 100",
    ];
    let message = case.attempt("").fails_with(&parts);
    assert!(!message.contains("kernel small") && !case.sandbox.path("out").exists());
    case.attempt("--no-repair").succeeds();
}

#[test]
fn records_are_added_up_over_typed_indirect_calls() {
    let case = Case::new("object-linking-stack");
    let image = case.link("");
    let run = image.kernel("run");
    assert_eq!((run.stack(), run.vgprs(), run.count(".sgpr_count")), ((516, false), (5, 42), 58));
    let (leaf, unrepaired) = (image.contents("leaf_kernel.kd"), case.link("--no-repair"));
    assert_eq!(leaf, unrepaired.contents("leaf_kernel.kd"));
}

#[test]
fn a_partial_link_keeps_the_records() {
    let case = Case::new("object-linking-stack");
    case.sandbox.gpuld("link -r objects/c.o objects/a.o -o first.o").succeeds();
    case.sandbox.gpuld("link -r first.o objects/b.o -o second.o").succeeds();
    let image = Case { objects: "second.o".into(), ..case }.link("");
    assert_eq!((image.kernel("run").stack(), image.kernel("run").vgprs()), ((516, false), (5, 42)));

    let case = Case::new("object-linking-lds");
    case.sandbox.gpuld("link -r objects/a.o objects/b.o -o both.o").succeeds();
    assert_eq!(Case { objects: "both.o".into(), ..case }.link("").kernel("run").lds(), 320);
}

#[test]
fn recursion_and_growing_frames_make_the_stack_dynamic() {
    let image = link("object-linking-unbounded");
    assert!(image.kernel("recursive").stack().1 && image.kernel("growing").stack().1);
    assert_eq!(image.kernel("bounded").stack(), (44, false));
}

#[test]
fn lds_variables_merge_and_do_not_overlap() {
    let image = link("object-linking-lds");
    assert_eq!(["run", "tile_only", "no_lds"].map(|name| image.kernel(name).lds()), [320, 256, 0]);
    assert!(image.words("sum").contains(&256) && image.dynamic_relocations().is_empty());
}

#[test]
fn dynamic_lds_starts_after_the_variables_of_all_its_kernels() {
    let image = link("object-linking-dynamic-lds");
    assert_eq!(
        ["with_left", "with_right", "apart"].map(|name| image.kernel(name).lds()),
        [112, 112, 8]
    );
    assert!(image.words("from_rest").contains(&112));
}

#[test]
fn too_much_lds_is_an_error_with_the_largest_variables() {
    let parts = [
        "kernel run needs 68000 bytes of LDS",
        "run -> lookup",
        "far in objects/b.o takes 36000",
        "near in",
    ];
    Case::new("object-linking-too-much-lds").attempt("").fails_with(&parts);
}

#[test]
fn objects_with_and_without_records_call_each_other() {
    let image = link("object-linking-mixed");
    let new = image.kernel("new_kernel");
    assert_eq!((new.vgprs(), new.stack()), ((11, 90), (8, false)));
    assert_eq!(image.kernel("old_kernel").lds(), 192);
    assert!(image.words("new_function").contains(&64));
}

#[test]
fn the_map_says_what_was_raised_and_by_whom() {
    let case = Case::new("object-linking-stack");
    case.link("-Map=map");
    let map = String::from_utf8(case.sandbox.read("map")).unwrap();
    assert!(map.contains("516, raised from 0, set by middle -> inner"), "{map}");
}

#[test]
fn the_note_lists_only_exported_kernels_and_keeps_its_size() {
    let case = Case::new("hidden-kernel-metadata");
    let image = case.link("");
    assert_eq!(image.kernel_names(), ["wanted"]);
    assert_eq!(image.section(".note").1.len(), case.link("--no-repair").section(".note").1.len());
}

#[test]
fn the_note_has_the_winning_copy_of_a_weak_kernel() {
    let image = link("weak-kernel");
    assert_eq!(image.kernel_names(), ["run"]);
    assert_eq!(image.kernel("run").count(".kernarg_segment_size"), 8);
}

#[test]
fn printf_tables_are_united_unless_their_numbers_clash() {
    let image = link("printf-equal");
    assert_eq!(image.kernel_names(), ["first", "second"]);
    let formats = [r"1:1:4:first %d\n", r"2:1:4:then %d\n"].map(Value::from);
    assert_eq!(image.metadata()["amdhsa.printf"], Value::Array(formats.into()));
    Case::new("printf-two-objects").attempt("").fails_with(&["a.o", "b.o", "number 1"]);
}

#[test]
fn a_wide_got_literal_is_sign_extended() {
    let words = link("gfx1250-got-below-code").words("run");
    assert!(words.windows(2).any(|literal| literal == [0xffff_fbf4, 0xffff_ffff]), "{words:x?}");
}

#[test]
fn a_misaligned_kernel_is_an_error() {
    Case::new("script-misaligned-kernel").attempt("").fails_with(&["first", "0x540", "256"]);
}

#[test]
fn an_image_above_address_zero_gets_a_segment_there() {
    let image = link("script-nonzero-base");
    let segments = image.elf().segments().unwrap();
    assert_eq!(segments.iter().find(|it| it.p_type == elf::PT_LOAD).unwrap().p_vaddr, 0);
    assert!(image.symbol("run.kd").value() >= 0x10000);
}

#[test]
fn script_symbols_are_bound_in_the_image() {
    let image = link("script-symbol-notype");
    let table = image.section(".table").0 as i64;
    let mut slots: Vec<_> =
        image.dynamic_relocations().iter().map(|it| (it.kind, it.addend)).collect();
    slots.sort();
    assert_eq!(slots, [(reloc::RELATIVE64, Some(table)), (reloc::RELATIVE64, Some(table + 12))]);
}

#[test]
fn a_stripped_file_keeps_the_symbols_that_the_loader_reads() {
    let image = link("strip-all");
    assert_eq!(image.contents("run.kd").len(), 64);
    assert!(image.elf().symbols(elf::SHT_SYMTAB).unwrap().iter().all(|it| it.name() != b"answer"));
}

#[test]
fn an_undefined_weak_symbol_is_null() {
    let image = link("weak-undefined");
    assert_eq!((image.section(".got").1, image.dynamic_relocations()), (&[0; 8][..], vec![]));
}
