use std::io;

/// Where an image goes. The linker sizes the image first and then writes each part in place.
pub trait Output {
    /// Returns `size` zeroed bytes to fill. It is called at most once.
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]>;
}

impl Output for Vec<u8> {
    fn allocate(&mut self, size: usize) -> io::Result<&mut [u8]> {
        self.clear();
        self.try_reserve_exact(size)?;
        self.resize(size, 0);
        Ok(self)
    }
}
