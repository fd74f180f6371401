//! Sharing the machine with the other jobs of a parallel `make`.
//!
//! Make keeps one byte in a pipe for each job that may still start. We open that pipe anew by its
//! path rather than adopt the inherited descriptors: that needs no `unsafe`, and lets us read
//! without blocking while make's own end stays as it is.

use rustix::fs::{Mode, OFlags};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::num::NonZeroUsize;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

/// Tokens of make's jobserver, which go back to it when this is dropped.
pub struct Jobs {
    pipe: File,
    tokens: Vec<u8>,
}

impl Drop for Jobs {
    fn drop(&mut self) {
        // The pipe had room for these before; if it is gone, so is make.
        let _ = self.pipe.write_all(&self.tokens);
    }
}

/// Under a jobserver, sets `threads` to one for the token that this process was started with plus
/// one for each that is free right now. An explicit thread count is left alone.
pub fn claim(threads: &mut Option<NonZeroUsize>) -> Option<Jobs> {
    let flags = std::env::var("MAKEFLAGS").ok().filter(|_| threads.is_none())?;
    let path = pipe_path(&flags)?;
    // Before 4.4, make closes the pipe for commands that are not marked with `+`.
    fs::metadata(&path).ok().filter(|metadata| metadata.file_type().is_fifo())?;
    let pipe =
        rustix::fs::open(&path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    let mut pipe = File::from(pipe.ok()?);
    let mut tokens =
        vec![0; std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1)];
    let count = pipe.read(&mut tokens).unwrap_or(0);
    tokens.truncate(count);
    *threads = NonZeroUsize::new(1 + count);
    Some(Jobs { pipe, tokens })
}

/// `--jobserver-auth=fifo:PATH` from make 4.4 on, and `--jobserver-auth=READ,WRITE` before.
fn pipe_path(flags: &str) -> Option<PathBuf> {
    let auth = flags.split(' ').rev().find_map(|flag| flag.strip_prefix("--jobserver-auth="))?;
    if let Some(path) = auth.strip_prefix("fifo:") {
        return Some(path.into());
    }
    let descriptor: u32 = auth.split_once(',')?.0.parse().ok()?;
    Some(format!("/proc/self/fd/{descriptor}").into())
}

#[cfg(test)]
mod tests {
    use super::pipe_path;

    #[test]
    fn finds_the_pipe_in_both_styles() {
        assert_eq!(pipe_path("s -j8 --jobserver-auth=3,4").unwrap(), *"/proc/self/fd/3");
        assert_eq!(
            pipe_path("--jobserver-auth=3,4 --jobserver-auth=fifo:/run/make").unwrap(),
            *"/run/make"
        );
        assert_eq!(pipe_path("-j8 --jobserver-auth=-2,-2"), None);
    }
}
