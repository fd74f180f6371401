//! The ID of a bundle entry: `KIND-ARCH-VENDOR-OS-ENVIRONMENT-TARGETID`.
//!
//! LLVM 22 wants all four fields of the triple, even if empty. LLVM 19 lets them be left out and
//! knows the target ID by its processor's name. Both spellings are read.

use std::fmt;

/// How processors' names begin.
const PROCESSOR_PREFIXES: [&str; 3] = ["gfx", "sm_", "amdgcnspirv"];
/// LLVM takes every other vendor, such as `redhat` or `conda`, for `unknown`.
const VENDORS: [&str; 8] = ["amd", "apple", "ibm", "intel", "mesa", "nvidia", "pc", "suse"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EntryId<'a> {
    /// `host`, `hip`, `hipv4` or `openmp`.
    pub kind: &'a str,
    /// Architecture, vendor, system and environment.
    pub triple: [&'a str; 4],
    /// Such as `gfx90a:xnack+`, or empty.
    pub target_id: &'a str,
    /// Whether fields were left out, as only LLVM 19 and older allow.
    pub is_short: bool,
}

impl<'a> EntryId<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (kind, mut rest) = text.split_once('-').unwrap_or((text, ""));
        let mut id = Self { kind, triple: [""; 4], target_id: "", is_short: false };
        for (index, field) in id.triple.iter_mut().enumerate() {
            if PROCESSOR_PREFIXES.iter().any(|prefix| rest.starts_with(prefix)) {
                id.is_short = true;
                break;
            }
            id.is_short |= index < 3 && !rest.contains('-');
            (*field, rest) = rest.split_once('-').unwrap_or((rest, ""));
        }
        // LLVM 23 also calls it `amdgpu`, perhaps with a version, but the HIP runtime knows only this.
        if id.triple[0].starts_with("amdgpu") {
            id.triple[0] = "amdgcn";
        }
        Self { target_id: rest, ..id }
    }

    pub fn is_host(&self) -> bool {
        self.kind == "host"
    }

    /// `hip` and `hipv4` once stood for code object versions, and now mean the same.
    pub fn is_hip(&self) -> bool {
        matches!(self.kind, "hip" | "hipv4")
    }

    pub fn processor(&self) -> &'a str {
        self.target_id.split(':').next().unwrap_or_default()
    }

    /// Settings such as `xnack+`.
    pub fn features(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.target_id.split(':').skip(1)
    }

    /// Whether an entry with this ID is what `target` asks for: the same runtime, triple and
    /// processor, and no feature set otherwise than `target` sets it.
    pub fn serves(&self, target: &Self, hip_is_openmp: bool) -> bool {
        let is_like_hip = |id: &Self| id.is_hip() || (hip_is_openmp && id.kind == "openmp");
        (self.kind == target.kind || (is_like_hip(self) && is_like_hip(target)))
            && self.canonical_triple() == target.canonical_triple()
            && self.processor() == target.processor()
            && self.features().all(|feature| target.features().any(|set| set == feature))
    }

    /// Two IDs for one processor between which a runtime could not choose, because the second sets
    /// a feature that the first leaves open.
    pub fn conflict(ids: &[Self]) -> Option<(Self, Self)> {
        let group = |id: &Self| (id.kind, id.canonical_triple(), id.processor());
        let name = |feature: &'a str| feature.trim_end_matches(['+', '-']);
        let mut ids = ids.to_vec();
        ids.sort_by_key(|id| (group(id), id.target_id));
        ids.chunk_by(|a, b| group(a) == group(b)).find_map(|ids| {
            let is_open = |feature| ids[0].features().all(|set| name(set) != name(feature));
            Some((ids[0], *ids.iter().find(|id| id.features().any(is_open))?))
        })
    }

    fn canonical_triple(&self) -> [&'a str; 4] {
        let [arch, vendor, system, environment] =
            self.triple.map(|field| if field == "unknown" { "" } else { field });
        let vendor = if VENDORS.contains(&vendor) { vendor } else { "" };
        [arch, vendor, system, if system == "amdhsa" { "" } else { environment }]
    }
}

/// The spelling that is stored, as the LLVM that accepts the ID would store it. The HIP runtime
/// compares text, and wants the environment after `amdhsa` empty.
impl fmt::Display for EntryId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [arch, vendor, system, environment] = self
            .triple
            .map(|field| if field.is_empty() && !self.is_short { "unknown" } else { field });
        let environment = if system == "amdhsa" { "" } else { environment };
        write!(f, "{}-{arch}-{vendor}-{system}-{environment}-{}", self.kind, self.target_id)
    }
}

#[cfg(test)]
mod tests {
    use super::EntryId;

    #[test]
    fn both_spellings_are_stored_as_their_llvm_stores_them() {
        for (given, stored) in [
            ("host-x86_64-unknown-linux", "host-x86_64-unknown-linux--"),
            ("host-x86_64-pc-linux-gnu", "host-x86_64-pc-linux-gnu-"),
            ("hip-amdgcn-amd-amdhsa-gfx90a:xnack-", "hip-amdgcn-amd-amdhsa--gfx90a:xnack-"),
            ("hip-amdgcn-amd-amdhsa-unknown-gfx9-generic", "hip-amdgcn-amd-amdhsa--gfx9-generic"),
            ("hip-amdgpu9.0a-amd-amdhsa--gfx90a", "hip-amdgcn-amd-amdhsa--gfx90a"),
            ("hip-spirv64----generic", "hip-spirv64-unknown-unknown-unknown-generic"),
            ("openmp-nvptx64-nvidia-cuda-sm_80", "openmp-nvptx64-nvidia-cuda--sm_80"),
        ] {
            assert_eq!(EntryId::parse(given).to_string(), stored);
        }
    }

    #[test]
    fn an_open_feature_serves_either_setting_but_not_the_reverse() {
        let open = EntryId::parse("hipv4-amdgcn-amd-amdhsa--gfx90a");
        let set = EntryId::parse("hip-amdgcn-amd-amdhsa-gfx90a:xnack+");
        assert!(open.serves(&set, false) && !set.serves(&open, false));
    }
}
