//! What a link writes besides its image: the map, explanations, dependencies and a profile.

use crate::flags::link::{MapFormat, Request};
use gpuld_formats::names::demangle;
use gpuld_linker::Report;
use gpuld_linker::base::path::joined;
use gpuld_linker::base::text::Escaped;
use gpuld_linker::base::workers::Span;
use gpuld_linker::report::map::{Map, Resource};
use std::path::{Path, PathBuf};

pub struct SideFile {
    /// `-` stands for standard output.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl SideFile {
    pub fn new(path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { path: path.into(), bytes: bytes.into() }
    }
}

pub(super) fn of_link(request: &Request, report: &Report) -> Vec<SideFile> {
    let (reports, mut files) = (&request.reports, Vec::new());
    if !report.explanations.is_empty() {
        let lines = report.explanations.iter().map(|line| format!("{}\n", Escaped::text(line)));
        files.push(SideFile::new("-", String::from_iter(lines)));
    }
    if let Some(path) = &reports.why_extract {
        let rows = String::from_iter(report.extractions.iter().map(|row| {
            let [referrer, member, symbol] = row.each_ref().map(Escaped::text);
            format!("{referrer}\t{member}\t{symbol}\n")
        }));
        files.push(SideFile::new(path, format!("reference\textracted\tsymbol\n{rows}")));
    }
    let printed = reports.print_map.then(|| PathBuf::from("-"));
    for path in reports.map_file.iter().chain(&printed) {
        let is_json = reports
            .map_format
            .map_or(path.extension() == Some("json".as_ref()), |format| format == MapFormat::Json);
        let render = |map: &Map| if is_json { map.to_json() } else { map.to_string() };
        files.extend(report.map.as_ref().map(|map| SideFile::new(path, render(map))));
    }
    if let Some(path) = &reports.time_trace {
        let unnamed = path.as_os_str().is_empty().then(|| joined(request.output(), ".time-trace"));
        files.extend(
            trace(&report.spans).map(|text| SideFile::new(unnamed.unwrap_or(path.into()), text)),
        );
    }
    files
}

/// For one of several links with the same options: `app.map` becomes `app.sm_80.map`.
pub fn add_target(path: &mut PathBuf, target: impl ToString) {
    if path != Path::new("-") && !path.starts_with("/dev") {
        let extension = path.extension().map(|extension| joined(".", extension));
        path.set_extension(joined(target.to_string(), extension.unwrap_or_default()));
    }
}

/// What `nvcc --resource-usage` shows of a link.
pub fn statistics(map: &Map) -> String {
    let total = |space: &str| -> u64 {
        map.sections
            .iter()
            .filter(|section| section.space == space)
            .map(|section| section.size)
            .sum()
    };
    let (global, constant) = (total("global"), total("constant3"));
    let mut text = format!("gpuld: info: {global} bytes gmem, {constant} bytes cmem[3]\n");
    let need = |resource: &Resource| match resource.note {
        Some(_) => format!("unknown {}", resource.name),
        None => format!("{} {}", resource.value, resource.name),
    };
    for kernel in &map.kernels {
        let needs = Vec::from_iter(kernel.resources.iter().map(need)).join(", ");
        let name = demangle(kernel.name.as_bytes());
        text += &format!("gpuld: info: {} uses {needs}\n", Escaped::text(&name));
    }
    text
}

/// A make rule, with an empty rule for each input so that deleting one does not break the build.
pub fn dependency_rule(target: &Path, inputs: &[&Path]) -> Vec<u8> {
    let escaped = |path: &Path| {
        let mut text = Vec::new();
        for &byte in path.as_os_str().as_encoded_bytes() {
            match byte {
                b' ' | b'#' | b':' => text.push(b'\\'),
                b'$' => text.push(b'$'),
                _ => {}
            }
            text.push(byte);
        }
        text
    };
    let mut rule = escaped(target);
    rule.push(b':');
    inputs.iter().for_each(|input| rule.extend([&b" \\\n "[..], &escaped(input)].concat()));
    inputs.iter().for_each(|input| rule.extend([&b"\n\n"[..], &escaped(input), b":"].concat()));
    rule.push(b'\n');
    rule
}

/// Chrome's trace event format, which Perfetto and speedscope open too.
fn trace(spans: &[Span]) -> Option<String> {
    let start = spans.iter().map(|span| span.start).min()?;
    let mut spans = spans.to_vec();
    spans.sort_by_key(|span| span.start);
    // Phases that overlap without nesting ran side by side, and get a track each.
    let mut tracks: Vec<Vec<std::time::Instant>> = Vec::new();
    let events = spans.iter().map(|span| {
        let end = span.start + span.duration;
        tracks.iter_mut().for_each(|open| open.retain(|&until| until > span.start));
        let fitting = tracks.iter().position(|open| open.last().is_none_or(|&until| until >= end));
        let track = fitting.unwrap_or(tracks.len());
        tracks.resize(tracks.len().max(track + 1), Vec::new());
        tracks[track].push(end);
        let [at, length] = [span.start - start, span.duration].map(|time| time.as_micros() as u64);
        serde_json::json!({ "name": span.name, "ph": "X", "pid": 1, "tid": track, "ts": at, "dur": length })
    });
    Some(format!("{}\n", serde_json::json!({ "traceEvents": events.collect::<Vec<_>>() })))
}
