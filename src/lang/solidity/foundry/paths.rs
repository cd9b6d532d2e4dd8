//! Paths as Solidity writes them: text with slashes, in which the empty path is the root.

use globset::Glob;

/// Joins two paths, and removes `.` and `..`. A path that leaves the root starts with `..`.
pub fn join(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// A folder as a remapping names it.
pub fn as_prefix(folder: &str) -> String {
    if folder.is_empty() { "./".to_owned() } else { format!("{folder}/") }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A folder, and each one above it up to the root.
pub fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |path| (!path.is_empty()).then(|| parent(path)))
}

/// The part of `path` that is inside `folder`.
pub fn strip<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

pub fn is_in(path: &str, folder: &str) -> bool {
    strip(path, folder).is_some()
}

/// How a source in `folder` imports `file`, whatever the remappings.
pub fn relative(folder: &str, file: &str) -> String {
    let mut above = ancestors(folder).enumerate();
    match above.find_map(|(steps, shared)| Some((steps, strip(file, shared)?))).unwrap_or_default()
    {
        (0, rest) => format!("./{rest}"),
        (steps, rest) => "../".repeat(steps) + rest,
    }
}

/// Whether a file matches one of forge's globs, which may also be a part of the file's name.
pub fn matches(glob: &str, file: &str) -> bool {
    file.rsplit('/').next().is_some_and(|name| name.contains(glob))
        || Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(file))
}

#[test]
fn a_relative_import_leads_back_to_its_file() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut folder = || {
        let names = (0..random.usize(..4)).map(|_| ["a", "ab", "b"][random.usize(..3)]);
        Vec::from_iter(names).join("/")
    };
    for _ in 0..500 {
        let (from, file) = (folder(), join(&folder(), "A.sol"));
        assert_eq!(join(&from, &relative(&from, &file)), file);
    }
    assert_eq!(join("a", "../../b"), "../b");
}
