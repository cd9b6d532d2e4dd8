//! The signals by which a program crashes.

/// Returns a crash signal's name and the message that a shell prints for it.
pub fn names(number: i32) -> Option<(&'static str, &'static str)> {
    Some(match number {
        libc::SIGILL => ("SIGILL", "Illegal instruction"),
        libc::SIGABRT => ("SIGABRT", "Aborted"),
        libc::SIGBUS => ("SIGBUS", "Bus error"),
        libc::SIGFPE => ("SIGFPE", "Floating point exception"),
        libc::SIGSEGV => ("SIGSEGV", "Segmentation fault"),
        _ => return None,
    })
}
