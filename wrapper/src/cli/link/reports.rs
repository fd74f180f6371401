//! What a link writes besides its image: the map, explanations, dependencies and a profile.

use crate::cli::console;
use crate::sys::write_file;
use gpuld_linker::base::workers::Span;
use gpuld_linker::{Diagnostic, Report, Result, Severity};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MapFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Default)]
pub struct Reports {
    pub map_file: Option<PathBuf>,
    pub print_map: bool,
    pub map_format: Option<MapFormat>,
    pub why_extract: Option<PathBuf>,
    pub dependency_file: Option<PathBuf>,
    pub time_trace: Option<PathBuf>,
    pub verbose: bool,
    pub fatal_warnings: bool,
    pub no_warnings: bool,
    pub error_limit: Option<usize>,
}

impl Reports {
    /// Drops warnings or makes errors of them, as asked.
    pub fn grade(&self, diagnostics: &mut Vec<Diagnostic>) {
        if self.no_warnings {
            diagnostics.retain(|diagnostic| diagnostic.severity == Severity::Error);
        } else if self.fatal_warnings {
            diagnostics.iter_mut().for_each(|diagnostic| diagnostic.severity = Severity::Error);
        }
    }

    /// These are written even for a failed link: that is when they are needed most.
    pub fn write(&self, report: &Report) -> Result<()> {
        if !report.explanations.is_empty() {
            console::print(report.explanations.join("\n") + "\n")?;
        }
        if let Some(path) = &self.why_extract {
            let rows: String = report.extractions.iter().map(|row| row.join("\t") + "\n").collect();
            write_file(path, &[b"reference\textracted\tsymbol\n", rows.as_bytes()])?;
        }
        if let Some(map) = &report.map {
            let render = |implied| match self.map_format.unwrap_or(implied) {
                MapFormat::Text => map.to_string(),
                MapFormat::Json => map.to_json(),
            };
            if let Some(path) = &self.map_file {
                let is_json = path.extension().is_some_and(|extension| extension == "json");
                write_file(
                    path,
                    &[render(if is_json { MapFormat::Json } else { MapFormat::Text }).as_bytes()],
                )?;
            }
            if self.print_map {
                console::print(render(MapFormat::Text))?;
            }
        }
        self.time_trace.iter().try_for_each(|path| write_trace(path, &report.spans))
    }
}

/// A make rule, with an empty rule for each input so that deleting one does not break the build.
pub fn write_dependencies(path: &Path, target: &Path, inputs: &[&Path]) -> Result<()> {
    let escaped = |path: &Path| {
        let mut text = Vec::new();
        for &byte in path.as_os_str().as_bytes() {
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
    write_file(path, &[&rule, b"\n"])
}

/// Chrome's trace event format, which Perfetto and speedscope open too.
pub fn write_trace(path: &Path, spans: &[Span]) -> Result<()> {
    let Some(start) = spans.iter().map(|span| span.start).min() else { return Ok(()) };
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
    let trace = serde_json::json!({ "traceEvents": events.collect::<Vec<_>>() });
    write_file(path, &[trace.to_string().as_bytes(), b"\n"])
}
