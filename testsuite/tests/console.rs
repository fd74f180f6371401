//! What every command shows on a console: its help, and colour.

use gpuld_testsuite::{Outcome, Sandbox, executable};
use rustix::pty::{self, OpenptFlags};
use std::fs::File;
use std::io::Read;

#[test]
fn each_command_has_short_help_with_an_example() {
    const MOST_LINES: usize = 45;
    let sandbox = Sandbox::empty();
    let overview = sandbox.gpuld("--help").succeeds();
    assert!(overview.contains("Example:\n  gpuld "));
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"link") && commands.contains(&"script"), "{overview}");
    for command in commands {
        let help = sandbox.gpuld(&format!("{command} --help")).succeeds();
        let examples = help.split_once("\nExample").unwrap_or_default().1;
        assert!(examples.contains(&format!("gpuld {command} ")), "no example:\n{help}");
        assert!(help.lines().count() <= MOST_LINES, "too long:\n{help}");
    }
}

/// What a failing link writes to a terminal.
fn error_on_terminal(no_color: &str) -> String {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let terminal = pty::ptsname(&screen, Vec::new()).unwrap().into_string().unwrap();
    let sandbox = Sandbox::empty();
    let mut command = sandbox.command(executable());
    command.args(["link", "missing.o"]).env("NO_COLOR", no_color).env("TERM", "xterm");
    command.stderr(File::options().write(true).open(terminal).unwrap());
    Outcome::of(&mut command).fails_with(&[]);
    drop(command);
    let mut shown = Vec::new();
    // The end of a terminal's output is reported as an error.
    let _ = File::from(screen).read_to_end(&mut shown);
    String::from_utf8(shown).unwrap()
}

#[test]
fn diagnostics_have_colour_on_a_terminal_only() {
    let piped = Sandbox::empty().gpuld("link missing.o").fails_with(&["missing.o"]);
    assert!(!piped.contains('\x1b'), "{piped}");
    assert!(error_on_terminal("").contains("\x1b[1;31merror:"));
    assert_eq!(error_on_terminal("1").replace("\r\n", "\n"), piped);
}
