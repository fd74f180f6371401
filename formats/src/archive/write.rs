//! Writes GNU archives with a symbol index, and with no dates or owners.

use crate::bitcode::Bitcode;
use crate::elf::{Elf, Place};
use crate::{Error, FileKind, Parts, Result};
use object::archive::MAGIC;

const HEADER_SIZE: u64 = 60;
/// The longest name that fits in a header, with the `/` that ends it.
const MAX_SHORT_NAME: usize = 15;
/// A header has ten digits for the size.
const MAX_MEMBER_SIZE: u64 = 9_999_999_999;

/// Lays out an archive of names and contents. Each name is made a plain file name, so that no tool
/// extracts it to another folder.
pub fn write<'a>(members: Vec<(Vec<u8>, Parts<'a>)>) -> Result<Parts<'a>> {
    let mut long_names = Vec::new();
    let mut symbols = Index::default();
    let mut body = Parts::default();
    for (mut name, contents) in members {
        name.iter_mut()
            .filter(|byte| matches!(byte, b'/' | b'\\' | ..b' '))
            .for_each(|byte| *byte = b'_');
        name.push(b'/');
        if name.len() > MAX_SHORT_NAME + 1 {
            let reference = format!("/{}", long_names.len()).into_bytes();
            long_names.extend(std::mem::replace(&mut name, reference).into_iter().chain([b'\n']));
        }
        let contents = contents.join();
        symbols.add(&contents, body.size());
        body.append(member(&name, ["0", "0", "0", "644"], contents.into())?);
    }

    let mut tail = Parts::default();
    if !long_names.is_empty() {
        long_names.resize(long_names.len().next_multiple_of(2), b'\n');
        tail = member(b"//", [""; 4], long_names.into())?;
    }
    let names_size = tail.size();
    tail.append(body);
    let mut archive = Parts::from(&MAGIC[..]);
    if symbols.has_object {
        archive.append(symbols.write(names_size, tail.size())?);
    }
    archive.append(tail);
    Ok(archive)
}

fn member<'a>(name: &[u8], fields: [&str; 4], contents: Parts<'a>) -> Result<Parts<'a>> {
    let ([date, user, group, mode], size) = (fields, contents.size());
    if size > MAX_MEMBER_SIZE {
        return Err(Error::TooLarge { what: "an archive member", size, limit: MAX_MEMBER_SIZE });
    }
    let mut header = name.to_vec();
    header.resize(MAX_SHORT_NAME + 1, b' ');
    header.extend(format!("{date:12}{user:6}{group:6}{mode:8}{size:<10}`\n").bytes());
    let mut parts = Parts::from(header);
    parts.append(contents);
    parts.push(&b"\n"[..size as usize % 2]);
    Ok(parts)
}

#[derive(Default)]
struct Index {
    has_object: bool,
    /// For each symbol, the offset of its member from the first member.
    offsets: Vec<u64>,
    names: Vec<u8>,
}

impl Index {
    /// Members are the user's images and need not be objects. One that is not has no symbols.
    fn add(&mut self, member: &[u8], offset: u64) {
        let Ok(names) = definitions(member) else { return };
        self.has_object = true;
        for name in names {
            self.offsets.push(offset);
            self.names.extend(name.iter().chain(&[0]));
        }
    }

    /// `gap` is what lies between the index and the first member, and `rest` all that follows the index.
    fn write(mut self, gap: u64, rest: u64) -> Result<Parts<'static>> {
        self.names.resize(self.names.len().next_multiple_of(2), 0);
        let count = self.offsets.len() as u64;
        let end = |width: u64| {
            MAGIC.len() as u64 + HEADER_SIZE + (count + 1) * width + self.names.len() as u64
        };
        let (name, width) =
            if end(4) + rest <= u32::MAX.into() { ("/", 4) } else { ("/SYM64/", 8) };
        let offsets = self.offsets.iter().map(|offset| end(width) + gap + offset);
        let big_endian = |number: u64| number.to_be_bytes().into_iter().skip(8 - width as usize);
        let mut table: Vec<u8> = [count].into_iter().chain(offsets).flat_map(big_endian).collect();
        table.extend(&self.names);
        member(name.as_bytes(), ["0"; 4], table.into())
    }
}

fn definitions(object: &[u8]) -> Result<Vec<&[u8]>> {
    if FileKind::of(object) == FileKind::Bitcode {
        let symbols = Bitcode::parse(object)?.symbols.into_iter();
        let defined = symbols.filter(|symbol| symbol.is_defined());
        return Ok(defined.map(|symbol| symbol.name).collect());
    }
    let symbols = Elf::parse(object)?.symbols(object::elf::SHT_SYMTAB)?.iter();
    let defined = symbols.filter(|symbol| !symbol.is_local() && symbol.place() != Place::Undefined);
    Ok(defined.map(|symbol| symbol.name()).collect())
}
