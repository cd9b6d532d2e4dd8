//! Which files of a target are the source that its areas count.

use std::path::Path;

const SOURCE: [&str; 31] = [
    "rs", "py", "pyx", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "sol", "vy", "c", "h",
    "cc", "cpp", "cxx", "hpp", "go", "java", "kt", "scala", "cs", "swift", "rb", "php", "pl",
    "lua", "zig", "sh",
];
pub const NOT_SHIPPED: [&str; 9] =
    ["test", "tests", "__tests__", "testdata", "examples", "benches", "benchmarks", "docs", "fuzz"];

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|end| SOURCE.iter().any(|one| end == *one))
}

/// Whether a file or folder of this name can be part of what the target ships.
pub fn may_ship(name: &str) -> bool {
    !name.starts_with('.') && !NOT_SHIPPED.contains(&name)
}
