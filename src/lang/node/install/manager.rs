//! Chooses a project's package manager, and gets it.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use semver::{Version, VersionReq};
use serde_json::Value;

use super::manifest::Manifest;
use super::{MODULES, joined};
use crate::base::{files, host, text};
use crate::lang::node::executable::Node;
use crate::lang::node::project::npm;
use crate::sandbox::{MIB, Sandbox};
use crate::toolchain::{Blocked, built, tool};

pub const PNPM_WORKSPACE: &str = "pnpm-workspace.yaml";
const SHRINKWRAP: &str = "npm-shrinkwrap.json";
/// The file that marks a fetched package manager as able to start on this Node.
const STARTS: &str = "starts";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Npm,
    Pnpm,
    YarnClassic,
    /// Yarn 2 and later.
    YarnBerry,
}

/// A package manager, and the versions of it that will do.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub kind: Kind,
    /// A version, or its first numbers. It is empty for npm, since the user's own is always used.
    pub version: String,
}

#[derive(Clone)]
pub struct Manager {
    pub kind: Kind,
    pub version: String,
    /// An npm project that has the package manager as its one dependency. `None` for npm itself.
    pub folder: Option<PathBuf>,
}

impl Kind {
    pub fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::YarnClassic | Self::YarnBerry => "yarn",
        }
    }

    fn package(self) -> &'static str {
        if self == Self::YarnBerry { "@yarnpkg/cli-dist" } else { self.program() }
    }

    /// The name of the lockfile of the project in `folder`.
    pub fn lockfile(self, folder: &Path) -> &'static str {
        match self {
            Self::Npm if folder.join(SHRINKWRAP).is_file() => SHRINKWRAP,
            Self::Npm => npm::LOCKFILE,
            Self::Pnpm => "pnpm-lock.yaml",
            Self::YarnClassic | Self::YarnBerry => "yarn.lock",
        }
    }
}

impl Choice {
    pub const NPM: Self = Self { kind: Kind::Npm, version: String::new() };

    /// Reads a name such as `pnpm@9.1.0+sha512.00ff`. Anything but a plain version, such as an address, is refused.
    pub fn parse(name: &str) -> Option<Self> {
        let found = text::pattern(r"^(npm|pnpm|yarn)@[\^~]?(\d+(?:\.\d+){0,2})(?:[-+][\w.+-]*)?$");
        let (_, [program, version]) = found.captures(name)?.extract();
        let kind = match (program, version.split('.').next()) {
            ("npm", _) => return Some(Self::NPM),
            ("pnpm", _) => Kind::Pnpm,
            (_, Some("0" | "1")) => Kind::YarnClassic,
            _ => Kind::YarnBerry,
        };
        Some(Self { kind, version: version.to_owned() })
    }

    /// The package manager that a project names, or else the one that wrote its lockfile.
    pub fn of(checkout: &Path, root: &Manifest) -> Self {
        let read = |name: &str| {
            let bytes = files::read_inside(checkout, &joined(&root.path, name), 64 * MIB).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let format = |text: &str, start: &str| {
            let found = text::pattern(&format!(r"(?m)^{start}\D*(\d+)"));
            found.captures(text).and_then(|found| found[1].parse::<u32>().ok())
        };
        let by_files = || {
            if let Some(lock) = read("pnpm-lock.yaml").or_else(|| read(PNPM_WORKSPACE)) {
                return Some(match format(&lock, "lockfileVersion:") {
                    Some(..=5) => "pnpm@7",
                    Some(6) => "pnpm@8",
                    _ => "pnpm@10",
                });
            } else if read(npm::LOCKFILE).or_else(|| read(SHRINKWRAP)).is_some() {
                return None;
            }
            match read("yarn.lock").map(|lock| format(&lock, "__metadata:")) {
                Some(Some(..=6)) => Some("yarn@3"),
                Some(Some(_)) => Some("yarn@4"),
                Some(None) => Some("yarn@1"),
                // Bun's workspaces use the `workspace:` protocol, which yarn has and npm lacks.
                None => (root.json.get("workspaces"))
                    .and(read("bun.lock").or_else(|| read("bun.lockb")))
                    .map(|_| "yarn@4"),
            }
        };
        let named = root.json["packageManager"].as_str().and_then(Self::parse);
        named.or_else(|| Self::parse(by_files()?)).unwrap_or(Self::NPM)
    }

    /// Gets the chosen version. If the registry lacks it or it needs a newer Node, takes the nearest that starts.
    pub fn get(&self, node: &Node, sandbox: &Sandbox) -> Result<Manager> {
        if self.kind == Kind::Npm {
            npm::locate()?;
            return Ok(Manager::NPM);
        }
        let major = self.version.split('.').next().unwrap_or_default();
        for range in [&self.version, major, "*"] {
            let key = [self.kind.package(), range, &node.version];
            let folder = built::cached("node-manager", &key, sandbox, |folder| {
                self.fetch(range, folder)?;
                let job = built::shell(&format!("{} --version", self.kind.program()), folder);
                let job = node.equip(job).search_first(&folder.join(MODULES).join(".bin"));
                match sandbox.run(&job)?.succeeded() {
                    true => files::write(&folder.join(STARTS), ""),
                    false => Ok(()),
                }
            })?;
            if folder.join(STARTS).exists() {
                let manifest = Manifest::read(&folder, &joined(MODULES, self.kind.package()))?;
                let version = manifest.json["version"].as_str().unwrap_or_default().to_owned();
                return Ok(Manager { kind: self.kind, version, folder: Some(folder) });
            }
        }
        Err(Blocked::toolchain_missing(format!(
            "{} {} is needed, but your registry has no version of it that starts on Node {}; install a newer Node.js",
            self.kind.program(),
            self.version,
            node.version
        )))
    }

    /// Puts the package manager in `folder`, from the user's PATH if it is there. If no version is in `range`,
    /// the folder stays empty.
    fn fetch(&self, range: &str, folder: &Path) -> Result<()> {
        let (package, program) = (self.kind.package(), self.kind.program());
        if let Some((installed, file)) = self.installed(range) {
            files::copy_tree(&installed, &folder.join(MODULES).join(package))?;
            let programs = folder.join(MODULES).join(".bin");
            files::create_dir(&programs)?;
            return Ok(symlink(Path::new("..").join(package).join(file), programs.join(program))?);
        }
        let wanted = [(package.to_owned(), Value::from(range))].into_iter().collect();
        match npm::install(&wanted, "", folder) {
            Err(cause) if tool::is_unknown_package(&cause.to_string()) => Ok(()),
            other => other.map_err(|cause| {
                Blocked::toolchain_missing(format!("npm cannot fetch {program}:\n{cause}"))
            }),
        }
    }

    /// The folder of the user's own copy and its program's path in it, if its version is in `range`.
    fn installed(&self, range: &str) -> Option<(PathBuf, PathBuf)> {
        let program = host::find(self.kind.program())?;
        let folder = program.ancestors().nth(2)?;
        let manifest = Manifest::read(folder, "").ok()?;
        let version = Version::parse(manifest.json["version"].as_str()?).ok()?;
        let fits = VersionReq::parse(&format!("={range}")).ok()?.matches(&version);
        (fits && manifest.name() == Some(self.kind.package()))
            .then_some((folder.to_owned(), program.strip_prefix(folder).ok()?.to_owned()))
    }
}

impl Manager {
    pub const NPM: Self = Self { kind: Kind::Npm, version: String::new(), folder: None };

    /// Its name in a pin, and in a manifest's `packageManager`.
    pub fn name(&self) -> String {
        match self.kind {
            Kind::Npm => "npm".to_owned(),
            kind => format!("{}@{}", kind.program(), self.version),
        }
    }

    /// The shell line that runs one of a package's scripts.
    pub fn run(&self, script: &str) -> String {
        format!("{} run {}", self.kind.program(), text::shell_word(script))
    }
}

#[test]
fn the_manager_is_chosen_by_the_manifest_and_else_by_the_lockfile() {
    for (named, file, contents, expected) in [
        ("", "package-lock.json", "{}", "npm@1"),
        ("", "pnpm-lock.yaml", "lockfileVersion: '6.0'", "pnpm@8"),
        ("", "pnpm-lock.yaml", "lockfileVersion: '9.0'", "pnpm@10"),
        ("", PNPM_WORKSPACE, "packages: [a]", "pnpm@10"),
        ("", "yarn.lock", "# yarn lockfile v1", "yarn@1"),
        ("", "yarn.lock", "# Generated\n\n__metadata:\n  version: 6\n", "yarn@3"),
        ("", "yarn.lock", "__metadata:\n  version: 8\n", "yarn@4"),
        ("pnpm@9.1.0+sha512.00ff", "yarn.lock", "", "pnpm@9.1.0"),
        ("yarn@https://example.invalid/yarn.tgz", "yarn.lock", "", "yarn@1"),
    ] {
        let root = tempfile::tempdir().unwrap();
        files::write(&root.path().join("sub").join(file), contents).unwrap();
        let json = serde_json::json!({"packageManager": named});
        let chosen = Choice::of(root.path(), &Manifest { path: "sub".to_owned(), json });
        assert_eq!(Some(chosen), Choice::parse(expected), "{named} {contents}");
    }
}
