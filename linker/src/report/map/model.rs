//! What a map holds. These types are also the schema of the JSON map.

use serde::Serialize;

/// The `version` field of the JSON map.
const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Map {
    /// Such as `gfx90a:xnack+` or `sm_80`.
    pub target: String,
    pub sections: Vec<Section>,
    /// The symbols that lie in no piece: absolute ones, and those that mark a place.
    pub symbols: Vec<Symbol>,
    pub kernels: Vec<Kernel>,
}

impl Map {
    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'m> {
            version: u32,
            #[serde(flatten)]
            map: &'m Map,
        }
        // Plain strings and numbers cannot fail to serialize.
        serde_json::to_string_pretty(&Versioned { version: VERSION, map: self }).unwrap_or_default()
            + "\n"
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Section {
    pub name: String,
    /// What `address` counts in: `image`, or for a cubin `global`, `constant3`, `shared`, `code`;
    /// `none` for a section that is not loaded.
    pub space: String,
    pub address: u64,
    pub size: u64,
    pub align: u64,
    pub pieces: Vec<Piece>,
}

/// An input section, or something that the linker or a script made.
#[derive(Debug, Clone, Serialize)]
pub struct Piece {
    /// `None` if no input brought it.
    pub file: Option<String>,
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub align: u64,
    pub symbols: Vec<Symbol>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Symbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Kernel {
    pub name: String,
    pub file: String,
    pub resources: Vec<Resource>,
}

/// One of a kernel's needs, over all that it calls.
#[derive(Debug, Clone, Serialize)]
pub struct Resource {
    /// `registers` (VGPRs on AMDGPU), `stack` and `shared` for both vendors; also `sgprs`, `agprs`
    /// or `barriers`.
    pub name: &'static str,
    pub value: u64,
    /// What the kernel's own object stated.
    pub declared: u64,
    /// The calls from the kernel to the function that set `value`; empty if the kernel did.
    pub set_by: Vec<String>,
    /// Why `value` is not exact, such as a recursion.
    pub note: Option<String>,
}
