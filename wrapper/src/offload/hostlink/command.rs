//! The host linker's commands: for the program, and for OpenMP images whose device is the host.

use super::line::HostLine;
use super::symbols::is_shared_library;
use gpuld_formats::Parts;
use gpuld_linker::Files;
use gpuld_linker::base::path::{joined, os_str};
use gpuld_linker::input::InputFile;
use indexmap::IndexSet;
use std::ffi::OsString;
use std::path::Path;

/// A linker's arguments, with objects among them that are still in memory.
pub struct Command<'a> {
    /// The user's link, and its inputs.
    pub line: &'a HostLine,
    pub inputs: &'a [InputFile<'a>],
    pub before: Vec<OsString>,
    /// Names and contents.
    pub objects: Vec<(OsString, Parts<'a>)>,
    after: Vec<OsString>,
}

impl<'a> Command<'a> {
    /// The user's link, with room for objects before its inputs.
    pub fn for_program(line: &'a HostLine, inputs: &'a [InputFile<'a>]) -> Self {
        let (before, after) = line.words.split_at(line.first_input);
        Self { line, inputs, before: before.into(), objects: Vec::new(), after: after.into() }
    }

    /// The link of a shared object that libomptarget loads as the host's image. It gets the program's
    /// libraries. A relocatable link has none yet, so its image leaves their symbols to the loader.
    pub fn for_image(self, options: &[OsString], files: &dyn Files) -> Self {
        let Self { line, inputs, .. } = self;
        let is_library = |file: &&InputFile| file.member.is_some() || is_shared_library(file);
        let libraries = inputs.iter().filter(is_library).map(|file| file.path.as_os_str());
        let start_up = |name: &str| {
            let paths = inputs.iter().map(|file| &*file.path).filter(|path| is_start_up_file(path));
            let searched = line.library_paths.iter().map(|folder| folder.join(name));
            let mut paths = paths.map(|path| path.with_file_name(name)).chain(searched);
            paths.find(|path| files.exists(path)).map(OsString::from)
        };
        let mut before = line.environment.clone();
        before.extend(["-shared", "-Bsymbolic", "--eh-frame-hdr"].map(OsString::from));
        before.extend((!line.relocatable).then(|| "--no-undefined".into()));
        before.extend((line.sysroot != Path::new("")).then(|| joined("--sysroot=", &line.sysroot)));
        before.extend(["crti.o", "crtbeginS.o"].into_iter().filter_map(start_up));
        let mut after = [options, &["--as-needed".into(), "--start-group".into()]].concat();
        after.extend(IndexSet::<_>::from_iter(libraries).into_iter().map(OsString::from));
        after.push("--end-group".into());
        after.extend(["crtendS.o", "crtn.o"].into_iter().filter_map(start_up));
        Self { before, after, ..self }
    }

    /// Changes the [`words`](Self::words) of the user's link, so that it writes to `path` in place of its output.
    pub fn redirect(&self, words: &mut Vec<OsString>, path: &Path) {
        let HostLine { output_word, output, first_input, .. } = self.line;
        let Some(mut index) = *output_word else { return words.extend(["-o".into(), path.into()]) };
        if index >= *first_input {
            index += words.len() - self.line.words.len();
        }
        let word = words[index].as_encoded_bytes();
        words[index] = joined(os_str(&word[..word.len() - output.as_os_str().len()]), path);
    }

    /// All the arguments, given the path of each object.
    pub fn words(&self, objects: impl IntoIterator<Item: Into<OsString>>) -> Vec<OsString> {
        [&self.before[..], &Vec::from_iter(objects.into_iter().map(Into::into)), &self.after]
            .concat()
    }
}

fn is_start_up_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"crt"))
}
