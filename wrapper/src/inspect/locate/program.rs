//! Questions about one file, which may hold host code, device images or both.

use super::answer::{Answer, ImageName};
use super::catalog::{Catalog, Entry};
use super::query::Query;
use super::ranges::Ranges;
use super::symbolizer::{Spot, Symbolizer};
use crate::flags::view::{Base, Choice};
use crate::inspect::images::{self, File, Format, Image, Reader};
use foldhash::HashSet;
use gpuld_formats::FileKind;
use gpuld_linker::{Code, Diagnostic, Result};
use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;

pub struct Program<'a> {
    path: &'a Path,
    reader: &'a Reader<'a>,
    /// `None` for a bare image or a container, and once the user has chosen among the images.
    pub(super) host: Option<Symbolizer<'a>>,
    pub(super) images: Vec<Image<'a>>,
    /// The positions of the images, by where the file holds them.
    pub(super) by_offset: Ranges<usize>,
    formats: HashSet<Format>,
    /// Made for the first question about the images.
    catalog: OnceCell<Result<Catalog>>,
    /// For each image. Only those that answer a question are kept expanded.
    symbolizers: Vec<OnceCell<Symbolizer<'a>>>,
}

impl<'a> Program<'a> {
    pub fn new(mut file: File<'a>, choice: &Choice, reader: &'a Reader<'a>) -> Result<Self> {
        images::choose(std::slice::from_mut(&mut file), choice)?;
        let File { path, bytes, images, .. } = file;
        let has_host = FileKind::of(bytes) == FileKind::HostElf && !choice.is_made();
        let host = has_host.then(|| Symbolizer::new(bytes)).transpose();
        let stored =
            images.iter().zip(0..).filter_map(|(image, at)| Some((image.stored.clone()?, at)));
        Ok(Self {
            path,
            reader,
            host: host.map_err(|error| Diagnostic::bad_input(path.display(), error))?,
            by_offset: Ranges::new(stored),
            formats: images.iter().map(|image| image.format).collect(),
            catalog: OnceCell::new(),
            symbolizers: images.iter().map(|_| OnceCell::new()).collect(),
            images,
        })
    }

    /// One answer for each place that the question may mean; at least one.
    ///
    /// A name is first looked for in the images, since a kernel's host stub has the kernel's name.
    /// An address is the host's, unless a base ties it to a device symbol.
    pub fn answer(&self, text: &str, bases: &[Base]) -> Result<Vec<Answer>> {
        let query = Query::parse(text);
        let is_host_address = self.host.is_some()
            && matches!(query, Query::Address(_))
            && bases.iter().all(|base| base.name.is_none());
        let mut answers = if is_host_address { Vec::new() } else { self.in_images(&query, bases)? };
        if let Some(host) = self.host.as_ref().filter(|_| answers.is_empty()) {
            for spot in resolve(host, &query, bases) {
                answers.push(self.at_host_spot(host, spot)?);
            }
        }
        if answers.is_empty() {
            return Err(self.why_not(text, &query, bases)?.into());
        }
        Ok(answers)
    }

    /// A relocatable image answers only if no linked one for its target does. It is then most likely
    /// an input of that link, and not the code that runs.
    fn in_images(&self, query: &Query, bases: &[Base]) -> Result<Vec<Answer>> {
        let (linked, relocatable): (Vec<_>, Vec<_>) =
            self.candidates(query, bases)?.into_iter().partition(|entry| entry.is_linked);
        let (mut answers, mut answered) = (Vec::new(), HashSet::default());
        for Entry { position, is_linked } in linked.into_iter().chain(relocatable) {
            let image = &self.images[position];
            if !is_linked && answered.contains(&image.target) {
                continue;
            }
            let symbolizer = self.symbolizer(position)?;
            for spot in resolve(symbolizer, query, bases) {
                answered.extend(is_linked.then_some(&image.target));
                let image = (!image.is_bare()).then(|| ImageName::of(image));
                answers.push(Answer {
                    image,
                    place: symbolizer.describe(spot),
                    ..Answer::default()
                });
            }
        }
        Ok(answers)
    }

    fn candidates(&self, query: &Query, bases: &[Base]) -> Result<BTreeSet<Entry>> {
        let catalog = self.catalog()?;
        let from_base =
            |base: &Base, address: u64| match (&base.name, address.checked_sub(base.address)) {
                (Some(name), _) => catalog.named(name),
                (None, offset) => {
                    offset.map(|offset| catalog.at_address(offset)).unwrap_or_default()
                }
            };
        Ok(match *query {
            Query::Name(name, _) => catalog.named(name).into_iter().collect(),
            Query::Address(address) if bases.is_empty() => {
                catalog.at_address(address).into_iter().collect()
            }
            Query::Address(address) => {
                bases.iter().flat_map(|base| from_base(base, address)).collect()
            }
        })
    }

    fn catalog(&self) -> Result<&Catalog> {
        let catalog = self.catalog.get_or_init(|| Catalog::of(&self.images, &self.reader.workers));
        catalog.as_ref().map_err(Clone::clone)
    }

    pub(super) fn at_host_spot(&self, host: &Symbolizer, spot: Spot) -> Result<Answer> {
        let section = host.file.section(spot.0);
        let offset = section.has_bytes().then(|| section.file_offset() + spot.1);
        let embedded = offset.map(|offset| self.in_image(offset)).transpose()?.flatten();
        let (place, embedded) = (host.describe(spot), embedded.map(Box::new));
        Ok(Answer { place, embedded, ..Answer::default() })
    }

    /// What a byte of the file is to the image that it belongs to, if it belongs to one.
    pub(super) fn in_image(&self, offset: u64) -> Result<Option<Answer>> {
        let holders = self.by_offset.containing(offset);
        let &[at] = &holders[..] else {
            let indices: Vec<_> =
                holders.iter().map(|&at| self.images[at].index.to_string()).collect();
            let note = format!("the compressed data of images {}", indices.join(", "));
            return Ok((!holders.is_empty()).then(|| Answer::note(note)));
        };
        let image = &self.images[at];
        let offset = offset - image.stored.as_ref().map_or(0, |stored| stored.start);
        let mut answer = Answer { image: Some(ImageName::of(image)), ..Answer::default() };
        if image.is_compressed {
            answer.note = Some("compressed".into());
        } else if image.format.is_elf()
            && let Some(spot) = self.symbolizer(at)?.at_file_offset(offset)
        {
            answer.place = self.symbolizer(at)?.describe(spot);
        } else {
            answer.note = Some(format!("offset {offset:#x}"));
        }
        Ok(Some(answer))
    }

    fn symbolizer(&self, at: usize) -> Result<&Symbolizer<'a>> {
        if let Some(symbolizer) = self.symbolizers[at].get() {
            return Ok(symbolizer);
        }
        let bytes = match images::bytes(&self.images[at])? {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.reader.keep(bytes),
        };
        let symbolizer = Symbolizer::new(bytes).map_err(|error| self.images[at].blame(error))?;
        Ok(self.symbolizers[at].get_or_init(|| symbolizer))
    }

    fn has_name(&self, name: &str) -> Result<bool> {
        for entry in self.catalog()?.named(name) {
            if !self.symbolizer(entry.position)?.named(name).is_empty() {
                return Ok(true);
            }
        }
        Ok(self.host.as_ref().is_some_and(|host| !host.named(name).is_empty()))
    }

    fn why_not(&self, text: &str, query: &Query, bases: &[Base]) -> Result<Diagnostic> {
        if self.host.is_none() && !self.formats.iter().any(|format| format.is_elf()) {
            return Ok(self.error("it holds no machine code".into()));
        }
        let names = match *query {
            Query::Name(name, _) => vec![name],
            Query::Address(_) => bases.iter().filter_map(|base| base.name.as_deref()).collect(),
        };
        for name in &names {
            if !self.has_name(name)? {
                let error = self.error(format!("no symbol or section is named '{name}'"));
                return Ok(match u64::from_str_radix(name, 16) {
                    Ok(_) => error.help(format!("if this is an address, write 0x{name}")),
                    Err(_) => error.help("gpuld inspect lists the kernels"),
                });
            }
        }
        let outside = self.error(format!("{text} is outside every section"));
        if !names.is_empty() {
            return Ok(outside);
        }
        let has_addresses = match &self.host {
            Some(host) => host.has_addresses(),
            None => self.catalog()?.has_addresses,
        };
        Ok(match has_addresses {
            true => {
                outside.help("for an address in a running process, give --base, --maps or --pid")
            }
            false => self.has_no_addresses(text),
        })
    }

    fn has_no_addresses(&self, text: &str) -> Diagnostic {
        let reason = match self.formats.contains(&Format::Cubin) {
            true => "a cubin has no addresses: the driver places each function and kind of data",
            false => "an object has no addresses until it is linked",
        };
        self.error(format!("cannot tell what is at {text}"))
            .note(reason)
            .help("write FUNCTION+OFFSET, or say where a symbol is with --base SYMBOL=ADDRESS")
    }

    fn error(&self, problem: String) -> Diagnostic {
        Diagnostic::error(Code::Usage, format!("{}: {problem}", self.path.display()))
    }
}

fn resolve(file: &Symbolizer, query: &Query, bases: &[Base]) -> Vec<Spot> {
    let from_name = |name: &str, distance: u64| -> Vec<Spot> {
        file.named(name).iter().filter_map(|&spot| file.advance(spot, distance)).collect()
    };
    let from_base = |base: &Base, address: u64| match &base.name {
        // The distance wraps, since an address may lie before the symbol that anchors it.
        Some(name) => from_name(name, address.wrapping_sub(base.address)),
        None => Vec::from_iter(
            address.checked_sub(base.address).and_then(|offset| file.at_unplaced(offset)),
        ),
    };
    match *query {
        Query::Name(name, offset) => from_name(name, offset),
        Query::Address(address) if bases.is_empty() => Vec::from_iter(file.at_unplaced(address)),
        Query::Address(address) => {
            let mut spots: Vec<_> =
                bases.iter().flat_map(|base| from_base(base, address)).collect();
            spots.dedup();
            spots
        }
    }
}
