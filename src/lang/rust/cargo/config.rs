//! The `--cfg` flags in the target's `.cargo/config.toml`.
//!
//! That file can name programs for cargo to run, so cargo is never given it. Cargo gets a copy that has
//! nothing but numbered flags, and says which of them apply on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::{Table, Value};

use super::{Rust, driver};
use crate::base::{files, host, text};
use crate::toolchain::Blocked;

const MARK: &str = "stakeout_flag_";
/// The limit on files, since they may include each other.
const MOST_FILES: usize = 64;

/// The values of the `--cfg` flags that `cargo build` would pass in `folder`.
pub fn cfg(rust: &Rust, checkout: &Path, folder: &str, scratch: &Path) -> Result<Vec<String>> {
    let mut values = Vec::new();
    // The flags for each `[target.KEY]`, and under `None` those for `[build]`.
    let mut marks: BTreeMap<Option<String>, Vec<String>> = BTreeMap::new();
    for file in read_all(checkout, folder)? {
        let targets = file.get("target").and_then(Value::as_table).into_iter().flatten();
        let targets = targets.map(|(key, table)| (Some(key.clone()), table));
        for (key, table) in targets.chain(file.get("build").map(|table| (None, table))) {
            let Some(flags) = table.get("rustflags") else { continue };
            // Any flag under `[target]` makes cargo ignore those under `[build]`.
            let marks = marks.entry(key).or_default();
            marks.extend((!words(flags).is_empty()).then(|| format!("--cfg={MARK}other")));
            for value in cfg_values(&words(flags)) {
                marks.push(format!("--cfg={MARK}{}", values.len()));
                values.push(value);
            }
        }
    }
    if values.is_empty() {
        return Ok(values);
    }
    let (mut copy, mut targets) = (Table::new(), Table::new());
    for (key, flags) in marks {
        let table = Value::from(toml::toml! { rustflags = flags });
        match key {
            Some(key) => targets.insert(key, table),
            None => copy.insert("build".to_owned(), table),
        };
    }
    copy.insert("target".to_owned(), targets.into());
    let applied = ask_cargo(rust, &copy, &scratch.join("cfg"))?;
    let applies = |index: &usize| applied.lines().any(|line| line == format!("{MARK}{index}"));
    Ok((0..values.len()).filter(applies).map(|index| values[index].clone()).collect())
}

fn ask_cargo(rust: &Rust, config: &Table, folder: &Path) -> Result<String> {
    driver::write(folder, Table::new())?;
    files::write(&folder.join("config.toml"), config.to_string())?;
    let mut cargo = rust.cargo("rustc", folder);
    cargo.args(["-Zunstable-options", "--print=cfg"]).env("RUSTC_BOOTSTRAP", "1");
    // The user's own flags would override the target's.
    cargo.env("CARGO_HOME", folder).env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    let printed = host::output(&mut cargo).map_err(|cause| {
        Blocked::does_not_build(format!("cargo cannot read the target's `rustflags`:\n{cause}"))
    })?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

/// The configuration files in and above `folder`, and those that they include.
fn read_all(checkout: &Path, folder: &str) -> Result<Vec<Table>> {
    let exists = |name: &PathBuf| checkout.join(name).is_file();
    let of_folder = |up: &Path| {
        [".cargo/config", ".cargo/config.toml"].map(|name| up.join(name)).into_iter().find(exists)
    };
    let mut names: Vec<PathBuf> = Path::new(folder).ancestors().filter_map(of_folder).collect();
    let mut all = Vec::new();
    while let Some(path) = names.pop().filter(|_| all.len() < MOST_FILES) {
        let name = path.to_string_lossy();
        let source = text::decode(&files::read_inside(checkout, &name, 1 << 20)?, &name)?;
        let file: Table = text::parse_toml(&source, &name)?;
        let included = file.get("include").and_then(Value::as_array).into_iter().flatten();
        let included = included.filter_map(|one| one.get("path").unwrap_or(one).as_str());
        names.extend(included.map(|one| path.with_file_name(one)).filter(exists));
        all.push(file);
    }
    Ok(all)
}

fn words(flags: &Value) -> Vec<&str> {
    match flags {
        Value::Array(all) => all.iter().filter_map(Value::as_str).collect(),
        line => line.as_str().unwrap_or_default().split_whitespace().collect(),
    }
}

fn cfg_values(flags: &[&str]) -> Vec<String> {
    let apart = flags.windows(2).filter(|pair| pair[0] == "--cfg").map(|pair| pair[1]);
    let joined = flags.iter().filter_map(|flag| flag.strip_prefix("--cfg="));
    // A control character could end the flag, and start another.
    apart.chain(joined).filter(|value| !value.contains(char::is_control)).map(From::from).collect()
}

#[test]
fn the_flags_are_those_that_cargo_would_pass() {
    let (root, rust) = (tempfile::tempdir().unwrap(), Rust::locate().unwrap());
    let write = |name: &str, text: &str| files::write(&root.path().join(name), text).unwrap();
    let read = |folder| cfg(&rust, root.path(), folder, &root.path().join("scratch")).unwrap();
    write(".cargo/config.toml", "[build]\nrustflags = '--cfg top -Clinker=x'\nrustc = 'false'");
    write("a/.cargo/config", "include = ['more.toml']\nbuild.rustflags = ['--cfg=a=\"b c\"']");
    write("a/.cargo/more.toml", "build.rustflags = ['--cfg', 'more', \"--cfg=x\\u001f-O\"]");
    write(
        "b/.cargo/config.toml",
        "target.'cfg(unix)'.rustflags = '--cfg here'\ntarget.'cfg(windows)'.rustflags = '--cfg there'",
    );
    write("c/.cargo/config.toml", "target.'cfg(unix)'.rustflags = '-Copt-level=1'");
    assert_eq!(read(""), ["top"]);
    assert_eq!(read("a/deep"), ["top", "a=\"b c\"", "more"]);
    assert_eq!(read("b"), ["here"]);
    assert!(read("c").is_empty());
}
