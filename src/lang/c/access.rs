//! Finds the private access in a C or C++ reproducer that the compiler lets through.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::build::Layout;
use super::{FUZZ_TARGET, compile, paths};
use crate::base::text::{self, pattern};
use crate::gate::access_check::{Source, Target, Violation, start};

pub fn read(source: &Source, target: &Target) -> Option<Violation> {
    let includes = pattern(r#"(?m)^\s*#\s*include\s*["<]([^">]+)"#);
    let is_private =
        pattern(r"\.(?:c|cc|cpp|cxx)$|(?:^|[/_-])(?:internal|private|priv)s?(?:[/_.-]|$)");
    let is_own = |name: &str| {
        target.own_files.keys().any(|own| Path::new(own).ends_with(name.trim_start_matches("./")))
    };
    let is_harness = |name: &str| is_fuzz_target(target.checkout, &target.checkout.join(name));
    let found = includes.captures_iter(&source.uncommented).find(|found| {
        is_private.is_match(&found[1]) && !is_own(&found[1]) && !is_harness(&found[1])
    });
    let include = found.map(|found| {
        (start(&found), format!("includes `{}`, which is no public header", &found[1]))
    });
    include.or_else(|| {
        source.breaks(&[(
            r"#\s*define\s+(?:static|private|protected)\b",
            "redefines what is private",
        )])
    })
}

/// A project's own fuzz target is a way in that the project offers, whatever it includes.
fn is_fuzz_target(root: &Path, file: &Path) -> bool {
    paths::defines(&paths::read_text(root, file), FUZZ_TARGET)
}

/// Finds a private header or function that a compiled reproducer uses. `output` is the folder with its
/// preprocessed source and its object.
pub fn in_build(layout: &Layout, library: &Path, caller: &Path, output: &Path) -> Option<String> {
    let source = paths::read_text(output, &output.join("caller.i"));
    let (mut current, mut declared) = (PathBuf::new(), BTreeSet::new());
    let mut is_in_target = false;
    for line in source.lines() {
        // The preprocessor marks each change of file, with a 1 if the file is being entered.
        let marker =
            line.strip_prefix("# ").and_then(|rest| rest.split_once('"')?.1.rsplit_once('"'));
        let Some((file, flags)) = marker else {
            declared.extend(is_in_target.then(|| text::identifiers(line)).into_iter().flatten());
            continue;
        };
        let file = paths::resolve(output, file);
        is_in_target = file.starts_with(&layout.root);
        if is_in_target
            && flags.starts_with(" 1")
            && current.starts_with(caller)
            && !layout.headers.visible.contains(&file)
            && !is_fuzz_target(&layout.root, &file)
        {
            let name = file.strip_prefix(&layout.root).ok()?.display();
            return Some(format!("includes `{name}`, which is no public header"));
        }
        current = file;
    }
    let defined = compile::symbols(library, true);
    // A mangled name is not in the source as it is.
    let is_private = |name: &String| {
        defined.contains(name) && !name.starts_with("_Z") && !declared.contains(name.as_str())
    };
    let name = compile::symbols(&output.join("caller.o"), false).into_iter().find(is_private)?;
    Some(format!("uses `{name}`, which no header that it includes declares"))
}
