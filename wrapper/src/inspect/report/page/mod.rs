//! The page of `--html`: the reports in a compact form, and a script that draws them.

use super::file::{FileReport, ImageReport};
use crate::inspect::signature::template;
use crate::inspect::text;
use indexmap::IndexSet;
use serde_json::{Value, json};

/// Each name once, mangled and demangled. A library repeats its long names for every target.
type Names<'r> = IndexSet<(&'r str, &'r str), foldhash::fast::RandomState>;

pub fn html(files: &[FileReport]) -> String {
    let mut names = Names::default();
    let files = Vec::from_iter(files.iter().map(|file| of_file(file, &mut names)));
    let names =
        names.iter().map(|&(name, demangled)| json!([name, demangled, template(demangled)]));
    let data = text::json_line(json!({ "files": files, "names": Vec::from_iter(names) }));
    // Only `<` can end a script element, and JSON has it only in strings.
    let data = data.replace('<', "\\u003c");
    let script = concat!(
        include_str!("elements.js"),
        include_str!("tree.js"),
        include_str!("treemap.js"),
        include_str!("tables.js"),
        include_str!("page.js")
    );
    let page = include_str!("page.html").replace("/* style */", include_str!("page.css"));
    page.replace("/* script */", script).replacen("/* report */", &data, 1)
}

/// `tree.js` gives the items of these arrays their names.
fn of_file<'r>(file: &'r FileReport, names: &mut Names<'r>) -> Value {
    let images = Vec::from_iter(file.images.iter().map(|image| of_image(image, names)));
    let duplicates = file.duplicates.iter().map(|duplicate| {
        let (name, _) = names.insert_full((&duplicate.name, &duplicate.demangled));
        let sizes = [duplicate.redundant_size, duplicate.redundant_stored_size];
        json!([name, duplicate.target, duplicate.images, sizes])
    });
    let duplicates = Vec::from_iter(duplicates);
    json!({ "file": file.file, "size": file.size, "images": images, "duplicates": duplicates })
}

fn of_image<'r>(image: &'r ImageReport, names: &mut Names<'r>) -> Value {
    let kernels = Vec::from_iter(image.kernels.iter().map(|kernel| {
        let (name, _) = names.insert_full((&kernel.name, &kernel.demangled));
        let occupancy =
            kernel.occupancy.map(|most| json!([most.waves, most.max_waves, most.limit]));
        let (stack, spills) = (text::stack(kernel), text::spills(kernel));
        json!([name, kernel.code_size, kernel.registers, stack, kernel.shared, spills, occupancy])
    }));
    let symbols = Vec::from_iter(image.symbols.iter().map(|symbol| {
        json!([names.insert_full((&symbol.name, &symbol.demangled)).0, symbol.size, symbol.kind])
    }));
    let ImageReport { index, target, path, size, stored_size, sizes, .. } = image;
    json!({
        "index": index, "kind": image.kind(), "target": target, "path": path, "size": size,
        "storedSize": stored_size, "sizes": sizes, "kernels": kernels, "symbols": symbols,
    })
}
