//! The little of PTX that linking and listing need: its header, kernels, dynamic arrays and sources.
//!
//! PTX is free-form text with the comments of C. It opens with `.version` and `.target`, before which
//! ptxas allows only comments and the line markers of a preprocessor.

use crate::cuda::Arch;
use crate::{Error, Result};
use memchr::{memchr2, memmem};

/// The directives that every PTX text opens with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    /// The version of the instruction set.
    pub version: (u16, u16),
    /// Such as `sm_80`; empty if there is no `.target`.
    pub target: &'a [u8],
}

impl<'a> Header<'a> {
    /// `None` if the text is not PTX.
    pub fn read(text: &'a [u8]) -> Option<Self> {
        let number = |digits| str::from_utf8(digits).ok()?.parse().ok();
        let mut tokens = tokens(text);
        tokens.next().filter(|token| token == b".version")?;
        let version = (number(tokens.next()?)?, number(tokens.next()?.strip_prefix(b".")?)?);
        let mut header = Self { version, target: &[] };
        // The architecture is the first operand of a `.target`, and the last such directive counts.
        while let Some(before @ (b".target" | b",")) = tokens.next() {
            let operand = tokens.next().unwrap_or_default();
            header.target = if before == b".target" { operand } else { header.target };
        }
        Some(header)
    }

    pub fn arch(&self) -> Result<Arch> {
        if self.target.is_empty() {
            return Err(Error::malformed("PTX", "there is no .target directive"));
        }
        String::from_utf8_lossy(self.target).replace("compute_", "sm_").parse()
    }
}

pub fn is_ptx(text: &[u8]) -> bool {
    Header::read(text).is_some()
}

/// The name of each kernel, as often as it is declared or defined.
pub fn kernels(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (mut tokens, mut previous) = (tokens(text), &[][..]);
    std::iter::from_fn(move || {
        tokens.find(|&token| {
            std::mem::replace(&mut previous, token) != b".extern" && token == b".entry"
        })?;
        tokens.next()
    })
}

/// The name and the alignment of each `.extern .shared` array that has no size. The search passes
/// over the code without reading it, so it also finds a declaration in a comment.
pub fn dynamic_shared_arrays(text: &[u8]) -> impl Iterator<Item = (&[u8], u64)> {
    memmem::find_iter(text, b".extern").filter_map(|start| {
        let declaration = Vec::from_iter(tokens(&text[start..]).take(8));
        let [_, b".shared", b".align", align, _, name, b"[", b"]"] = declaration[..] else {
            return None;
        };
        let align: u16 = str::from_utf8(align).ok()?.parse().ok()?;
        align.is_power_of_two().then_some((name, align.into()))
    })
}

/// The path in each `.file` directive. ptxas undoes no escapes in it. As above, comments count too.
pub fn source_files(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    memmem::find_iter(text, b".file").filter_map(|start| {
        let mut tokens = tokens(&text[start..]);
        tokens.next().filter(|token| token == b".file")?;
        tokens.nth(1)?.strip_prefix(b"\"")?.strip_suffix(b"\"")
    })
}

/// Words, which a dot may start but not continue; string literals; and single signs.
fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$%".contains(byte);
    std::iter::from_fn(move || {
        loop {
            let (size, is_token) = match text {
                [] => return None,
                [b'/', b'/', ..] | [b'#', ..] => {
                    (memchr2(b'\n', b'\r', text).unwrap_or(text.len()), false)
                }
                [b'/', b'*', body @ ..] => {
                    (memmem::find(body, b"*/").map_or(text.len(), |end| end + 4), false)
                }
                [b'"', ..] => (string_size(text), true),
                [first, rest @ ..] if *first == b'.' || is_in_word(first) => {
                    (1 + rest.iter().take_while(|byte| is_in_word(byte)).count(), true)
                }
                [first, ..] => (1, !first.is_ascii_whitespace()),
            };
            let token = text.split_off(..size).filter(|_| is_token);
            if token.is_some() {
                return token;
            }
        }
    })
}

/// The size of the string literal at the start of `text`, with its quotes.
pub(crate) fn string_size(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.get(at) {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == b'"' {
            break;
        }
    }
    at.min(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_header_that_ptxas_takes() {
        for text in [
            ".version 8.0\r\n.target sm_80\r\n",
            ".version 8.0.target sm_80.address_size 64",
            "/* .target sm_75 */\n// .version 7.0\n.version 8.0\n.target sm_80// debug\n",
            "# 1 \"a.ptx\"\n.version 8.0\n#line 3\n.target sm_80, texmode_independent\0",
            ".version 8.0\n.target sm_75\n.target compute_80\n",
        ] {
            let header = Header::read(text.as_bytes()).expect(text);
            assert_eq!((header.version, header.arch()), ((8, 0), "sm_80".parse()), "{text}");
        }
        for text in ["", "/* .version 8.0", ".version = 8;", "SECTIONS { .version 8.0 }"] {
            assert!(!is_ptx(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn finds_dynamic_arrays_and_no_other_shared_variables() {
        let text =
            b".extern .shared .align 64 .b8 pool[];\n.extern .shared .align 8 .b8 sized[4];\n\
            .extern .func f();.extern\t.shared .align 4 .f32 _Z1a [ ];";
        assert_eq!(Vec::from_iter(dynamic_shared_arrays(text)), [(&b"pool"[..], 64), (b"_Z1a", 4)]);
    }

    #[test]
    fn finds_kernels_outside_comments_and_strings() {
        let text = b".visible.entry a(){} /* .entry b */ .file 1 \".entry c\" .extern .entry d; .entry\n$e ()";
        assert_eq!(Vec::from_iter(kernels(text)), [&b"a"[..], b"$e"]);
    }
}
