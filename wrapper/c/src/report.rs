//! A call's report. Each form can take megabytes, so it is rendered when it is first asked for.

use crate::guarded;
use std::ffi::{CStr, CString};
use std::fmt::Display;
use std::sync::OnceLock;

#[derive(Clone, Copy)]
pub enum Form {
    Text,
    Json,
    Html,
}

impl Form {
    pub fn text_or_json<T: Display>(self, report: &T, json: fn(&T) -> String) -> Option<String> {
        match self {
            Self::Text => Some(report.to_string()),
            Self::Json => Some(json(report)),
            Self::Html => None,
        }
    }
}

pub struct Report {
    render: Box<dyn Fn(Form) -> Option<String> + Send + Sync>,
    /// By `Form`.
    rendered: [OnceLock<Option<CString>>; 3],
}

impl Report {
    pub fn new(render: impl Fn(Form) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { render: Box::new(render), rendered: Default::default() }
    }

    pub fn get(&self, form: Form) -> Option<&CStr> {
        let render = || Some(c_string(&guarded(|| Ok((self.render)(form))).ok()??));
        self.rendered[form as usize].get_or_init(render).as_deref()
    }
}

/// A damaged input can bring a NUL into a message, where it would hide the rest.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}
