//! The metadata note: a MessagePack map that tells the runtime about each kernel.
//!
//! [`tree`] reads all of it, for display. [`Metadata`] is for linking: it borrows each kernel's
//! entry as bytes, so that order and unknown keys survive and nothing is decoded twice.

mod arguments;
mod cursor;
mod kernel;

pub use arguments::Argument;
pub use kernel::{Field, Kernel};
pub use rmpv::Value;

use crate::elf::Note;
use crate::{Error, Result};
use cursor::Cursor;
use rmp::encode::{self, ByteBuf};

pub const NOTE_OWNER: &[u8] = b"AMDGPU";
pub const NOTE_KIND: u32 = 32;

pub const KERNELS: &str = "amdhsa.kernels";
pub const PRINTF: &str = "amdhsa.printf";
pub const TARGET: &str = "amdhsa.target";
pub const VERSION: &str = "amdhsa.version";

const WHAT: &str = "metadata note";
/// Real notes nest five deep; the limit keeps a damaged one from exhausting the stack.
const MAX_DEPTH: usize = 64;

pub fn is_metadata(note: &Note) -> bool {
    note.owner == NOTE_OWNER && note.kind == NOTE_KIND
}

/// The whole of a note's description. Padding after the map is ignored.
pub fn tree(description: &[u8]) -> Result<Value> {
    // Skipping first proves that every stated length is really there, before any is allocated.
    let mut bytes = Cursor::new(description).skip()?;
    // The crate counts two for each array or map, and up to three for what is innermost.
    let tree = rmpv::decode::read_value_with_max_depth(&mut bytes, 2 * MAX_DEPTH + 3)
        .map_err(|error| Error::malformed(WHAT, error))?;
    if depth(&tree) > MAX_DEPTH {
        return Err(Error::malformed(WHAT, rmpv::decode::Error::DepthLimitExceeded));
    }
    Ok(tree)
}

/// How many arrays and maps lie inside each other.
fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Map(pairs) => pairs.iter().map(|(key, value)| depth(key).max(depth(value))).max(),
        _ => return 0,
    };
    1 + inner.unwrap_or(0)
}

#[derive(Debug, Clone, Default)]
pub struct Metadata<'a> {
    /// `None` where the key is absent, as in PAL's notes.
    pub kernels: Option<Vec<Kernel<'a>>>,
    /// OpenCL's format strings, each as `number:argument count:sizes:text`.
    pub printf: Vec<&'a [u8]>,
    /// Such as `amdgcn-amd-amdhsa--gfx90a:xnack+`.
    pub target: Option<&'a [u8]>,
    /// The remaining keys in their order, each with its value still encoded.
    pub others: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Metadata<'a> {
    /// Reads a note's description. Padding after the map is ignored.
    pub fn parse(description: &'a [u8]) -> Result<Self> {
        let mut metadata = Self::default();
        let cursor = &mut Cursor::new(description);
        for _ in 0..cursor.map("the note")? {
            let key = cursor.string("a key")?;
            if key == KERNELS.as_bytes() {
                let kernels = (0..cursor.array(KERNELS)?).map(|_| Kernel::parse(cursor));
                metadata.kernels = Some(kernels.collect::<Result<_>>()?);
            } else if key == PRINTF.as_bytes() {
                let formats = (0..cursor.array(PRINTF)?).map(|_| cursor.string("a printf format"));
                metadata.printf = formats.collect::<Result<_>>()?;
            } else if key == TARGET.as_bytes() {
                metadata.target = Some(cursor.string(TARGET)?);
            } else {
                metadata.others.push((key, cursor.skip()?));
            }
        }
        Ok(metadata)
    }

    /// A whole note with room for `count` entries of `entries_size` bytes in all, in the place of
    /// `kernels`. They are most of a large note, and are best written straight into the output. The
    /// description is padded with zeros until the note is at least `size` long.
    pub fn frame(&self, count: usize, entries_size: usize, size: usize) -> Frame {
        let mut head = Vec::new();
        Note { owner: NOTE_OWNER, kind: NOTE_KIND, description: &[] }.write(&mut head);
        let start = head.len();
        let (mut head, mut tail) = (ByteBuf::from_vec(head), ByteBuf::new());
        // The known keys come first, in the compilers' order.
        let optional = usize::from(!self.printf.is_empty()) + usize::from(self.target.is_some());
        let keys = 1 + optional + self.others.len();
        let Ok(_) = encode::write_map_len(&mut head, keys as u32);
        write_array_head(KERNELS, count, &mut head);
        if !self.printf.is_empty() {
            write_array_head(PRINTF, self.printf.len(), &mut tail);
            self.printf.iter().for_each(|format| write_string(format, &mut tail));
        }
        if let Some(target) = self.target {
            write_string(TARGET.as_bytes(), &mut tail);
            write_string(target, &mut tail);
        }
        for (key, value) in &self.others {
            write_string(key, &mut tail);
            tail.as_mut_vec().extend_from_slice(value);
        }
        let (mut head, tail) = (head.into_vec(), tail.into_vec());
        // Padding that only aligns the next note is no part of the description.
        let end = head.len() + entries_size + tail.len();
        let end = if size > end.next_multiple_of(4) { size } else { end };
        head[4..8].copy_from_slice(&((end - start) as u32).to_le_bytes());
        Frame { head, tail, size: end.next_multiple_of(4) }
    }
}

/// A note of `size` bytes is `head`, the kernels' entries, `tail` and zeros.
pub struct Frame {
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    pub size: usize,
}

fn write_array_head(key: &str, count: usize, out: &mut ByteBuf) {
    write_string(key.as_bytes(), out);
    let Ok(_) = encode::write_array_len(out, count as u32);
}

fn write_string(text: &[u8], out: &mut ByteBuf) {
    let Ok(_) = encode::write_str_len(out, text.len() as u32);
    out.as_mut_vec().extend_from_slice(text);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(vgprs: u32, extra: &[(Value, Value)]) -> Vec<u8> {
        let mut kernel = vec![
            (".args".into(), Value::Array(vec![Value::F64(1.5), Value::Binary(vec![7; 300])])),
            (".vgpr_count".into(), vgprs.into()),
            (".symbol".into(), "k.kd".into()),
        ];
        kernel.extend_from_slice(extra);
        let note = Value::Map(vec![
            (KERNELS.into(), Value::Array(vec![Value::Map(kernel)])),
            (PRINTF.into(), Value::Array(vec!["1:0:hello".into()])),
            ("vendor.future".into(), Value::Ext(3, vec![1, 2, 3])),
        ]);
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &note).unwrap();
        bytes
    }

    fn written(metadata: &Metadata) -> Vec<u8> {
        const NOTE_HEADER: usize = 20;
        let mut entries = Vec::new();
        for kernel in metadata.kernels.iter().flatten() {
            kernel.write(|part| entries.extend_from_slice(part));
        }
        let frame = metadata.frame(1, entries.len(), 0);
        [&frame.head[NOTE_HEADER..], &entries, &frame.tail].concat()
    }

    #[test]
    fn patching_changes_only_the_fields_that_were_set() {
        let before = note(32, &[]);
        let mut metadata = Metadata::parse(&before).unwrap();
        assert_eq!(written(&metadata), before);
        let kernel = &mut metadata.kernels.as_mut().unwrap()[0];
        assert_eq!((kernel.symbol, kernel.get(Field::Vgprs)), (&b"k.kd"[..], Some(32)));
        kernel.raise(Field::Vgprs, 300);
        kernel.raise(Field::Agprs, 0);
        kernel.set(Field::DynamicStack, 1);
        assert_eq!(written(&metadata), note(300, &[(".uses_dynamic_stack".into(), true.into())]));
    }

    #[test]
    fn arguments_can_be_added_and_dropped_anywhere() {
        let item = |offset: u32| {
            let fields =
                [(".offset", offset.into()), (".size", 8.into()), (".value_kind", "kind".into())];
            Value::Map(fields.map(|(key, value): (_, Value)| (key.into(), value)).into())
        };
        let entry = |offsets: &[u32]| {
            let items = Value::Array(offsets.iter().copied().map(item).collect());
            let kernel =
                Value::Map(vec![(".args".into(), items), (".symbol".into(), "k.kd".into())]);
            let mut bytes = Vec::new();
            let note = Value::Map(vec![(KERNELS.into(), Value::Array(vec![kernel]))]);
            rmpv::encode::write_value(&mut bytes, &note).unwrap();
            bytes
        };
        let before = entry(&[1, 2, 4]);
        for set in 0..64 {
            let offsets = Vec::from_iter((0..6).filter(|offset| set >> offset & 1 == 1));
            let mut metadata = Metadata::parse(&before).unwrap();
            let kernel = &mut metadata.kernels.as_mut().unwrap()[0];
            let arguments = Vec::from_iter(offsets.iter().map(|&offset| {
                let old = kernel.arguments().flatten().find(|old| old.offset == offset);
                old.unwrap_or(Argument::hidden("kind", offset, 8))
            }));
            kernel.set_arguments(&arguments);
            assert_eq!(written(&metadata), entry(&offsets));
        }
    }

    #[test]
    fn every_truncation_is_an_error() {
        let bytes = note(32, &[]);
        assert_eq!(tree(&bytes).unwrap()[KERNELS][0][".vgpr_count"], 32.into());
        for end in 0..bytes.len() {
            assert!(Metadata::parse(&bytes[..end]).is_err() && tree(&bytes[..end]).is_err());
        }
    }

    #[test]
    fn deep_nesting_is_an_error() {
        assert!(tree(&[vec![0x91; 100_000], vec![0]].concat()).is_err());
    }
}
