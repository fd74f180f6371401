//! The options of lld, nvlink and clang-nvlink-wrapper that gpuld does not implement, with the reasons.
//! Under the shims and the overlay, a link that has one is handed over to the real tool.

use crate::flags::args::dashed;
use gpuld_linker::{Code, Diagnostic};

#[rustfmt::skip]
const REFUSED: [(&str, &str); 9] = [
    ("it is for another processor or operating system",
     "android-memtag-heap android-memtag-mode android-memtag-stack be8 branch-to-branch cmse-implib EB execute-only \
      fix-cortex-a53-843419 fix-cortex-a8 in-implib out-implib optimize-bb-jumps pic-veneer relax-gp \
      split-stack-adjust-size use-android-relr-tags xosegment"),
    ("it is about shared libraries or raw binaries, which no GPU runtime loads",
     "auxiliary f filter F format b oformat just-symbols package-metadata"),
    ("gpuld orders sections only by scripts and --symbol-ordering-file",
     "bp-compression-sort bp-compression-sort-startup-functions bp-startup-sort call-graph-ordering-file irpgo-profile \
      print-symbol-order randomize-section-padding shuffle-sections verbose-bp-section-orderer \
      enable-non-contiguous-regions"),
    ("gpuld does not write that table or report; see -Map, --why-extract and gpuld inspect",
     "cref debug-names gdb-index print-archive-stats print-memory-usage trace t warn-backrefs warn-backrefs-exclude \
      warn-common error-handling-script"),
    ("gpuld does not change its inputs or its output in that way",
     "compress-sections fortran-common no-gnu-unique noinhibit-exec remap-inputs remap-inputs-file retain-symbols-file"),
    ("gpuld runs one whole code generation, with the usual passes",
     "fat-lto-objects lto-aa-pipeline lto-newpm-passes lto-basic-block-address-map lto-basic-block-sections \
      lto-cs-profile-file lto-cs-profile-generate lto-known-safe-vtables lto-unique-basic-block-section-names \
      lto-validate-all-vtables-have-type-infos lto-obj-path thinlto-distributor thinlto-distributor-arg \
      thinlto-remote-compiler thinlto-remote-compiler-arg thinlto-remote-compiler-prepend-arg thinlto-single-module \
      thinlto-index-only thinlto-emit-imports-files thinlto-emit-index-files thinlto-object-suffix-replace \
      thinlto-prefix-replace"),
    ("gpuld has no unified function tables, and links no patches for NVIDIA's tools", "uidx-file uidx link-as-tools-patch astoolspatch"),
    ("it ends the link before gpuld's part begins; --save-temps keeps the PTX", "emit-ptx"),
    ("gpuld runs no linker whose command it could show", "dry-run assume-device-object"),
];

/// The error for an option of this name, if it is one of these.
pub fn refusal(name: &str) -> Option<Diagnostic> {
    let (reason, _) =
        REFUSED.iter().find(|(_, names)| names.split(' ').any(|known| known == name))?;
    let error = Diagnostic::error(Code::Unsupported, format!("{} is not supported", dashed(name)));
    Some(error.note(*reason).help("drop the option").unknown())
}
