//! Symbol names as people read them.

use std::fmt;

/// A mangled name refers back to its own parts, so each few bytes of it can double the text.
const MAX_DEMANGLED_SIZE: usize = 1 << 20;

/// The demangler follows chains of such references by recursion, which only the name's length bounds.
const MAX_MANGLED_SIZE: usize = 64 << 10;

/// The demangled form of a C++ or Rust name; any other name, or one too long to read, as it is.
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
        && stem.len() <= MAX_MANGLED_SIZE
        && let Ok(symbol) = cpp_demangle::Symbol::new(stem)
        && let mut readable = Bounded::default()
        && symbol.structured_demangle(&mut readable, &Default::default()).is_ok()
    {
        return readable.0 + suffix;
    }
    text.to_owned()
}

#[derive(Default)]
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > MAX_DEMANGLED_SIZE { Err(fmt::Error) } else { Ok(()) }
    }
}

/// Of `$KERNEL$NAME`, a kernel's own copy of a function, or of `__nv_static_LENGTH_MODULE_NAME`.
fn without_prefix(name: &str) -> Option<&str> {
    if let Some(rest) = name.strip_prefix('$') {
        // Strings are numbered, as in `$str$1`.
        return Some(rest.split_once('$')?.1).filter(|name| name.parse::<u64>().is_err());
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
        assert_eq!(demangle(b"$str$1"), "$str$1");
        assert_eq!(demangle(b"__nv_static_99_f"), "__nv_static_99_f");
    }

    #[test]
    fn leaves_a_name_that_would_not_fit_in_memory() {
        // Each parameter is a `p` of twice the one before.
        let name = |count| {
            let numbers = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().take(count);
            numbers.fold("_Z1f1pIiiE".to_owned(), |name, it| format!("{name}S_IS{it}_S{it}_E"))
        };
        assert_eq!(demangle(name(1).as_bytes()), "f(p<int, int>, p<p<int, int>, p<int, int> >)");
        assert_eq!(demangle(name(36).as_bytes()), name(36));
    }

    #[test]
    fn demangles_only_mangled_names() {
        assert_eq!(demangle(b"_Z3addii"), "add(int, int)");
        assert_eq!(demangle(b"_Z3runPi.kd"), "run(int*).kd");
        assert_eq!(demangle(b"_ZN4core3ptr4read17h0123456789abcdefE"), "core::ptr::read");
        assert_eq!(demangle(b"i"), "i");
    }
}
