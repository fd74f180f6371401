//! The dynamic symbols, and the tables that depend on their names alone.

use crate::amdgpu::place::bound::{Binding, Bound};
use crate::amdgpu::place::sections::pieces::Table;
use crate::input::extract::GlobalId;
use gpuld_formats::elf::encoder;
use object::elf;
use object::write::elf::GnuHashTable;

#[derive(Default)]
pub struct Dynsym {
    /// In table order, after the null symbol, each with its name's offset.
    pub symbols: Vec<(GlobalId, u32)>,
    pub names: Vec<u8>,
    pub gnu_hash: Vec<u8>,
    pub sysv_hash: Vec<u8>,
}

impl Dynsym {
    pub fn list(image: &Bound) -> Self {
        let mut exported = Self { names: vec![0], ..Self::default() };
        if image.config.is_pic() {
            let hashes = exported.list_symbols(image);
            exported.hash_tables(image, &hashes);
        }
        exported
    }

    /// Returns the symbols' GNU and System V hashes, in table order.
    fn list_symbols(&mut self, image: &Bound) -> Vec<(u32, u32)> {
        let resolution = &image.resolution;
        let is_dynamic = |&id: &GlobalId| {
            let bound = image.globals[id.index()];
            bound.is_present
                && (bound.binding == Binding::Preemptible
                    || image.exports.is_exported(resolution, id))
        };
        let ids: Vec<_> = resolution.global_ids().filter(is_dynamic).collect();
        let hashes = image
            .workers
            .map(&ids, |&id| (elf::gnu_hash(image.name(id)), elf::hash(image.name(id))));
        let mut listed = Vec::with_capacity(ids.len());
        self.names.reserve(ids.iter().map(|&id| image.name(id).len() + 1).sum());
        for (id, hashes) in ids.into_iter().zip(hashes) {
            listed.push(((id, add_name(&mut self.names, image.name(id))), hashes));
        }
        // The GNU table wants the undefined symbols first, and the others grouped by bucket.
        if image.sections.table(Table::GnuHash).is_some() {
            let is_defined = |id| resolution.global(id).is_defined();
            let buckets = gnu_buckets(listed.iter().filter(|((id, _), _)| is_defined(*id)).count());
            listed.sort_by_cached_key(
                |&((id, _), (hash, _))| if is_defined(id) { 1 + hash % buckets } else { 0 },
            );
        }
        let hashes;
        (self.symbols, hashes) = listed.into_iter().unzip();
        hashes
    }

    fn hash_tables(&mut self, image: &Bound, hashes: &[(u32, u32)]) {
        const BLOOM_BITS_PER_SYMBOL: usize = 12;
        const BLOOM_SHIFT: u32 = 26;
        let encoder = encoder(elf::EM_AMDGPU);
        let defined =
            self.symbols.iter().filter(|(id, _)| image.resolution.global(*id).is_defined()).count();
        let undefined = self.symbols.len() - defined;
        let table = GnuHashTable {
            bucket_count: gnu_buckets(defined),
            bloom_count: (defined * BLOOM_BITS_PER_SYMBOL / 64 + 1).next_power_of_two() as u32,
            bloom_shift: BLOOM_SHIFT,
            symbol_base: 1 + undefined as u32,
            symbol_count: defined as u32,
        };
        encoder.gnu_hash_table(&mut self.gnu_hash, &table, |index| {
            hashes[undefined + index as usize].0
        });
        let count = 1 + hashes.len() as u32;
        encoder.hash_table(&mut self.sysv_hash, count, count, |index| {
            Some(hashes[index.checked_sub(1)? as usize].1)
        });
    }
}

fn gnu_buckets(symbols: usize) -> u32 {
    (symbols / 4).max(1) as u32
}

pub fn add_name(names: &mut Vec<u8>, name: &[u8]) -> u32 {
    let offset = names.len() as u32;
    names.extend_from_slice(name);
    names.push(0);
    offset
}
