//! Checks whether the target's code runs, using a copy of the program with a breakpoint on each target
//! line.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use object::{Architecture, Object, ObjectSection, SectionKind};

use super::Symbols;
use crate::sandbox::{End, Finished};

/// Writes the copy with the breakpoints. Returns false if the program has none of the target's lines.
pub fn lay(program: &Path, copy: &Path, symbols: &Symbols) -> Result<bool> {
    let original = fs::read(program)?;
    let Ok(file) = object::File::parse(&*original) else { return Ok(false) };
    let trap: &[u8] = match file.architecture() {
        Architecture::Aarch64 => &[0x00, 0x00, 0x20, 0xd4],
        _ => &[0xcc],
    };
    let mut trapped = original.clone();
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let Some((offset, size)) = section.file_range() else { continue };
        let code = section.address()..section.address().saturating_add(size);
        for address in symbols.target_lines(program, code.clone()) {
            let at = (address - code.start).saturating_add(offset) as usize;
            if let Some(bytes) = trapped.get_mut(at..at.saturating_add(trap.len())) {
                bytes.copy_from_slice(trap);
            }
        }
    }
    if trapped == original {
        return Ok(false);
    }
    fs::write(copy, trapped)?;
    fs::set_permissions(copy, fs::Permissions::from_mode(0o755))?;
    Ok(true)
}

pub fn hit_breakpoint(finished: &Finished) -> bool {
    // Go's runtime catches the signal, and names it before it aborts.
    finished.end == End::Exited(128 + libc::SIGTRAP)
        || (finished.end == End::Exited(128 + libc::SIGABRT) && finished.stderr.contains("SIGTRAP"))
}
