use super::stack::on_own_stack;
use std::fmt;

/// Where each section and symbol went, and what each kernel needs. It displays as the text that
/// `gpuld link -Map` writes.
#[derive(Debug, Clone)]
pub struct Map(pub(super) Box<gpuld_linker::report::map::Map>);

impl Map {
    /// The map for programs to read, as `gpuld link -Map=FILE.json` writes it.
    pub fn to_json(&self) -> String {
        self.0.to_json()
    }
}

impl fmt::Display for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // It demangles names.
        f.write_str(&on_own_stack(|| self.0.to_string()))
    }
}
