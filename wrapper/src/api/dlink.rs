//! nvcc's device link with every step in memory.

use super::options::MemoryFiles;
use super::{Error, Input, Options, Output, on_own_stack, require_any};
use crate::driver;
use crate::flags::dlink;
use gpuld_linker::Files;
use indexmap::IndexMap;
use std::io;
use std::path::{Path, PathBuf};

/// Links the device code in objects from `nvcc -dc`, and in archives of them, once for each
/// architecture, as `gpuld dlink` and `nvcc -dlink` do.
///
/// The result is a relocatable object for the inputs' host, which registers the linked code with the
/// CUDA runtime. Give it to the host linker with the inputs. [`Options::dlink_flags`] chooses the
/// architectures, or asks for a fat binary instead. Code that launches kernels needs `libcudadevrt.a`
/// among the inputs, under that name.
pub fn dlink(inputs: &[Input], options: &Options) -> Result<Output, Error> {
    on_own_stack(|| {
        let files = WithInputs::new(inputs, &options.files);
        let mut request = dlink::Options::in_memory(&options.dlink_words).map_err(Error::new)?;
        request.files.extend(files.inputs.keys().cloned());
        require_any(&request.files).map_err(Error::new)?;
        request.link = options.request();
        request.compress |= options.compress;
        Output::delivered(&files, options, |environment| {
            driver::dlink::dlink(&request, environment)
        })
    })
}

/// The options' files, and the inputs under their names.
struct WithInputs<'a> {
    inputs: IndexMap<PathBuf, &'a [u8]>,
    others: &'a MemoryFiles,
}

impl<'a> WithInputs<'a> {
    /// An input whose name is taken gets its position added.
    fn new(inputs: &[Input<'a>], others: &'a MemoryFiles) -> Self {
        let mut files = Self { inputs: IndexMap::new(), others };
        for (position, input) in inputs.iter().enumerate() {
            let mut name = input.name.to_owned();
            while files.read(name.as_ref()).is_ok_and(|bytes| bytes != input.bytes)
                || files.inputs.contains_key(Path::new(&name))
            {
                name += &format!("#{position}");
            }
            files.inputs.insert(name.into(), input.bytes);
        }
        files
    }
}

impl Files for WithInputs<'_> {
    fn read(&self, path: &Path) -> io::Result<&[u8]> {
        self.inputs.get(path).map_or_else(|| self.others.read(path), |bytes| Ok(bytes))
    }

    fn exists(&self, path: &Path) -> bool {
        self.inputs.contains_key(path) || self.others.exists(path)
    }
}
