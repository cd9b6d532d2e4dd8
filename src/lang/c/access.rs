//! Finds the private access in a C or C++ reproducer that the compiler lets through.

use std::path::Path;

use crate::base::text::pattern;
use crate::gate::access_check::{Source, Target, Violation, start};

pub fn read(source: &Source, target: &Target) -> Option<Violation> {
    let includes = pattern(r#"(?m)^\s*#\s*include\s*["<]([^">]+)"#);
    let is_private =
        pattern(r"\.(?:c|cc|cpp|cxx)$|(?:^|[/_-])(?:internal|private|priv)s?(?:[/_.-]|$)");
    let is_own = |name: &str| {
        target.own_files.keys().any(|own| Path::new(own).ends_with(name.trim_start_matches("./")))
    };
    let found = includes
        .captures_iter(&source.uncommented)
        .find(|found| is_private.is_match(&found[1]) && !is_own(&found[1]));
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
