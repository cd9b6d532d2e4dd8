//! The signals by which a program crashes.

/// The name of a signal by which a program crashes, and a shell's words for it.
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
