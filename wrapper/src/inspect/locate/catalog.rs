//! Which of a file's images can answer a question, so that a question costs no more in a library
//! with thousands of them, and only the ones that answer stay expanded.

use super::symbolizer::Symbolizer;
use crate::inspect::images::{self, Image};
use crate::inspect::kernels::is_linked;
use foldhash::HashMap;
use gpuld_linker::Result;
use gpuld_linker::base::workers::Workers;
use std::cmp::Reverse;
use twox_hash::XxHash3_64;

/// An image of machine code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Its place in the list that the catalog was made from.
    pub position: usize,
    pub is_linked: bool,
}

#[derive(Default)]
pub struct Catalog {
    /// By the hash of a name. A lone image is asked every name, and has no such index.
    by_name: Option<HashMap<u64, Vec<Entry>>>,
    /// With the end of its addresses, the highest first.
    by_end: Vec<(u64, Entry)>,
    pub has_addresses: bool,
}

impl Catalog {
    pub fn of(images: &[Image], workers: &Workers) -> Result<Self> {
        let (positions, code): (Vec<_>, Vec<_>) =
            images.iter().enumerate().filter(|(_, image)| image.format.is_elf()).unzip();
        let has_several = code.len() > 1;
        let outlines = images::map(code, workers, |image, bytes| {
            let file = Symbolizer::new(bytes).map_err(|error| image.blame(error))?;
            let names = has_several.then(|| file.names().map(|(name, _)| hash(&name)));
            let names = Vec::from_iter(names.into_iter().flatten());
            Ok((is_linked(&file.file), file.has_addresses(), file.end_of_addresses(), names))
        })?;
        let (mut catalog, mut by_name) = (Self::default(), HashMap::<_, Vec<_>>::default());
        for (position, (is_linked, has_addresses, end, names)) in
            positions.into_iter().zip(outlines)
        {
            let entry = Entry { position, is_linked };
            catalog.has_addresses |= has_addresses;
            catalog.by_end.push((end, entry));
            for name in names {
                let entries = by_name.entry(name).or_default();
                entries.extend((entries.last() != Some(&entry)).then_some(entry));
            }
        }
        catalog.by_end.sort_by_key(|&(end, _)| Reverse(end));
        Ok(Self { by_name: has_several.then_some(by_name), ..catalog })
    }

    /// All the images that have a symbol or a section of this name, and perhaps others.
    pub fn named(&self, name: &str) -> Vec<Entry> {
        match &self.by_name {
            Some(by_name) => by_name.get(&hash(name)).cloned().unwrap_or_default(),
            None => self.by_end.iter().map(|&(_, entry)| entry).collect(),
        }
    }

    /// All the images that have this address, and perhaps others.
    pub fn at_address(&self, address: u64) -> Vec<Entry> {
        self.by_end.iter().take_while(|&&(end, _)| address < end).map(|&(_, entry)| entry).collect()
    }
}

fn hash(name: &str) -> u64 {
    XxHash3_64::oneshot(name.as_bytes())
}
