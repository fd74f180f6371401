//! Symbol names as people read them.

/// The demangled form of a C++ or Rust name; any other name as it is.
///
/// A kernel descriptor's `.kd` suffix is kept after the demangled part. What NVIDIA's compilers put
/// in front to make a name unique is dropped.
pub fn demangle(name: &[u8]) -> String {
    let text = String::from_utf8_lossy(name);
    let text = without_prefix(&text).unwrap_or(&text);
    let (stem, suffix) = text.strip_suffix(".kd").map_or((text, ""), |stem| (stem, ".kd"));
    // Old Rust names are valid C++ names too, and are told apart by their trailing hash.
    let is_rust = stem.starts_with("_R") || (stem.starts_with("_ZN") && stem.contains("17h"));
    if is_rust && let Ok(readable) = rustc_demangle::try_demangle(stem) {
        return format!("{readable:#}{suffix}");
    }
    if stem.starts_with("_Z")
        && let Ok(symbol) = cpp_demangle::Symbol::new(stem)
        && let Ok(readable) = symbol.demangle()
    {
        return readable + suffix;
    }
    text.to_owned()
}

/// Of `$KERNEL$NAME`, a kernel's own copy of a function, or of `__nv_static_LENGTH_MODULE_NAME`.
fn without_prefix(name: &str) -> Option<&str> {
    if let Some(rest) = name.strip_prefix('$') {
        return Some(rest.split_once('$')?.1);
    }
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn drops_the_prefixes_of_nvcc() {
        assert_eq!(demangle(b"$_Z1kPi$_Z1fi"), "f(int)");
        assert_eq!(demangle(b"__nv_static_5__a_cu__Z1fi"), "f(int)");
        assert_eq!(demangle(b"__nv_static_99_f"), "__nv_static_99_f");
    }

    #[test]
    fn demangles_only_mangled_names() {
        assert_eq!(demangle(b"_Z3addii"), "add(int, int)");
        assert_eq!(demangle(b"_Z3runPi.kd"), "run(int*).kd");
        assert_eq!(demangle(b"_ZN4core3ptr4read17h0123456789abcdefE"), "core::ptr::read");
        assert_eq!(demangle(b"i"), "i");
    }
}
