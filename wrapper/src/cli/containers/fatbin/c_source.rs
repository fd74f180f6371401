//! A fatbin as C source, which nvcc includes in the host's translation unit.
//!
//! nvcc's generated code and its link stub refer to the names in here, and the text is what
//! fatbinary 13 writes: the data, and then the descriptor that is registered with the runtime.

use super::Options;
use std::fmt::Write;
use std::path::Path;
use twox_hash::XxHash3_64;

const WORDS_PER_LINE: usize = 4;

/// With a `side_file`, the source has the assembler read the bytes from there.
pub fn source(fatbin: &[u8], side_file: Option<&Path>, options: &Options) -> String {
    let section = if options.device_c { "__nv_relfatbin" } else { ".nv_fatbin" };
    let suffix = &options.id_suffix;
    let (words, _) = fatbin.as_chunks::<8>();
    let data = if options.no_asm {
        as_array(words, suffix)
    } else {
        as_assembly(words, side_file, section, suffix)
    };
    // With a suffix there is a second fatbin in the translation unit, whose macros differ.
    let forget = if suffix.is_empty() {
        ""
    } else {
        "#undef __CUDAFATBINDATASECTION\n#undef __CUDAFATBINSECTION\n"
    };
    format!(
        "#ifndef __SKIP_INTERNAL_FATBINARY_HEADERS\n\
         #include \"fatbinary_section.h\"\n\
         #endif\n\
         {forget}#define __CUDAFATBINSECTION  \".nvFatBinSegment{suffix}\"\n\
         #define __CUDAFATBINDATASECTION  \"{section}\"\n\
         {data}{}{forget}",
        with_c_linkage(&descriptor(options))
    )
}

/// Compilers take in inline assembly much faster than a long initializer.
fn as_assembly(words: &[[u8; 8]], side_file: Option<&Path>, section: &str, suffix: &str) -> String {
    let mut text = format!(
        "asm(\n\".section {section}, \\\"a\\\"\\n\"\n\".align 8\\n\"\n\"fatbinData{suffix}:\\n\"\n"
    );
    if let Some(path) = side_file {
        // Escapes keep any name whole. The digest is for compiler caches, which see only this text.
        let bytes = path.as_os_str().as_encoded_bytes().iter();
        let name = String::from_iter(bytes.map(|byte| format!("\\\\{byte:03o}")));
        let digest = XxHash3_64::oneshot(words.as_flattened());
        text += &format!("\".incbin \\\"{name}\\\" /* {digest:016x} */\\n\"\n");
    } else {
        for line in words.chunks(WORDS_PER_LINE) {
            text += "\".quad ";
            push_words(&mut text, line, "");
            text += "\\n\"\n";
        }
    }
    let declaration =
        format!("extern const unsigned long long fatbinData{suffix}[{}];\n", words.len());
    text + "\".text\\n\");\n" + &with_c_linkage(&declaration)
}

fn as_array(words: &[[u8; 8]], suffix: &str) -> String {
    let mut text = format!(
        "\nstatic const unsigned long long fatbinData{suffix}[] \
         __attribute__ ((section (__CUDAFATBINDATASECTION)))= {{",
    );
    for line in words.chunks(WORDS_PER_LINE) {
        push_words(&mut text, line, "ull");
        text += if line.len() == WORDS_PER_LINE { ",\n" } else { "" };
    }
    with_c_linkage(&(text + "\n};\n\n")) + "\n"
}

fn push_words(text: &mut String, words: &[[u8; 8]], suffix: &str) {
    for (index, word) in words.iter().enumerate() {
        let comma = if index == 0 { "" } else { "," };
        write!(text, "{comma}{:#018x}{suffix}", u64::from_le_bytes(*word))
            .expect("a string takes any text");
    }
}

/// A relocatable module's descriptor is global, so that the device link's object can name it. That of
/// a link is version 2, which lists the modules' own fatbins.
fn descriptor(options: &Options) -> String {
    let suffix = &options.id_suffix;
    let declaration = if options.device_c {
        "#undef __FATIDNAME_CORE\n\
         #undef __FATIDNAME\n\
         #define __FATIDNAME_CORE(x) __fatbinwrap##x\n\
         #define __FATIDNAME(x) __FATIDNAME_CORE(x)\n\
         extern const __fatBinC_Wrapper_t __FATIDNAME(__NV_MODULE_ID)"
            .into()
    } else {
        format!("static const __fatBinC_Wrapper_t __fatDeviceText{suffix}")
    };
    let (version, modules) =
        if options.link { (2, "(void**)__cudaPrelinkedFatbins") } else { (1, "0") };
    format!(
        "{declaration} __attribute__ ((aligned (8))) __attribute__ ((section (__CUDAFATBINSECTION)))= \n\
         \t{{ 0x466243b1, {version}, fatbinData{suffix}, {modules} }};\n"
    )
}

fn with_c_linkage(code: &str) -> String {
    format!("#ifdef __cplusplus\nextern \"C\" {{\n#endif\n{code}#ifdef __cplusplus\n}}\n#endif\n")
}
