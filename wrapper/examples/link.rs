//! Links device code of either vendor in this process, and prints the map.
//!
//! ```text
//! cargo run --example link saxpy.hsaco wrapper/examples/saxpy/*.o
//! cargo run --example link saxpy.cubin wrapper/examples/saxpy/*.cubin
//! ```

use gpuld::{Input, Options};
use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (output_path, paths) = arguments.split_first().ok_or("usage: link OUTPUT INPUT...")?;
    // A compiler would have these bytes in memory already.
    let objects = paths.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let inputs: Vec<_> =
        paths.iter().zip(&objects).map(|(path, bytes)| Input::new(path, bytes)).collect();

    let options = Options::new().flags(["--no-undefined"])?.map(true);
    let output = gpuld::link(&inputs, &options)?;

    for warning in output.diagnostics() {
        eprintln!("{warning}");
    }
    if let Some(map) = output.map() {
        print!("{map}");
    }
    Ok(fs::write(output_path, output.bytes())?)
}
