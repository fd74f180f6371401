//! Which code a GPU picks. Where a runtime's rule is in doubt, both candidates stay.

use gpuld_formats::cuda::{Arch, Variant};

/// Tegra's chips. NVIDIA promises no binary compatibility to or from them.
const INTEGRATED: [u16; 6] = [53, 62, 72, 87, 88, 101];

/// Whether a GPU takes some code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    Maybe,
    Sure,
}

/// A cubin runs on its own chip and on later ones of the same major version, unless it has `a`.
pub fn cubin_fit(code: Arch, gpu: u16) -> Fit {
    // CUDA 13 renamed sm_101 to sm_110.
    let is_renamed = matches!((code.sm, gpu), (101, 110) | (110, 101));
    let is_later = code.variant != Variant::Specific && code.sm < gpu && code.sm / 10 == gpu / 10;
    let is_integrated = INTEGRATED.contains(&code.sm) || INTEGRATED.contains(&gpu);
    if code.sm == gpu || is_later && !is_integrated {
        Fit::Sure
    } else if is_later || is_renamed {
        Fit::Maybe
    } else {
        Fit::No
    }
}

/// For PTX and LTO IR, which are compiled for the GPU.
pub fn source_fit(code: Arch, gpu: u16) -> Fit {
    match code.compiles_for(Arch { sm: gpu, variant: Variant::Specific }) {
        true if code.variant == Variant::Family && cubin_fit(code, gpu) != Fit::Sure => Fit::Maybe,
        true => Fit::Sure,
        false => cubin_fit(code, gpu).min(Fit::Maybe),
    }
}

/// Of some entries' numbers and architectures, those that a GPU may pick: the newest that it surely
/// takes, and any newer one that it may take. Also returns the best fit.
pub fn nearest(
    entries: impl Iterator<Item = (usize, Arch)> + Clone,
    fit: impl Fn(Arch) -> Fit,
) -> (Vec<usize>, Fit) {
    let archs = entries.clone().map(|(_, arch)| arch);
    let newest_sure =
        archs.clone().filter(|&arch| fit(arch) == Fit::Sure).map(|arch| arch.sm).max();
    let picked = entries.filter(|&(_, arch)| fit(arch) != Fit::No && Some(arch.sm) >= newest_sure);
    (picked.map(|(index, _)| index).collect(), archs.map(&fit).max().unwrap_or(Fit::No))
}

/// How a GPU is served by AMDGPU code. The HIP runtime prefers the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Native,
    Generic,
    Spirv,
}

/// A processor with each feature set one way, as the runtime sees a device.
pub struct AmdDevice<'g> {
    processor: &'g str,
    features: [&'static str; 2],
}

impl<'g> AmdDevice<'g> {
    /// Every device that a target ID stands for. A feature that it leaves open can be set either way.
    pub fn all(target_id: &'g str) -> impl Iterator<Item = Self> {
        let (processor, features) = split(target_id);
        let settings = ["xnack+", "xnack-"]
            .into_iter()
            .flat_map(|xnack| ["sramecc+", "sramecc-"].map(|sramecc| [xnack, sramecc]));
        settings
            .filter(move |settings| features.clone().all(|feature| settings.contains(&feature)))
            .map(move |features| Self { processor, features })
    }

    /// `None` if the device cannot run code with this target ID.
    pub fn rank(&self, code: &str) -> Option<Rank> {
        let (processor, mut features) = split(code);
        // A feature that is new to us may be set as the code wants it.
        let is_known =
            |feature: &str| ["xnack", "sramecc"].iter().any(|name| feature.starts_with(name));
        if features.any(|feature| is_known(feature) && !self.features.contains(&feature)) {
            None
        } else if processor == self.processor {
            Some(Rank::Native)
        } else if Some(processor) == generic_processor(self.processor) {
            Some(Rank::Generic)
        } else {
            (processor == "amdgcnspirv").then_some(Rank::Spirv)
        }
    }
}

fn split(target_id: &str) -> (&str, impl Iterator<Item = &str> + Clone) {
    let mut parts = target_id.split(':');
    (parts.next().unwrap_or_default(), parts)
}

fn generic_processor(processor: &str) -> Option<&'static str> {
    let model = processor.strip_prefix("gfx")?;
    // The last digit counts the chips of one design.
    Some(match (model, model.get(..model.len().checked_sub(1)?)?) {
        ("900" | "902" | "904" | "906" | "909" | "90c", _) => "gfx9-generic",
        ("940" | "941" | "942" | "950", _) => "gfx9-4-generic",
        (_, "101") => "gfx10-1-generic",
        (_, "103") => "gfx10-3-generic",
        (_, "110" | "115") => "gfx11-generic",
        (_, "117") => "gfx11-7-generic",
        (_, "120") => "gfx12-generic",
        (_, "125") => "gfx12-5-generic",
        (_, "131") => "gfx13-generic",
        _ => return None,
    })
}

/// What a bundle entry or an offload binary is for, by the name of its processor.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Nvidia(Arch),
    Amd(&'a str),
    /// The host, or code that names no processor.
    Other,
}

impl<'a> Target<'a> {
    pub fn named(target_id: &'a str) -> Self {
        if target_id.starts_with("gfx") || target_id.starts_with("amdgcnspirv") {
            return Self::Amd(target_id);
        }
        target_id.parse().map_or(Self::Other, Self::Nvidia)
    }
}
