//! A hash table means one thing, whatever its layout: that each exported symbol can be found.

use super::Subject;
use super::names::Symbols;
use super::tables::words;
use gpuld_formats::elf::{Place, Section, Symbol};
use object::elf;

/// Adds a line for each defined symbol that a look-up would miss.
pub fn add(subject: &mut Subject, section: Section, symbols: Symbols) {
    let table: Vec<_> = words(section.data()).collect();
    let is_sysv = section.kind() == elf::SHT_HASH;
    let buckets = if is_sysv { sysv_buckets(&table) } else { gnu_buckets(&table) };
    let buckets = buckets.unwrap_or_default();
    if let (true, Some(count)) = (is_sysv, table.get(1)) {
        // Readers take the number of dynamic symbols from here.
        subject.summary += &format!(" symbols={count}");
    }
    let globals = symbols.table.iter().filter(|symbol| !symbol.is_local());
    for symbol in globals.filter(|symbol| symbol.place() != Place::Undefined) {
        let wanted = match is_sysv {
            true => table.first().and_then(|&count| elf::hash(symbol.name()).checked_rem(count)),
            false => gnu_bucket_if_admitted(&table, symbol),
        };
        if wanted.is_none() || buckets.get(symbol.index() as usize) != Some(&wanted) {
            subject.add(format!("misses {}", symbols.node(symbol)));
        }
    }
}

/// For each symbol, the bucket whose chain leads to it.
fn sysv_buckets(table: &[u32]) -> Option<Vec<Option<u32>>> {
    let (heads, links) = table.get(2..)?.split_at_checked(table[0] as usize)?;
    Some(follow(heads, links.len(), |symbol| Some(links[symbol] as usize)))
}

fn gnu_buckets(table: &[u32]) -> Option<Vec<Option<u32>>> {
    let Gnu { first, heads, hashes, .. } = Gnu::new(table)?;
    let is_last = |symbol: usize| symbol.checked_sub(first).is_none_or(|at| hashes[at] & 1 == 1);
    Some(follow(heads, first + hashes.len(), |symbol| (!is_last(symbol)).then_some(symbol + 1)))
}

fn follow(
    heads: &[u32],
    symbols: usize,
    next: impl Fn(usize) -> Option<usize>,
) -> Vec<Option<u32>> {
    let mut buckets = vec![None; symbols];
    for (bucket, &head) in (0..).zip(heads) {
        let mut symbol = head as usize;
        while symbol != 0 && buckets.get(symbol) == Some(&None) {
            buckets[symbol] = Some(bucket);
            symbol = next(symbol).unwrap_or(0);
        }
    }
    buckets
}

struct Gnu<'a> {
    /// The index of the first symbol that has a hash.
    first: usize,
    shift: u32,
    filter: &'a [[u32; 2]],
    heads: &'a [u32],
    hashes: &'a [u32],
}

impl<'a> Gnu<'a> {
    /// More unhashed symbols than any file has. It bounds what a damaged table makes us allocate.
    const MAX_FIRST: u32 = 1 << 24;

    fn new(table: &'a [u32]) -> Option<Self> {
        let (&[buckets, first, filter_size, shift], rest) = table.split_first_chunk()?;
        let (filter, rest) = rest.split_at_checked(2 * filter_size as usize)?;
        let (heads, hashes) = rest.split_at_checked(buckets as usize)?;
        let table =
            Self { first: first as usize, shift, filter: filter.as_chunks().0, heads, hashes };
        (first <= Self::MAX_FIRST).then_some(table)
    }
}

/// The bucket that a look-up searches, unless the Bloom filter or the stored hash rejects the name.
fn gnu_bucket_if_admitted(table: &[u32], symbol: Symbol) -> Option<u32> {
    let table = Gnu::new(table)?;
    let hash = elf::gnu_hash(symbol.name());
    let [low, high] = table.filter[(hash as usize / 64).checked_rem(table.filter.len())?];
    let filter = u64::from(high) << 32 | u64::from(low);
    let bits = 1 << (hash % 64) | 1 << (hash.unbounded_shr(table.shift) % 64);
    let stored = table.hashes.get((symbol.index() as usize).checked_sub(table.first)?)?;
    let is_admitted = filter & bits == bits && stored | 1 == hash | 1;
    hash.checked_rem(table.heads.len() as u32).filter(|_| is_admitted)
}
