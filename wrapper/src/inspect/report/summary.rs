//! Where the bytes of some files go, on one screen.

use super::file::{FileReport, ImageReport, Sizes};
use crate::inspect::signature::template;
use crate::inspect::text::{Table, count, plain, shortened, size};
use crate::slim::Cause;
use foldhash::{HashMap, HashSet};
use serde::{Serialize, Serializer};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;

/// The most rows that the text has for each table. With the headings they fit in 60 lines.
const TARGET_ROWS: usize = 15;
const KIND_ROWS: usize = 4;
const FILE_ROWS: usize = 4;
const TEMPLATE_ROWS: usize = 10;
const DUPLICATE_ROWS: usize = 4;
const LONGEST_NAME: usize = 64;

#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    #[serde(skip)]
    title: String,
    #[serde(skip)]
    rows: Option<NonZeroUsize>,
    /// Of all the files.
    file_size: u64,
    total: Group,
    /// What the stored bytes of the machine code are, each image's by the shares of its expanded ones.
    stored_sizes: Sizes,
    /// The kernels in linked images, and how many of them spill.
    #[serde(skip)]
    spilling: (usize, usize),
    by_target: Vec<Group>,
    by_kind: Vec<Group>,
    /// By file, or by member of an archive or a wheel.
    by_file: Vec<Group>,
    /// Of kernels, other functions and variables.
    templates: Vec<Group>,
    /// The redundant copies of kernels, by template.
    duplicates: Vec<Group>,
    /// The bytes that `gpuld slim` would save with no option, by cause. `None` if it was not asked.
    #[serde(serialize_with = "by_cause")]
    slim: Option<Vec<(Cause, u64)>>,
}

fn by_cause<S: Serializer>(
    savings: &Option<Vec<(Cause, u64)>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let named = |rows: &Vec<(Cause, u64)>| {
        BTreeMap::from_iter(rows.iter().map(|&(cause, bytes)| (cause.name(), bytes)))
    };
    savings.as_ref().map(named).serialize(serializer)
}

/// Some images, or some symbols in them.
#[derive(Debug, Clone, Default, Serialize)]
struct Group {
    name: String,
    /// In the table by target, which has a row for each kind of image.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    stored_size: u64,
    size: u64,
    count: usize,
    /// The kernels in the images, or the different names among the symbols.
    names: usize,
}

impl Group {
    fn of_image(name: String, image: &ImageReport) -> Self {
        let ImageReport { stored_size, size, .. } = *image;
        Self { name, kind: None, stored_size, size, count: 1, names: image.kernels.len() }
    }

    fn add(&mut self, other: &Self) {
        self.stored_size = self.stored_size.saturating_add(other.stored_size);
        self.size = self.size.saturating_add(other.size);
        self.count += other.count;
        self.names += other.names;
    }

    fn sum(name: String, groups: &[Self]) -> Self {
        let mut sum = Self { name, ..Self::default() };
        groups.iter().for_each(|group| sum.add(group));
        sum
    }
}

/// Adds up the groups of one name and kind. The largest as stored comes first.
fn merged(groups: impl Iterator<Item = Group>) -> Vec<Group> {
    let mut sums = HashMap::<_, Group>::default();
    for group in groups {
        let key = (group.name.clone(), group.kind.clone());
        sums.entry(key).and_modify(|sum| sum.add(&group)).or_insert(group);
    }
    let mut sums = Vec::from_iter(sums.into_values());
    sums.sort_by_cached_key(|sum| (Reverse(sum.stored_size), sum.name.clone(), sum.kind.clone()));
    sums
}

impl Summary {
    pub fn of(
        files: &[FileReport],
        rows: Option<NonZeroUsize>,
        slim: Option<Vec<(Cause, u64)>>,
    ) -> Self {
        let images = || files.iter().flat_map(|file| &file.images);
        let by_kind = merged(images().map(|image| Group::of_image(image.kind(), image)));
        let of_target = |image: &ImageReport| Group {
            kind: Some(image.kind()),
            ..Group::of_image(image.target.clone(), image)
        };
        let holders = files.iter().flat_map(|file| {
            let group = move |image| Group::of_image(holder(file, image, files.len() > 1), image);
            file.images.iter().map(group)
        });
        let linked = || images().filter(|image| image.linked).flat_map(|image| &image.kernels);
        let spilling = linked().filter(|kernel| kernel.spills.max(kernel.sgpr_spills) > Some(0));
        Self {
            title: match files {
                [file] => plain(&file.file),
                _ => count(files.len(), "file"),
            },
            rows,
            file_size: files.iter().map(|file| file.size).sum(),
            total: Group::sum("total".into(), &by_kind),
            stored_sizes: stored_sizes(images()),
            slim,
            spilling: (linked().count(), spilling.count()),
            by_target: merged(images().map(of_target)),
            by_kind,
            by_file: merged(holders),
            templates: by_template(images().flat_map(all_symbols)),
            duplicates: by_template(repeated(images())),
        }
    }

    /// The first rows, and one for the rest.
    fn table(&self, heading: [&str; 3], groups: &[Group], rows: usize) -> Table {
        let rows = self.rows.map_or(rows - 1, NonZeroUsize::get);
        let is_cut = groups.len() > rows + usize::from(self.rows.is_none());
        let (shown, rest) = groups.split_at(if is_cut { rows } else { groups.len() });
        let rest = is_cut.then(|| Group::sum(format!("({} more)", rest.len()), rest));
        let row = |group: &Group| {
            let share = 100.0 * group.stored_size as f64 / self.total.stored_size.max(1) as f64;
            let name = short_name(&plain(&group.name));
            let kind = group.kind.iter().map(|kind| format!(" {kind}"));
            vec![
                size(group.stored_size),
                format!("{share:.1}%"),
                size(group.size),
                group.count.to_string(),
                group.names.to_string(),
                [name].into_iter().chain(kind).collect(),
            ]
        };
        let heading = ["stored", "share", "expanded"].into_iter().chain(heading);
        Table::new(heading, shown.iter().chain(&rest).map(row))
    }
}

/// What tells long names apart is their last scope or folder, so the ones before it give way first.
fn short_name(name: &str) -> String {
    let last = name.rfind("::").max(name.rfind('/')).unwrap_or(0);
    let (scopes, own) = name.split_at(last);
    match LONGEST_NAME.checked_sub(own.chars().count()) {
        Some(room @ 8..) => shortened(scopes, room) + own,
        _ => shortened(name, LONGEST_NAME),
    }
}

fn stored_sizes<'r>(images: impl Iterator<Item = &'r ImageReport>) -> Sizes {
    let mut sum = Sizes::default();
    for image in images.filter(|image| image.format.is_elf()) {
        sum.code += image.stored_share(image.sizes.code);
        sum.data += image.stored_share(image.sizes.data);
        sum.debug += image.stored_share(image.sizes.debug);
        sum.other += image.stored_share(image.sizes.other);
    }
    sum
}

/// The file or the member that an image lies in. The last step of its path is a section, if it
/// starts like one.
fn holder(file: &FileReport, image: &ImageReport, names_files: bool) -> String {
    let is_section = |step: &&String| step.starts_with('.') || step.starts_with("__nv_");
    let members = image.path.split_last().filter(|(last, _)| is_section(last));
    let members = members.map_or(&image.path[..], |(_, members)| members).iter().cloned();
    let file = (names_files || members.len() == 0).then(|| file.file.clone());
    Vec::from_iter(file.into_iter().chain(members)).join(": ")
}

/// A kernel, a function or a variable in an image.
type Occurrence<'r> = (&'r ImageReport, &'r str, u64);

fn kernels(image: &ImageReport) -> impl Iterator<Item = Occurrence<'_>> {
    image
        .kernels
        .iter()
        .filter_map(move |kernel| Some((image, &*kernel.demangled, kernel.code_size?)))
}

fn all_symbols(image: &ImageReport) -> impl Iterator<Item = Occurrence<'_>> {
    kernels(image)
        .chain(image.symbols.iter().map(move |symbol| (image, &*symbol.demangled, symbol.size)))
}

/// The kernels that an earlier image has too. Generated code may give different kernels one name,
/// and equal ones differ in the addresses in them, so it is name and size that count.
fn repeated<'r>(
    images: impl Iterator<Item = &'r ImageReport>,
) -> impl Iterator<Item = Occurrence<'r>> {
    let mut images = Vec::from_iter(images);
    images.sort_by_key(|image| !image.linked);
    let mut seen = HashSet::default();
    let copies = images.into_iter().flat_map(kernels);
    copies.filter(move |&(image, name, size)| !seen.insert((&image.target, name, size)))
}

fn by_template<'r>(copies: impl Iterator<Item = Occurrence<'r>>) -> Vec<Group> {
    let mut instances = HashMap::<&str, Group>::default();
    for (image, name, size) in copies {
        let first = || Group { name: template(name), names: 1, ..Group::default() };
        let stored_size = image.stored_share(size);
        let copy = Group { stored_size, size, count: 1, ..Group::default() };
        instances.entry(name).or_insert_with(first).add(&copy);
    }
    merged(instances.into_values())
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { title, total, spilling: (kernels, spilling), .. } = self;
        let [file, stored, expanded] = [self.file_size, total.stored_size, total.size].map(size);
        writeln!(
            f,
            "{title}: {file}, with {stored} of device code as stored and {expanded} expanded"
        )?;
        let (images, kernels) = (count(total.count, "image"), count(*kernels, "kernel"));
        writeln!(f, "{images}; {kernels} in the linked ones, {spilling} with spills")?;
        let Sizes { code, data, debug, other } = self.stored_sizes;
        if code + data + debug + other > 0 {
            let [code, data, debug, other] = [code, data, debug, other].map(size);
            writeln!(
                f,
                "stored machine code: {code} instructions, {data} data, {debug} debug information, {other} other"
            )?;
        }
        // A table of one row would only repeat the total.
        let tables = [
            (["images", "kernels", "target and kind"], &self.by_target, TARGET_ROWS, 1),
            (["images", "kernels", "kind"], &self.by_kind, KIND_ROWS, 2),
            (["images", "kernels", "file"], &self.by_file, FILE_ROWS, 2),
            (
                ["copies", "instances", "template, function or variable"],
                &self.templates,
                TEMPLATE_ROWS,
                1,
            ),
            (
                ["copies", "kernels", "duplicates: further copies for one target"],
                &self.duplicates,
                DUPLICATE_ROWS,
                1,
            ),
        ];
        for (heading, groups, rows, least) in tables {
            if groups.len() >= least {
                write!(f, "\n{}", self.table(heading, groups, rows))?;
            }
        }
        match self.slim.as_deref() {
            None => Ok(()),
            Some([]) => {
                let options = "such as --arch, --drop-debug or --force-zstd";
                writeln!(f, "\ngpuld slim would save nothing without an option {options}")
            }
            Some(savings) => {
                let total = size(savings.iter().map(|&(_, bytes)| bytes).sum());
                let rows = savings
                    .iter()
                    .map(|&(cause, bytes)| vec![size(bytes), cause.describe().into()]);
                let table = Table::new(["saved", "cause"], rows);
                write!(f, "\ngpuld slim would save about {total} and lose no GPU\n{table}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_namespace_gives_way_to_the_name() {
        let name = "cub::CUB_300102_SM_750_800_860_890_900_1000_1200::detail::DeviceRadixSortOnesweepKernel";
        let expected = "cub::CUB_300102_SM_750...::detail::DeviceRadixSortOnesweepKernel";
        assert_eq!(super::short_name(name), expected);
    }
}
