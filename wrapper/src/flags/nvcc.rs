//! The options of nvcc that are no business of a device link, so that a build can keep its line.
//!
//! Names are given without dashes, the long spelling before the short one.

use super::args::dashed;
use gpuld_linker::{Code, Diagnostic, Result};
use std::ffi::OsString;

/// For compiling, for the host's tools or for nvcc's own messages. `nvcc -dlink` does nothing with them
/// that shows in the device code.
const IDLE_FLAGS: &str = "device-link dlink shared m64 debug g profile pg generate-line-info lineinfo \
    enable-tile tile-only simt-only generate-dependencies-with-compile MD \
    generate-nonsystem-dependencies-with-compile MMD generate-dependency-targets MP objdir-as-tempdir objtemp \
    allow-unsupported-compiler use-local-env force-cl-env-setup gen-opt-lto no-exceptions noeh \
    no-host-device-initializer-list nohdinitlist no-host-device-move-forward nohdmoveforward \
    expt-relaxed-constexpr extended-lambda expt-extended-lambda dont-use-profile noprof verbose v verbose2 v2 \
    no-align-double use_fast_math extra-device-vectorization prune keep-device-functions source-in-ptx \
    src-in-ptx restrict Wreorder Wdefault-stream-launch Wmissing-launch-bounds Wext-lambda-captures-this \
    Wno-deprecated-declarations Wno-deprecated-gpu-targets Wconversion extensible-whole-program ewp \
    display-error-number err-no no-display-error-number no-err-no jobserver skip-ptx-semantics-check utf-8 \
    safety-compatibility safety-compat";

/// The same, with a value.
const IDLE_WITH_VALUE: &str = "relocatable-device-code rdc optimize O define-macro D undefine-macro U \
    include-path I system-include isystem pre-include include machine m threads t compiler-bindir ccbin \
    archiver-binary arbin cudart libdevice-directory ldir target-directory target-dir compiler-options Xcompiler \
    linker-options Xlinker archive-options Xarchive nvprune-options Xnvprune tileiras-options Xtileiras \
    cudafe-options Xcudafe cicc-options Xcicc tile-preview dependency-output MF dependency-target-name MT \
    optimization-info opt-info dopt ftemplate-backtrace-limit ftemplate-depth x std stdlib apply-controls \
    static-global-template-stub device-entity-has-hidden-visibility fmax-errors fdevice-time-trace \
    fdevice-time-trace-granularity time run-args input-drive-prefix idp dependency-drive-prefix ddp drive-prefix \
    dp entries e ftz prec-div prec-sqrt fmad default-stream qpp-config diag-error diag-suppress diag-warn \
    brief-diagnostics brief-diag jump-table-density jtd device-stack-protector frandom-seed fdevice-sanitize";

/// These ask for another step than the device link, or for a kind of result that only nvcc makes.
const REFUSED: &str = "cuda ptx optix-ir ltoir tilebc tilecubin tilefatbin preprocess E generate-dependencies M \
    generate-nonsystem-dependencies MM compile c device-c dc device-w dw link lib run fdevice-syntax-only \
    clean-targets clean compile-as-tools-patch astoolspatch list-gpu-code code-ls \
    list-gpu-arch arch-ls host-linker-script hls augment-host-linker-script aug-hls relocatable-link r \
    host-relocatable-link relocatable-ptx reloc-ptx";

/// With one of these, an unknown option is for the host compiler, which has no part in our device link.
const FORWARDING: &str =
    "forward-unknown-to-host-compiler forward-unknown-to-host-linker forward-unknown-opts";

/// Leaves only the words that `dlink` acts on. `own_option` knows their names, and tells whether each
/// takes a value.
pub fn own_words(
    words: Vec<OsString>,
    own_option: impl Fn(&[u8]) -> Option<bool>,
) -> Result<Vec<OsString>> {
    let (mut own, mut unknown, mut forwards) = (Vec::new(), None, false);
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let spelling = text.trim_start_matches('-');
        let name = spelling.split('=').next().unwrap_or_default();
        let is_in = |list: &str| list.split(' ').any(|known| known == name);
        let is_joined_to = |letters: &str| {
            !text.starts_with("--") && spelling.starts_with(|first| letters.contains(first))
        };
        let mut value =
            |takes_value: bool| (takes_value && name == spelling).then(|| words.next()).flatten();
        match own_option(name.as_bytes()) {
            _ if text == "--" => own.extend([word].into_iter().chain(words.by_ref())),
            _ if text == spelling => own.push(word),
            Some(takes_value) => own.extend([word].into_iter().chain(value(takes_value))),
            None if is_in(FORWARDING) => forwards = true,
            None if is_in(IDLE_FLAGS) || is_in(IDLE_WITH_VALUE) => {
                _ = value(is_in(IDLE_WITH_VALUE))
            }
            None if is_in(REFUSED) => {
                let error = Diagnostic::error(
                    Code::Unsupported,
                    format!("{} is not supported by dlink", dashed(name)),
                );
                return Err(error
                    .help("run the nvcc that gpuld shims --cuda-overlay makes")
                    .into());
            }
            None if is_joined_to("LlTo") => own.push(word),
            None if is_joined_to("ODUI")
                || is_joined_to("mt") && spelling[1..].parse::<u32>().is_ok() => {}
            None => unknown = unknown.or(Some(text)),
        }
    }
    let Some(option) = unknown.filter(|_| !forwards) else { return Ok(own) };
    let error = Diagnostic::error(Code::Usage, format!("unknown option '{option}'"));
    Err(error.help("--help lists the options; -Xcompiler takes the host compiler's").into())
}
