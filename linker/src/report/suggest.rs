//! What the user may have meant by an undefined symbol.
//!
//! The names of C++ templates have a thousand bytes and differ in a few. So a comparison takes one
//! pass over two names, and no name is demangled twice.

use crate::input::extract::GlobalId;
use crate::input::object::FileId;
use crate::resolve::Resolution;
use gpuld_formats::elf::Symbol;
use gpuld_formats::names::demangle;
use memchr::memmem::Finder;
use object::elf;

pub struct Suggester<'r, 'a> {
    resolution: &'r Resolution<'a>,
    demangled: foldhash::HashMap<GlobalId, String>,
}

impl<'r, 'a> Suggester<'r, 'a> {
    pub fn new(resolution: &'r Resolution<'a>) -> Self {
        Self { resolution, demangled: Default::default() }
    }

    pub fn likely_cause(&mut self, wanted: &[u8]) -> Option<String> {
        let resolution = self.resolution;
        if let Some((name, file)) = self.near_definition(wanted) {
            let (readable, file) = (demangle(name), &resolution.object(file).file);
            let is_one_mangled = wanted.starts_with(b"_Z") != name.starts_with(b"_Z");
            let hint = if is_one_mangled { " One side lacks extern \"C\"." } else { "" };
            return Some(format!("did you mean {readable}, defined in {file}?{hint}"));
        }
        let is_static = |symbol: Symbol| {
            symbol.is_local() && symbol.kind() != elf::STT_FILE && symbol.is_named(wanted)
        };
        let holder =
            resolution.objects.iter().find(|object| object.symbols.iter().any(is_static))?;
        Some(format!("{} defines it, but as a local symbol", holder.file))
    }

    fn near_definition(&mut self, wanted: &[u8]) -> Option<(&'a [u8], FileId)> {
        let resolution = self.resolution;
        let readable = demangle(wanted);
        let stem = readable.split('(').next().unwrap_or_default();
        let last_word = Finder::new(stem.rsplit([':', ' ']).next().unwrap_or_default());
        resolution.global_ids().find_map(|id| {
            let (global, name) = (resolution.global(id), resolution.name(id));
            let file = global.symbol.filter(|_| global.is_defined())?.file;
            let is_typo = name.eq_ignore_ascii_case(wanted) || is_one_edit_apart(name, wanted);
            // Another signature, a missing `extern "C"`, or a typo that changed a mangled length.
            let mut is_overload = || {
                let worth_demangling = last_word.find(name).is_some()
                    || (name.starts_with(b"_Z") && name.len().abs_diff(wanted.len()) == 1);
                worth_demangling && {
                    let other = self.demangled.entry(id).or_insert_with(|| demangle(name));
                    other
                        .strip_prefix(stem)
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
                        || is_one_edit_apart(other.as_bytes(), readable.as_bytes())
                }
            };
            (is_typo || is_overload()).then_some((name, file))
        })
    }
}

/// Whether one byte was added, dropped, changed, or swapped with its neighbour.
fn is_one_edit_apart(a: &[u8], b: &[u8]) -> bool {
    if a.len().abs_diff(b.len()) > 1 {
        return false;
    }
    // Whole blocks compare many times faster than single bytes.
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    let mut same = 32 * blocks.take_while(|(a, b)| a == b).count();
    same += a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count();
    match (&a[same..], &b[same..]) {
        ([a0, a1, a @ ..], [b0, b1, b @ ..]) if (a0, a1) == (b1, b0) && a == b => true,
        ([_, a @ ..], [_, b @ ..]) if a == b => true,
        ([_, shortened @ ..], other) | (other, [_, shortened @ ..]) if shortened == other => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_edit_is_a_distance_of_one() {
        let word = |number: u32| "x".repeat(30) + &format!("{number:b}")[1..];
        let words = Vec::from_iter((1..32).map(word));
        for (a, b) in words.iter().flat_map(|a| words.iter().map(move |b| (a, b))) {
            let is_near = super::is_one_edit_apart(a.as_bytes(), b.as_bytes());
            assert_eq!(is_near, strsim::osa_distance(a, b) == 1, "{a} {b}");
        }
    }
}
