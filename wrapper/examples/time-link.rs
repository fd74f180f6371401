//! Prints the median time, in microseconds, to link one object in this process. `scripts/benchmark`
//! runs it as `time-link OUTPUT INPUT`, and compares the output with lld's.

use gpuld::{Input, Options};
use std::time::Instant;
use std::{env, error::Error, fs};

const ROUNDS: usize = 2001;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, output_path, path] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: time-link OUTPUT INPUT".into());
    };
    let object = fs::read(path)?;
    let link = || gpuld::link(&[Input::new(path, &object)], &Options::new());
    fs::write(output_path, link()?.bytes())?;

    let mut times = Vec::with_capacity(ROUNDS);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        link()?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{:.1}", times[ROUNDS / 2].as_secs_f64() * 1e6);
    Ok(())
}
