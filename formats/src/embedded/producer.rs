//! Which toolkit made a file, for messages about what we do not know in it.

use super::{Node, Part};
use crate::bitcode::Bitcode;
use crate::cuda::note;
use crate::elf::Elf;

/// Such as `CUDA 13.5` or `clang version 22.1.8`. `bytes` is a host object or a container.
pub fn producer(bytes: &[u8]) -> Option<String> {
    let of_image = |image: &[u8]| {
        if let Ok(bitcode) = Bitcode::parse(image) {
            return Some(format!("LLVM {}", bitcode.producer));
        }
        let file = Elf::parse(image).ok()?;
        let comments = file.section_by_name(b".comment").map(|section| section.data());
        let comments = String::from_utf8_lossy(comments.unwrap_or_default()).into_owned();
        let clang = comments.split('\0').find(|comment| comment.contains("clang"));
        let cuda = (file.header().e_machine == object::elf::EM_CUDA).then(|| note::toolkit(&file));
        cuda.flatten().map(|toolkit| format!("CUDA {toolkit}")).or(clang.map(str::to_owned))
    };
    let of_entry = |node: Node| match node.part {
        Part::FatbinEntry(entry) => of_image(&entry.contents().ok()?),
        _ => of_image(node.bytes),
    };
    // What has to be decoded is passed over.
    let entries = || Node::file(bytes).entries(&|_| true, &|_| &[]).ok();
    let name = of_image(bytes).or_else(|| entries()?.into_iter().find_map(of_entry))?;
    Some(name.replace(char::is_control, " "))
}
