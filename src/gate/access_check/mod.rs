//! Checks a reproducer's source for private access: ways into the target that no ordinary caller has.
//!
//! Compilers refuse some of these, and Foundry's cheat codes are detected as they are called.
//! The rest are found in the source, so this stops mistakes and short cuts, but not deliberate obfuscation.

mod source;

use std::path::Path;

use anyhow::Result;

use crate::base::text;
use crate::lang::{self, Project};
use crate::record::{Reason, Reproducer};
use crate::syntax::{self, lists};
use crate::toolchain::Refusal;
pub use source::{Source, Target, start};

/// A byte offset in a reproducer's source, and what the reproducer does there.
pub type Violation = (usize, String);

/// How one language's reproducers are checked.
pub struct AccessRules {
    /// Returns the first private access in a file.
    pub read: fn(&Source, &Target) -> Option<Violation>,
    /// The extensions of files that are built along with the entry even if nothing imports them.
    pub built_by_folder: &'static str,
}

pub fn check(reproducer: &Reproducer, project: &dyn Project) -> Result<(), Refusal> {
    let spec = &reproducer.spec;
    // With `bin`, the reproducer's files are only input for one of the target's programs.
    if spec.bin.is_some() {
        return Ok(());
    }
    let (checkout, toolchain) = (project.checkout(), spec.toolchain);
    let target = Target { checkout, project: project.id(), own_files: &reproducer.files };
    for (name, bytes) in &reproducer.files {
        // An interpreter runs the entry whatever its extension, so the entry is read as the
        // toolchain's language.
        let usual = lang::of_toolchain(toolchain).dialects.first().filter(|_| *name == spec.entry);
        let extension = match usual {
            Some(dialect) => dialect.extensions.split(' ').next(),
            None => Path::new(name).extension().and_then(|extension| extension.to_str()),
        };
        let extension = extension.unwrap_or_default();
        let path = format!("{name}.{extension}");
        let Some(rules) = lang::of_file(&path).and_then(|language| language.access.as_ref()) else {
            continue;
        };
        // Other files are skipped even if they are in the target's language, since they may be test input.
        let is_code = *name == spec.entry
            || lists(rules.built_by_folder, extension)
            || is_named_in_code(name, reproducer);
        let text = is_code.then(|| String::from_utf8_lossy(bytes).into_owned());
        let Some(source) = text.and_then(|text| Source::new(&path, text)) else { continue };
        if let Some((at, what)) = touches_probe(&source).or_else(|| (rules.read)(&source, &target))
        {
            let line = text::line_at(&source.text, at);
            let quoted = source.text.lines().nth(line - 1).unwrap_or_default();
            let detail = format!("it {what} ({name}:{line}), which an ordinary caller does not");
            return Err(Refusal::new(Reason::PrivateAccess, detail, text::one_line(quoted, 200)));
        }
    }
    Ok(())
}

/// Whether any of the reproducer's files imports or includes the file `name`.
fn is_named_in_code(name: &str, reproducer: &Reproducer) -> bool {
    let stem = regex::escape(syntax::module_names(name).last().unwrap_or_default());
    let import = format!(
        r"\b(?:import|from|require|include|mod|path|__import__|import_module)\b.*\b{stem}\b"
    );
    let Ok(import) = regex::bytes::Regex::new(&import) else { return true };
    reproducer.files.values().any(|bytes| import.is_match(bytes))
}

fn touches_probe(source: &Source) -> Option<Violation> {
    let at = source.text.to_ascii_lowercase().find("stakeout_probe")?;
    Some((at, "touches the gate's probe".to_owned()))
}
