//! What was written against the first release keeps working.
//!
//! `cases/first-release/record` took the header, the files and the results from that release. If a
//! test here fails, mend the product; change a recorded result only if that result was wrong.

mod commands;
mod interfaces;

use gpuld_testsuite::{Sandbox, case_path};

/// Holds the recorded files, and the few that the options name.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::copy_of("first-release/recorded");
    for script in ["budget-amdgpu.ld", "budget-cuda.ld"] {
        sandbox.write(script, text(script));
    }
    for (name, contents) in NAMED_FILES {
        sandbox.write(name, contents);
    }
    sandbox
}

const NAMED_FILES: [(&str, &str); 4] = [
    ("empty", ""),
    ("names", "{ saxpy; };\n"),
    ("libnone.a", "!<arch>\n"),
    ("maps", "1000-2000 rw-p 0 00:00 0\n"),
];

fn text(name: &str) -> String {
    std::fs::read_to_string(case_path("first-release").join(name)).unwrap()
}

/// Each command of the file `options`, with the options that it accepts.
fn accepted_options() -> Vec<(String, Vec<String>)> {
    let command = |part: &str| {
        let (command, options) = part.split_once('\n').unwrap();
        (command.to_owned(), shlex::split(options).unwrap())
    };
    text("options").split("\n$ ").skip(1).map(command).collect()
}
