//! What the host link's inputs hold, all of them together.

use super::explain::{old_driver_objects, with_producer};
use super::hostlink::check::Expected;
use super::hostlink::members::HostInputs;
use super::jobs::Carrier;
use super::register::table::Table;
use super::scan::{self, Contents};
use super::target::{Host, Language};
use gpuld_formats::bitcode::Bitcode;
use gpuld_formats::offload_binary::OffloadKind;
use gpuld_linker::base::workers::Workers;
use gpuld_linker::input::InputFile;
use gpuld_linker::{Code, Diagnostic, Errors, Result, Severity};
use std::collections::{BTreeMap, BTreeSet};
use twox_hash::XxHash3_64;

/// Keeps the few images that cannot be borrowed from the inputs.
pub type Arena = elsa::sync::FrozenVec<Vec<u8>>;

type Scanned<'a> = gpuld_formats::Result<Contents<'a>>;

#[derive(Default)]
pub struct Survey<'a> {
    pub host: Option<Host>,
    pub carriers: Vec<Carrier<'a, 'a>>,
    /// Each input, and what the host linker should do with it.
    pub expected: Vec<(&'a InputFile<'a>, Expected)>,
    /// Problems of members that the host link leaves alone. They matter only if a device link fails.
    pub unreadable: Errors,
    pub warnings: Vec<Diagnostic>,
    /// The files of the host link that have entry tables.
    pub table_owners: Vec<&'a InputFile<'a>>,
    /// Those that have device code from clang's old driver.
    bundled: Vec<&'a InputFile<'a>>,
    pub tables: BTreeSet<Table>,
    /// The tables of the files with OpenMP code, each with one such file.
    openmp_tables: BTreeMap<Table, &'a InputFile<'a>>,
}

impl<'a> Survey<'a> {
    pub fn of(inputs: &'a HostInputs<'a>, arena: &'a Arena, workers: &Workers) -> Result<Self> {
        let files = &inputs.files;
        let scanned = workers.map(files, |file| scan::scan(file, &|copy| arena.push_get(copy)));
        let is_plain = |scanned: &Scanned| scanned.as_ref().is_ok_and(Contents::is_empty);
        // Most links have no device code in archives, and need not read a single host symbol.
        let mut members = files.iter().zip(&scanned).filter(|(file, _)| file.on_demand);
        let taken = match members.all(|(_, contents)| is_plain(contents)) {
            true => files.iter().map(|file| !file.on_demand).collect(),
            false => inputs.taken(workers),
        };

        let (mut survey, mut errors) = (Self::default(), Errors::default());
        let mut reported = BTreeSet::new();
        for ((file, contents), is_taken) in files.iter().zip(scanned).zip(taken) {
            let if_not_taken =
                if is_plain(&contents) { Expected::Irrelevant } else { Expected::LeftOut };
            survey.expected.push((file, if is_taken { Expected::Taken } else { if_not_taken }));
            if is_taken && let Ok(contents) = &contents {
                survey.add_taken(file, contents);
            }
            let blame = |error| with_producer(Diagnostic::bad_input(file, error), file.bytes);
            match contents.and_then(|contents| contents.usable_images(file)) {
                Err(error) if is_taken => errors.push(blame(error)),
                Err(error) => survey.unreadable.push(blame(error)),
                Ok((images, problems)) => {
                    // The members of a library are much alike, so one speaks for all.
                    for problem in problems.into_iter().filter(|_| is_taken) {
                        if reported.insert((&file.path, problem.to_string())) {
                            let mut warning = blame(problem).note("that image is left out");
                            warning.severity = Severity::Warning;
                            survey.warnings.push(warning);
                        }
                    }
                    let carrier = Carrier { file, is_taken, is_merged: false, images };
                    survey.carriers.extend((!carrier.images.is_empty()).then_some(carrier));
                }
            }
        }
        errors.0.extend(old_driver_objects(&survey.bundled, files));
        errors.check().map(|()| survey)
    }

    fn add_taken(&mut self, file: &'a InputFile<'a>, contents: &Contents) {
        self.host = self.host.or(contents.host);
        self.bundled.extend(contents.has_bundle.then_some(file));
        self.tables.extend(&contents.tables);
        self.table_owners.extend(contents.tables.first().map(|_| file));
        let has_openmp =
            contents.images.iter().any(|image| image.offload_kind == OffloadKind::OpenMp);
        for &table in contents.tables.iter().filter(|_| has_openmp) {
            self.openmp_tables.entry(table).or_insert(file);
        }
        if contents.has_unusable_entry {
            let message = format!("{file}: its managed variables cannot be registered");
            let help = "clang 19's new driver does not record them; use clang 22 or --no-offload-new-driver";
            self.warnings
                .push(Diagnostic::warning(Code::Unsupported, message).file(file).help(help));
        }
    }

    /// The tables that may have entries of a language. With none, an empty one stands in.
    pub fn tables_of(&self, language: Language) -> Vec<Table> {
        let mut tables = vec![Table::Separate(language), Table::Shared];
        tables.retain(|table| self.tables.contains(table));
        if tables.is_empty() { vec![Table::Shared] } else { tables }
    }

    /// libomptarget reads the table itself, and takes only one.
    pub fn openmp_table(&self) -> Result<Table> {
        let user_of = |table| self.openmp_tables.get(&table);
        if let (Some(old), Some(new)) =
            (user_of(Table::Separate(Language::OpenMp)), user_of(Table::Shared))
        {
            let message = "OpenMP objects of two clang versions cannot be registered together";
            let error = Diagnostic::error(Code::Unsupported, message)
                .note(format!("{old} has the entry layout of clang 19 and older"))
                .note(format!("{new} has the newer one"));
            return Err(error.help("compile all of them with one version").into());
        }
        Ok(self.tables_of(Language::OpenMp)[0])
    }

    /// Whether some HIP code is from clang 19 or older, whose runtime cannot read a bundle of version 3.
    pub fn is_from_llvm_19(&self) -> bool {
        let taken = self.carriers.iter().filter(|carrier| carrier.is_taken);
        let modules =
            taken.flat_map(|carrier| &carrier.images).flat_map(|image| Bitcode::parse(image.bytes));
        let oldest = modules.filter_map(|module| module.llvm_version()).min();
        self.tables.contains(&Table::Separate(Language::Hip))
            || oldest.is_some_and(|llvm| llvm <= 19)
    }

    /// Differs between any two relocatable links that can meet in one program. `None` without device code.
    pub fn fingerprint(&self) -> Option<u64> {
        let taken = self.carriers.iter().filter(|carrier| carrier.is_taken);
        taken.fold(None, |seed, carrier| {
            Some(XxHash3_64::oneshot_with_seed(seed.unwrap_or(0), carrier.file.bytes))
        })
    }
}
