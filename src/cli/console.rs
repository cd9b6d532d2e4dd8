//! All terminal output goes through this module, which escapes untrusted text.

use std::io::{BufWriter, ErrorKind, Stdout, Write};

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;

use crate::base::text::{printable, printable_json};

const NARROWEST_TERMINAL: u16 = 40;

/// Prints a progress or error line on standard error.
pub fn say(line: &str) {
    // There is nowhere left to report a failure to.
    let _ = std::io::stderr().write_all(format!("{}\n", printable(line.trim_end())).as_bytes());
}

/// Prints a command's result on standard output.
pub fn print(text: &str) -> Result<()> {
    write_out(&printable(text))
}

/// On a terminal, breaks long lines between words and indents what is carried over.
pub fn wrap(text: &str) -> String {
    let width = rustix::termios::tcgetwinsize(std::io::stdout()).map_or(0, |size| size.ws_col);
    if width < NARROWEST_TERMINAL {
        return text.to_owned();
    }
    let fill = |line: &str| {
        let indent = " ".repeat(line.len() - line.trim_start().len() + 4);
        let options = textwrap::Options::new(width.into()).subsequent_indent(&indent);
        textwrap::fill(line, options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
    };
    text.lines().map(fill).collect()
}

pub fn print_json(json: String) -> Result<()> {
    write_out(&(printable_json(&json) + "\n"))
}

/// Prints a long answer as it is made. `write` must hand over whole characters.
pub fn stream(is_json: bool, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let escape = if is_json { printable_json } else { printable };
    let mut out = Escaped { escape, to: BufWriter::new(std::io::stdout()) };
    unless_closed(write(&mut out).and_then(|()| Ok(out.flush()?)))
}

struct Escaped {
    escape: fn(&str) -> String,
    to: BufWriter<Stdout>,
}

impl Write for Escaped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.to.write_all((self.escape)(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.to.flush()
    }
}

fn write_out(text: &str) -> Result<()> {
    unless_closed(std::io::stdout().write_all(text.as_bytes()).map_err(Into::into))
}

fn unless_closed(written: Result<()>) -> Result<()> {
    match written.as_ref().err().and_then(|error| error.downcast_ref()).map(std::io::Error::kind) {
        // A reader such as `head` closed the pipe, which is not an error.
        Some(ErrorKind::BrokenPipe) => Ok(()),
        _ => written.context("cannot write to standard output"),
    }
}

/// Sets up logging. `STAKEOUT_LOG=debug` shows every command that the sandbox runs.
pub fn start_logging(show_events: bool) {
    let usual = if show_events { LevelFilter::INFO } else { LevelFilter::WARN };
    let level =
        std::env::var("STAKEOUT_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(usual);
    let format = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_level(false)
        .without_time();
    format.with_writer(std::io::stderr).log_internal_errors(false).init();
}
