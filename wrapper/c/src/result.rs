//! `gpuld_result`: everything that a call gives back, converted for C.

use crate::report::{Form, Report, c_string};
use gpuld::{Code, Inspection, Locations, Map, Output, Severity, Slimmed, Verdict};
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

const GPULD_WARNING: c_int = 1;
const GPULD_ERROR: c_int = 2;

#[derive(Debug, Clone)]
pub enum Failure {
    Refused(gpuld::Error),
    /// What the caller gave a null pointer for.
    Null(&'static str),
    Panic(String),
}

impl From<gpuld::Error> for Failure {
    fn from(error: gpuld::Error) -> Self {
        Self::Refused(error)
    }
}

/// `gpuld_diagnostic`
#[repr(C)]
pub struct Diagnostic {
    severity: c_int,
    code: *const c_char,
    pub text: *const c_char,
    message: *const c_char,
    file: *const c_char,
    symbol: *const c_char,
    help: *const c_char,
    notes: *const *const c_char,
    note_count: usize,
}

#[derive(Default)]
pub struct Outcome {
    is_ok: bool,
    /// The call has succeeded, and its command would exit with an error all the same.
    has_findings: bool,
    bytes: Option<Vec<u8>>,
    report: Option<Report>,
    map_text: Option<CString>,
    map_json: Option<CString>,
    diagnostics: Vec<Diagnostic>,
    /// What the diagnostics point to. Growing these vectors does not move what their items hold.
    strings: Vec<CString>,
    note_lists: Vec<Vec<*const c_char>>,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let outcome = Self::new(output.diagnostics(), output.map());
        Self { is_ok: true, bytes: Some(output.into_bytes()), ..outcome }
    }
}

impl From<Slimmed> for Outcome {
    fn from(slimmed: Slimmed) -> Self {
        let (text, json) = (slimmed.to_string(), slimmed.to_json());
        let outcome = Self::new(slimmed.diagnostics(), None).with_report(move |form| match form {
            Form::Text => Some(text.clone()),
            Form::Json => Some(json.clone()),
            Form::Html => None,
        });
        Self { bytes: Some(slimmed.into_bytes()), ..outcome }
    }
}

impl From<Inspection> for Outcome {
    fn from(inspection: Inspection) -> Self {
        Self::new(inspection.diagnostics(), None).with_report(move |form| match form {
            Form::Text => Some(inspection.to_string()),
            Form::Json => Some(inspection.to_json()),
            Form::Html => Some(inspection.to_html()),
        })
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        let outcome = Self::new(verdict.diagnostics(), None);
        Self { has_findings: !verdict.passed(), ..outcome }
            .with_report(move |form| form.text_or_json(&verdict, Verdict::to_json))
    }
}

impl From<Locations> for Outcome {
    fn from(locations: Locations) -> Self {
        let outcome = Self::new(locations.diagnostics(), None);
        let has_findings = outcome.diagnostics.iter().any(|found| found.severity == GPULD_ERROR);
        Self { has_findings, ..outcome }
            .with_report(move |form| form.text_or_json(&locations, Locations::to_json))
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        let (code, message) = match failure {
            Failure::Refused(error) => return Self::new(error.diagnostics(), error.map()),
            Failure::Null(what) => (Code::Usage, format!("{what} is NULL")),
            Failure::Panic(text) => (Code::Internal, format!("gpuld has a defect: {text}")),
        };
        let mut outcome = Self::default();
        let error = outcome.error(code, &message, &format!("error: {message}"));
        outcome.diagnostics.push(error);
        outcome
    }
}

impl Outcome {
    fn new(diagnostics: &[gpuld::Diagnostic], map: Option<&Map>) -> Self {
        let mut outcome = Self {
            map_text: map.map(|map| c_string(&map.to_string())),
            map_json: map.map(|map| c_string(&map.to_json())),
            ..Self::default()
        };
        outcome.diagnostics =
            diagnostics.iter().map(|diagnostic| outcome.convert(diagnostic)).collect();
        outcome
    }

    /// Makes it the outcome of a call that has succeeded.
    fn with_report(self, render: impl Fn(Form) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { is_ok: true, report: Some(Report::new(render)), ..self }
    }

    fn convert(&mut self, from: &gpuld::Diagnostic) -> Diagnostic {
        let [file, symbol, help] = [from.file(), from.symbol(), from.help()]
            .map(|text| text.map_or(ptr::null(), |text| self.keep(text)));
        let list: Vec<_> = from.notes().map(|note| self.keep(note)).collect();
        let (notes, note_count) = (list.as_ptr(), list.len());
        self.note_lists.push(list);
        let severity = if from.severity() == Severity::Error { GPULD_ERROR } else { GPULD_WARNING };
        let plain = self.error(from.code(), from.message(), &from.to_string());
        Diagnostic { severity, file, symbol, help, notes, note_count, ..plain }
    }

    /// An error without its optional parts.
    fn error(&mut self, code: Code, message: &str, text: &str) -> Diagnostic {
        let code = serde_json::to_value(code).unwrap_or_default();
        Diagnostic {
            severity: GPULD_ERROR,
            code: self.keep(code.as_str().unwrap_or_default()),
            text: self.keep(text),
            message: self.keep(message),
            file: ptr::null(),
            symbol: ptr::null(),
            help: ptr::null(),
            notes: ptr::null(),
            note_count: 0,
        }
    }

    fn keep(&mut self, text: &str) -> *const c_char {
        self.strings.push(c_string(text));
        self.strings[self.strings.len() - 1].as_ptr()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_ok(result: Option<&Outcome>) -> bool {
    result.is_some_and(|result| result.is_ok)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_passed(result: Option<&Outcome>) -> bool {
    result.is_some_and(|result| result.is_ok && !result.has_findings)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_data(result: Option<&Outcome>) -> *const u8 {
    result.and_then(|result| result.bytes.as_ref()).map_or(ptr::null(), Vec::as_ptr)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_size(result: Option<&Outcome>) -> usize {
    result.and_then(|result| result.bytes.as_ref()).map_or(0, Vec::len)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_map_text(result: Option<&Outcome>) -> *const c_char {
    result.and_then(|result| result.map_text.as_ref()).map_or(ptr::null(), |text| text.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_map_json(result: Option<&Outcome>) -> *const c_char {
    result.and_then(|result| result.map_json.as_ref()).map_or(ptr::null(), |text| text.as_ptr())
}

fn report(result: Option<&Outcome>, form: Form) -> *const c_char {
    result.and_then(|result| result.report.as_ref()?.get(form)).map_or(ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_text(result: Option<&Outcome>) -> *const c_char {
    report(result, Form::Text)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_json(result: Option<&Outcome>) -> *const c_char {
    report(result, Form::Json)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_html(result: Option<&Outcome>) -> *const c_char {
    report(result, Form::Html)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_diagnostic_count(result: Option<&Outcome>) -> usize {
    result.map_or(0, |result| result.diagnostics.len())
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_diagnostic(
    result: Option<&Outcome>,
    index: usize,
) -> Option<&Diagnostic> {
    result?.diagnostics.get(index)
}

#[unsafe(no_mangle)]
pub extern "C" fn gpuld_result_free(_: Option<Box<Outcome>>) {}
