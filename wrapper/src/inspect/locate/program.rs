//! Questions about one file, which may hold host code, device images or both.

use super::answer::{Answer, ImageName};
use super::query::{Base, Query};
use super::symbolizer::{Spot, Symbolizer};
use crate::inspect::images::{self, Choice, Format, Image};
use crate::sys::Disk;
use gpuld_formats::FileKind;
use gpuld_linker::{Code, Diagnostic, Result};
use object::elf;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::path::Path;

pub struct Program<'a> {
    path: &'a Path,
    disk: &'a Disk,
    /// `None` for a bare image or a container, and once the user has chosen among the images.
    pub(super) host: Option<Symbolizer<'a>>,
    pub(super) images: Vec<Image<'a>>,
    /// For each image. Only those that a question needs are expanded and indexed.
    symbolizers: Vec<OnceCell<Symbolizer<'a>>>,
}

impl<'a> Program<'a> {
    pub fn open(path: &'a Path, choice: &Choice, disk: &'a Disk) -> Result<Self> {
        let bytes = disk.open(path)?;
        let images = choice.apply(path, images::find(path, bytes, disk)?)?;
        let has_host = FileKind::of(bytes) == FileKind::HostElf && !choice.is_made();
        let host = has_host.then(|| Symbolizer::new(bytes)).transpose();
        let host = host.map_err(|error| Diagnostic::bad_input(path.display(), error))?;
        let symbolizers = images.iter().map(|_| OnceCell::new()).collect();
        Ok(Self { path, disk, host, images, symbolizers })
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
            return Err(self.why_not(text, &query, bases).into());
        }
        Ok(answers)
    }

    fn in_images(&self, query: &Query, bases: &[Base]) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for (at, image) in self.images.iter().enumerate().filter(|(_, image)| image.format.is_elf())
        {
            let symbolizer = self.symbolizer(at)?;
            answers.extend(resolve(symbolizer, query, bases).into_iter().map(|spot| Answer {
                image: (!image.is_bare()).then(|| ImageName::of(image)),
                place: symbolizer.describe(spot),
                ..Answer::default()
            }));
        }
        Ok(answers)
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
        let holders = self.images.iter().enumerate().filter_map(|(at, image)| {
            let stored = image.stored.as_ref().filter(|stored| stored.contains(&offset))?;
            Some((at, image, offset - stored.start))
        });
        let holders: Vec<_> = holders.collect();
        let &[(at, image, offset)] = &holders[..] else {
            let indices: Vec<_> =
                holders.iter().map(|(_, image, _)| image.index.to_string()).collect();
            let note = format!("the compressed data of images {}", indices.join(", "));
            return Ok((!holders.is_empty()).then(|| Answer::note(note)));
        };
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
        let bytes = match self.images[at].bytes()? {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.disk.keep(bytes),
        };
        let symbolizer = Symbolizer::new(bytes).map_err(|error| self.images[at].blame(error))?;
        Ok(self.symbolizers[at].get_or_init(|| symbolizer))
    }

    /// The files that questions have been put to.
    fn opened(&self) -> impl Iterator<Item = &Symbolizer<'a>> {
        self.symbolizers.iter().filter_map(OnceCell::get).chain(&self.host)
    }

    fn why_not(&self, text: &str, query: &Query, bases: &[Base]) -> Diagnostic {
        if self.opened().next().is_none() {
            return self.error("it holds no machine code".into());
        }
        let names = match *query {
            Query::Name(name, _) => vec![name],
            Query::Address(_) => bases.iter().filter_map(|base| base.name.as_deref()).collect(),
        };
        let is_unknown = |name: &&&str| self.opened().all(|file| file.named(name).is_empty());
        if let Some(name) = names.iter().find(is_unknown) {
            let error = self.error(format!("no symbol or section is named '{name}'"));
            return match u64::from_str_radix(name, 16) {
                Ok(_) => error.help(format!("if this is an address, write 0x{name}")),
                Err(_) => error.help("gpuld inspect lists the kernels"),
            };
        }
        let outside = self.error(format!("{text} is outside every section"));
        if !names.is_empty() {
            outside
        } else if self.opened().any(Symbolizer::has_addresses) {
            outside.help("for an address in a running process, give --base, --maps or --pid")
        } else {
            self.has_no_addresses(text)
        }
    }

    fn has_no_addresses(&self, text: &str) -> Diagnostic {
        let reason = match self.images.iter().any(|image| image.format == Format::Cubin) {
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
            address.checked_sub(base.address).and_then(|offset| unplaced(file, offset)),
        ),
    };
    match *query {
        Query::Name(name, offset) => from_name(name, offset),
        Query::Address(address) if bases.is_empty() => Vec::from_iter(unplaced(file, address)),
        Query::Address(address) => {
            let mut spots: Vec<_> =
                bases.iter().flat_map(|base| from_base(base, address)).collect();
            spots.dedup();
            spots
        }
    }
}

/// An address as the file has it. Without addresses, it can only be an offset in the one function
/// or the one section of code.
fn unplaced(file: &Symbolizer, address: u64) -> Option<Spot> {
    if file.has_addresses() {
        return file.at_address(address);
    }
    let mut code = file.loaded.iter().filter(|section| section.has(elf::SHF_EXECINSTR));
    let (Some(only), None) = (code.next(), code.next()) else { return None };
    file.advance((only.index(), 0), address)
}
