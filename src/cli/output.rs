//! Writes to standard output. `println!` would panic once its reader has gone.

use std::io::{self, Write};

use crate::text::clean;

const MAX_LINE_BYTES: usize = 4096;

/// Our own text, as it is.
pub fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())
}

/// One line about a command's progress, which may quote a cluster. The command goes on if nobody reads it.
pub fn say(line: impl AsRef<str>) {
    _ = print(&(clean(line.as_ref(), MAX_LINE_BYTES) + "\n"));
}

/// The same on standard error, for what a script must not take for the result.
pub fn warn(line: impl AsRef<str>) {
    _ = writeln!(io::stderr(), "{}", clean(line.as_ref(), MAX_LINE_BYTES));
}

/// As with `jobferry crds | head`.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
