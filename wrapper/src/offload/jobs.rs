//! Which device links there are, and what goes into each. The links do not depend on input order.

use super::hostlink::members::HostInputs;
use super::hostlink::symbols::names;
use super::scan::Image;
use super::target::{Language, Target};
use foldhash::HashSet;
use gpuld_formats::{FileKind, elf::Elf};
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::InputFile;
use gpuld_linker::input::extract::Role;
use gpuld_linker::{Code, Diagnostic, Extraction, Input, Result, Source};
use object::elf;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;

/// A host file that carries device code.
pub struct Carrier<'f, 'a> {
    pub file: &'f InputFile<'a>,
    /// Whether the host link includes it. If not, only device code can ask for its images.
    pub is_taken: bool,
    /// Known to hold several sources' images, though `file` cannot show it.
    pub is_merged: bool,
    pub images: Vec<Image<'a>>,
}

/// One device link.
pub struct Job<'a> {
    pub target: Target,
    pub triple: &'a str,
    /// The target as containers spell it.
    pub arch: String,
    /// The runtimes that get the result. Code of several languages for one target is linked together.
    pub languages: BTreeSet<Language>,
    /// For LLVM, such as `+ptx88`.
    pub features: BTreeSet<&'a [u8]>,
    /// The images, each under the name of its host file.
    pub files: Vec<InputFile<'a>>,
    /// The host link's files that have code for this vendor, but none for this target.
    pub left_out: Vec<String>,
}

impl<'a> Job<'a> {
    /// The images as the linker's inputs.
    pub fn inputs(&self) -> impl Iterator<Item = Input<'a>> {
        self.files.iter().map(|file| Input {
            source: Source::Bytes { name: file.to_string(), bytes: file.bytes },
            extraction: if file.on_demand { Extraction::OnDemand } else { Extraction::Always },
        })
    }

    /// Each image, and whether the link takes it.
    pub fn taken(&self) -> impl Iterator<Item = (&InputFile<'a>, bool)> {
        let inputs = HostInputs { files: self.files.clone(), ..HostInputs::default() };
        self.files.iter().zip(inputs.taken(&Workers::new(Some(NonZeroUsize::MIN))))
    }

    /// A runtime trusts the label on an image, so images that were labelled wrongly must not pass.
    pub fn check(&self, linked: &[u8]) -> Result<()> {
        let (Target::Amdgpu(_), Some(real)) = (self.target, Target::of_machine_code(linked)) else {
            return Ok(());
        };
        if real.merge(self.target).is_some() {
            return Ok(());
        }
        let is_culprit = |file: &&InputFile| Target::of_machine_code(file.bytes) == Some(real);
        let file = self.files.iter().find(is_culprit).unwrap_or(&self.files[0]);
        let message = format!("{file}: its image for {} holds code for {real}", self.target);
        Err(Diagnostic::error(Code::TargetMismatch, message).file(file).into())
    }
}

/// The links in descending order of name. That puts a target before those that it narrows, which
/// matters because runtimes take the first image that fits.
/// `requested` are targets that the user has named.
pub fn jobs<'a>(carriers: &[Carrier<'_, 'a>], requested: &[Target]) -> Result<Vec<Job<'a>>> {
    let taken: Vec<_> = carriers.iter().filter(|carrier| carrier.is_taken).collect();
    let targets = settle_features(named_targets(&taken, requested)?, &taken);
    let jobs = targets.into_iter().map(|target| job(target, carriers));
    let mut jobs: Vec<_> = jobs.filter(|job| !job.languages.is_empty()).collect();
    jobs.sort_by(|a, b| b.arch.cmp(&a.arch));
    Ok(jobs)
}

/// The targets of the plain objects. A library is often built for many more, so a member adds its own
/// only where they are requested, or where its code would otherwise be in no link at all.
fn named_targets(taken: &[&Carrier], requested: &[Target]) -> Result<BTreeSet<Target>> {
    let mut targets = BTreeSet::new();
    for Carrier { file, images, .. } in taken {
        for &Image { target, .. } in images {
            if target.is_generic() {
                targets.extend(requested.iter().filter(|&&wanted| target.fit(wanted).is_some()));
            } else if !file.on_demand || requested.contains(&target) {
                targets.insert(target);
            }
        }
    }
    let unserved = taken.iter().flat_map(|carrier| carrier.unserved(&targets));
    targets.extend(Vec::from_iter(unserved.filter(|target| !target.is_generic())));
    match taken.iter().find(|carrier| carrier.unserved(&targets).any(Target::is_generic)) {
        None => Ok(targets),
        Some(Carrier { file, .. }) => {
            let message =
                format!("{file}: its device code is generic, and no input names a processor");
            let error = Diagnostic::error(Code::TargetMismatch, message).file(file);
            Err(error.help("name one with --offload-arch when linking").into())
        }
    }
}

/// Code for `gfx90a` can join code for `gfx90a:xnack+`, and both can join `gfx90a:sramecc+` in a
/// link for `gfx90a:sramecc+:xnack+`. A target gives way to a narrower one that serves more sources.
fn settle_features(named: BTreeSet<Target>, taken: &[&Carrier]) -> BTreeSet<Target> {
    let merged = named.iter().flat_map(|a| named.iter().filter_map(|&b| a.merge(b)));
    let candidates: BTreeSet<_> = merged.chain(named.iter().copied()).collect();
    let served =
        |target| taken.iter().map(|carrier| carrier.images_for(target).len()).sum::<usize>();
    let candidates: Vec<_> =
        candidates.into_iter().map(|target| (target, served(target))).collect();
    let is_wanted = |&&(target, count): &&(Target, usize)| {
        candidates.iter().all(|&(other, others)| {
            let gives_way = other.narrows(target) && others > count;
            let adds_nothing = !named.contains(&target) && target.narrows(other) && others == count;
            !gives_way && !adds_nothing
        })
    };
    candidates.iter().filter(is_wanted).map(|&(target, _)| target).collect()
}

fn job<'a>(target: Target, carriers: &[Carrier<'_, 'a>]) -> Job<'a> {
    let (mut triples, mut languages, mut features) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let (mut files, mut left_out) = (Vec::new(), Vec::new());
    // As under clang's own wrapper, archive members follow all the objects. The order decides which
    // weak copy is kept, and how data is laid out.
    let is_member = |carrier: &&Carrier| carrier.file.on_demand && carrier.file.member.is_some();
    let (members, objects): (Vec<_>, Vec<_>) = carriers.iter().partition(is_member);
    for carrier in objects.into_iter().chain(members) {
        let images = carrier.images_for(target);
        files.extend(images.iter().map(|image| carrier.as_input(image)));
        if carrier.is_taken {
            triples.extend(images.iter().map(|image| image.triple));
            languages.extend(images.iter().filter_map(|image| image.language));
            features.extend(images.iter().map(|image| image.features));
            let is_same_vendor = |image: &Image| image.target.vendor() == target.vendor();
            if images.is_empty() && carrier.images.iter().any(is_same_vendor) {
                left_out.push(carrier.file.to_string());
            }
        }
    }
    features.remove(&b""[..]);
    let triple = triples.pop_first().unwrap_or_default();
    let arch = if let Target::Host(_) = target { "generic".into() } else { target.to_string() };
    Job { target, triple, arch, languages, features, files, left_out }
}

impl<'a> Carrier<'_, 'a> {
    fn best_fit(&self, target: Target) -> Option<u32> {
        self.images.iter().filter_map(|image| image.target.fit(target)).max()
    }

    /// The targets of its images for the vendors of which no target in `links` can take its code.
    fn unserved(&self, links: &BTreeSet<Target>) -> impl Iterator<Item = Target> {
        let fitting = links.iter().filter(|&&link| self.best_fit(link).is_some());
        let served = BTreeSet::from_iter(fitting.map(|link| link.vendor()));
        let targets = self.images.iter().map(|image| image.target);
        targets.filter(move |target| !served.contains(&target.vendor()))
    }

    pub fn as_input(&self, image: &Image<'a>) -> InputFile<'a> {
        let (bytes, kind) = (image.bytes, FileKind::of(image.bytes));
        InputFile { bytes, kind, on_demand: !self.is_taken, ..self.file.clone() }
    }

    /// The images that fit best. After `ld -r`, a file holds the images of several sources, and a
    /// worse fit may be all that one of them has: it is told by defining a name that the better ones do not.
    fn images_for(&self, target: Target) -> Vec<Image<'a>> {
        let fit = |image: &Image| image.target.fit(target);
        let best = self.best_fit(target);
        let mut images: Vec<_> =
            self.images.iter().copied().filter(|image| fit(image).is_some()).collect();
        if images.iter().all(|image| fit(image) == best) || !self.has_several_sources() {
            images.retain(|image| fit(image) == best);
            return images;
        }
        images.sort_by_key(|image| std::cmp::Reverse(fit(image)));
        let mut defined = HashSet::default();
        let mut chosen = Vec::new();
        for equals in images.chunk_by(|a, b| fit(a) == fit(b)) {
            let names = |image| names(&self.as_input(image), Role::Definition);
            let is_new = |image| !names(image).all(|name| defined.contains(name));
            chosen.extend(equals.iter().filter(|&image| fit(image) == best || is_new(image)));
            defined.extend(equals.iter().flat_map(names));
        }
        chosen
    }

    pub fn has_several_sources(&self) -> bool {
        let symbols = Elf::parse(self.file.bytes).and_then(|file| file.symbols(elf::SHT_SYMTAB));
        let mut sources =
            symbols.unwrap_or_default().iter().filter(|symbol| symbol.kind() == elf::STT_FILE);
        self.is_merged || sources.nth(1).is_some()
    }
}
