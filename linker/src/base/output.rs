use crate::{Code, Diagnostic, Result};
use std::io;

/// Where an image goes. The linker sizes the image first and then writes each part in place.
pub trait Output: Send {
    /// Returns `size` zeroed bytes to fill. It is called at most once.
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]>;

    /// As `allocate`, for a writer that can tell when it is done with a large part.
    fn allocate_releasing(&mut self, size: usize) -> io::Result<(&mut [u8], Release)> {
        Ok((self.allocate(size)?, |_| {}))
    }
}

/// Lets a written part of the output leave the process's memory. Its contents stay.
pub type Release = fn(&mut [u8]);

impl Output for Vec<u8> {
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]> {
        self.clear();
        self.try_reserve_exact(size)?;
        self.resize(size, 0);
        Ok(self)
    }
}

/// The room for an image, or the error of a link that gets none.
pub fn reserve(output: &mut dyn Output, size: u64) -> Result<(&mut [u8], Release)> {
    output.allocate_releasing(size as usize).map_err(|error| {
        Diagnostic::error(Code::Io, format!("cannot make an output of {size} bytes: {error}"))
            .into()
    })
}
