//! Which source file uses which, read from the paths in their tokens. Test modules do not count.

use gpuld_testsuite::{case_path, entries};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each crate's folder, and its name in paths.
const CRATES: [(&str, &str); 3] =
    [("formats", "gpuld_formats"), ("linker", "gpuld_linker"), ("wrapper", "gpuld")];

const DEFINITIONS: [&str; 7] = ["struct", "enum", "trait", "type", "fn", "const", "static"];

/// The segments of a path, such as `["gpuld_linker", "input", "load"]`.
type Segments = Vec<String>;

/// What one file says.
#[derive(Default)]
struct File {
    paths: Vec<Segments>,
    /// The names that its `use` items bring in.
    names: BTreeMap<String, Segments>,
    /// The modules all of whose names it brings in.
    globs: Vec<Segments>,
    /// The names of its types, functions and constants.
    items: BTreeSet<String>,
}

pub struct Imports {
    files: BTreeMap<Segments, File>,
}

impl Imports {
    pub fn of_the_product() -> Self {
        let mut sources = Vec::new();
        for (folder, name) in CRATES {
            read_folder(&case_path("../..").join(folder).join("src"), name, &mut sources);
        }
        Self::of(&sources)
    }

    /// Takes each file's module path and its text.
    pub fn of(sources: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut files = BTreeMap::new();
        for (module, text) in sources {
            let mut file = File::default();
            scan(text.as_ref().parse().unwrap(), &mut file);
            files.insert(module.as_ref().split("::").map(String::from).collect(), file);
        }
        Self { files }
    }

    /// Each module with a module that it uses. Re-exports are followed to the file that has the
    /// definition. A path into another crate, such as `std::os::unix`, stays whole.
    pub fn edges(&self) -> BTreeSet<(String, String)> {
        let edges = self.files.iter().flat_map(|(module, file)| {
            file.paths.iter().map(|path| (module.join("::"), self.resolve(module, path).join("::")))
        });
        edges.filter(|(from, to)| from != to && !to.is_empty()).collect()
    }

    /// Empty if the path names a module and no item of it.
    fn resolve(&self, module: &Segments, path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return Vec::new() };
        let child = [module, &path[..1]].concat();
        match (first.as_str(), self.files[module].names.get(first)) {
            ("crate", _) => self.resolve_item(module[..1].to_vec(), rest),
            ("self" | "super", _) => self.resolve_item(module.clone(), path),
            _ if self.files.contains_key(&child) => self.resolve_item(child, rest),
            _ if self.files.contains_key(&path[..1]) => self.resolve_item(path[..1].to_vec(), rest),
            (_, Some(used)) if used[0] != *first => self.resolve(module, &[used, rest].concat()),
            _ => path.to_vec(),
        }
    }

    /// Follows a path that starts inside `module`.
    fn resolve_item(&self, module: Segments, path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else { return Vec::new() };
        let child = [&module, &path[..1]].concat();
        match (first.as_str(), self.files[&module].names.get(first)) {
            ("self", _) => self.resolve_item(module, rest),
            ("super", _) => self.resolve_item(module[..module.len() - 1].to_vec(), rest),
            // A function may be re-exported under the name of its module.
            (_, used)
                if self.files.contains_key(&child) && (used.is_none() || !rest.is_empty()) =>
            {
                self.resolve_item(child, rest)
            }
            (_, Some(used)) => self.resolve(&module, &[used, rest].concat()),
            _ => {
                let globs = self.files[&module].globs.iter();
                let mut sources = globs.map(|glob| self.resolve(&module, &[glob, path].concat()));
                let defines = |source: &Segments| {
                    self.files.get(source).is_some_and(|file| file.items.contains(first))
                };
                sources.find(defines).unwrap_or(module.clone())
            }
        }
    }
}

fn read_folder(folder: &Path, module: &str, sources: &mut Vec<(String, String)>) {
    for path in entries(folder) {
        let child = format!("{module}::{}", path.file_stem().unwrap().display());
        if path.is_dir() {
            read_folder(&path, &child, sources);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let is_root = path.ends_with("mod.rs") || path.ends_with("lib.rs");
            let text = std::fs::read_to_string(path).unwrap();
            sources.push((if is_root { module.into() } else { child }, text));
        }
    }
}

fn scan(stream: TokenStream, file: &mut File) {
    let tokens = Vec::from_iter(stream);
    let mut rest = &tokens[..];
    while let Some(token) = rest.first() {
        rest = match token {
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                &rest[1 + rest.iter().position(ends_an_item).unwrap_or(rest.len() - 1)..]
            }
            TokenTree::Group(group) => {
                scan(group.stream(), file);
                &rest[1..]
            }
            TokenTree::Ident(word) if word == "use" => path(&rest[1..], &[], true, file),
            TokenTree::Ident(word) if DEFINITIONS.iter().any(|keyword| word == keyword) => {
                file.items.extend(rest.get(1).map(ToString::to_string));
                &rest[1..]
            }
            TokenTree::Ident(_) if starts_with_colons(&rest[1..]) => path(rest, &[], false, file),
            _ => &rest[1..],
        };
    }
}

fn ends_an_item(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
        || is(token, ';')
}

fn is(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

fn starts_with_colons(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, ..] if is(first, ':') && is(second, ':'))
}

/// Reads one path, or the tree of a `use`, and returns the tokens after it.
fn path<'a>(
    tokens: &'a [TokenTree],
    prefix: &[String],
    is_use: bool,
    file: &mut File,
) -> &'a [TokenTree] {
    match tokens {
        [TokenTree::Ident(word), rest @ ..] => {
            let is_prefix = word == "self" && !prefix.is_empty();
            let whole =
                if is_prefix { prefix.to_vec() } else { [prefix, &[word.to_string()]].concat() };
            if starts_with_colons(rest) {
                return path(&rest[2..], &whole, is_use, file);
            }
            if is_use {
                let name = match rest {
                    [TokenTree::Ident(word), name, ..] if word == "as" => name.to_string(),
                    _ => whole.last().unwrap().clone(),
                };
                file.names.insert(name, whole.clone());
            }
            file.paths.push(whole);
            rest
        }
        [TokenTree::Group(group), rest @ ..] if is_use => {
            for tree in Vec::from_iter(group.stream()).split(|token| is(token, ',')) {
                if !tree.is_empty() {
                    path(tree, prefix, true, file);
                }
            }
            rest
        }
        _ => {
            if is_use && !prefix.is_empty() {
                file.globs.push(prefix.to_vec());
            }
            file.paths.push([prefix, &["*".into()]].concat());
            tokens
        }
    }
}

#[test]
fn paths_lead_to_the_file_that_defines_the_item() {
    let imports = Imports::of(&[
        ("top", "mod a; mod b; pub use b::inner::Thing as Renamed;"),
        ("top::a", "use crate::{Renamed, b::{self}}; fn f() { m!(b::g(std::os::unix::X)); }"),
        ("top::b", "pub mod inner; #[cfg(test)] mod tests { use crate::a::f; }"),
        ("top::b::inner", "use super::super::a::*;"),
    ]);
    let edges = imports.edges().into_iter().map(|(from, to)| format!("{from} {to}"));
    let expected = [
        "top top::b::inner",
        "top::a std::os::unix::X",
        "top::a top::b",
        "top::a top::b::inner",
        "top::b::inner top::a",
    ];
    assert_eq!(Vec::from_iter(edges), expected);
}
