//! The user's Go installation, and what its `go list` says.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::{host, text};
use crate::sandbox::{Finished, Job};
use crate::toolchain::built::BUILD_TIME;
use crate::toolchain::{Blocked, require_system_tool};

const OLDEST_MINOR_VERSION: u32 = 19;
const SYSTEM_LIBRARIES: [&str; 3] = ["/usr/include", "/usr/local/include", "/etc/ld.so.cache"];
const ADVICE: &str = "install Go from https://go.dev/dl and put it on the PATH";

/// The flag that makes `go list` print a [`GoPackage`].
pub const FIELDS: &str = "-json=ImportPath,Name,Dir,Export,Standard,Module,GoFiles,CgoFiles,\
                          TestGoFiles,XTestGoFiles,Imports,Error";

#[derive(Clone, Deserialize)]
pub struct Go {
    #[serde(rename = "GOROOT")]
    pub root: PathBuf,
    #[serde(rename = "GOVERSION")]
    pub version: String,
    #[serde(rename = "GOPROXY")]
    pub proxies: String,
    /// Patterns of the modules whose names must not be sent to a proxy.
    #[serde(rename = "GONOPROXY")]
    pub private_modules: String,
    #[serde(rename = "GOMODCACHE")]
    pub module_cache: PathBuf,
    #[serde(skip)]
    pub has_cgo: bool,
    /// When C headers or libraries were last installed. A package that lacked one may build after that.
    #[serde(skip)]
    pub system_changed: Option<SystemTime>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GoPackage {
    pub import_path: String,
    pub name: String,
    pub dir: PathBuf,
    /// The compiled package. It is empty unless `-export` was given and the package compiles.
    pub export: String,
    pub standard: bool,
    pub module: GoModule,
    pub go_files: Vec<String>,
    pub cgo_files: Vec<String>,
    pub test_go_files: Vec<String>,
    pub x_test_go_files: Vec<String>,
    pub imports: Vec<String>,
    pub error: Option<ListError>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct GoModule {
    pub path: String,
    pub dir: PathBuf,
    /// Whether it is the project's module, or one of its workspace's.
    pub main: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ListError {
    #[serde(rename = "Err")]
    pub message: String,
}

impl Go {
    /// Asks the `go` on the PATH about itself. It runs in `/`, so no file of the target affects the answer.
    pub fn locate() -> Result<Self> {
        static FOUND: OnceLock<Go> = OnceLock::new();
        if let Some(go) = FOUND.get() {
            return Ok(go.clone());
        }
        let mut command = Command::new("go");
        command.args("env -json GOROOT GOVERSION GOPROXY GONOPROXY GOMODCACHE".split(' '));
        let answer = host::output(command.env("GOTOOLCHAIN", "local").current_dir("/"))
            .map_err(|cause| Blocked::toolchain_missing(format!("{cause}; {ADVICE}")))?;
        let mut go: Self = serde_json::from_slice(&answer).context("cannot read `go env`")?;
        let minor = text::pattern(r"go1\.(\d+)").captures(&go.version).map(|one| one[1].parse());
        if !matches!(minor, Some(Ok(OLDEST_MINOR_VERSION..))) {
            return Err(Blocked::toolchain_missing(format!(
                "Go 1.{OLDEST_MINOR_VERSION} or later is needed, and this is `{}`; {ADVICE}",
                go.version
            )));
        }
        go.root = go.root.canonicalize().context("cannot find GOROOT")?;
        go.has_cgo = require_system_tool("cc", "gcc").is_ok()
            && std::env::var("CGO_ENABLED").as_deref() != Ok("0");
        let changed = |path: &str| Path::new(path).metadata().ok()?.modified().ok();
        go.system_changed = SYSTEM_LIBRARIES.into_iter().filter_map(changed).max();
        Ok(FOUND.get_or_init(|| go).clone())
    }

    /// Lets a job run `go`, with none of the user's settings and with no downloads.
    pub fn equip(&self, job: Job) -> Job {
        let settings = [
            ("GOTOOLCHAIN", "local"),
            ("GOENV", "off"),
            ("GOPROXY", "off"),
            ("GOSUMDB", "off"),
            ("GOVCS", "*:off"),
            ("GOFLAGS", "-buildvcs=false -modcacherw"),
            ("CGO_ENABLED", if self.has_cgo { "1" } else { "0" }),
            ("CC", "cc"),
            ("CXX", "c++"),
        ];
        let job = job.read(&self.root).search_first(&self.root.join("bin"));
        settings.into_iter().fold(job, |job, (name, value)| job.env(name, value))
    }

    pub fn job(&self, folder: &Path) -> Job {
        let job = Job::new(self.root.join("bin/go"), folder, BUILD_TIME);
        self.equip(job).env("GOWORK", "off").keep_all_output()
    }

    /// The error for a project that `go` refuses, with paths from the root of the checkout.
    pub fn refusal(&self, complaint: &str, checkout: &Path) -> anyhow::Error {
        let complaint = complaint.replace(&format!("{}/", checkout.display()), "");
        let complaint = text::clip(complaint.trim(), 4000);
        if !text::pattern(r"requires go >=|requires Go 1|invalid go version").is_match(&complaint) {
            return Blocked::does_not_build(complaint);
        }
        Blocked::toolchain_missing(format!(
            "the module needs a newer Go than {}, and stakeout downloads none; {ADVICE}\n{complaint}",
            self.version
        ))
    }
}

impl GoPackage {
    pub fn has_code(&self) -> bool {
        !self.go_files.is_empty() || !self.cgo_files.is_empty()
    }

    /// Whether code outside its module can import it.
    pub fn is_public(&self) -> bool {
        self.has_code()
            && self.name != "main"
            && self.import_path.split('/').all(|part| part != "internal")
    }

    /// The name that `go build` gives a program, which leaves out a major version.
    pub fn program(&self) -> Option<&str> {
        let mut parts = self.import_path.rsplit('/');
        let last = parts.next().filter(|_| self.name == "main" && self.has_code())?;
        let is_version = last.strip_prefix('v').is_some_and(|rest| rest.parse::<u32>().is_ok());
        Some(parts.next().filter(|_| is_version).unwrap_or(last))
    }
}

/// Reads the JSON objects that `go` prints one after another.
pub fn objects<T: DeserializeOwned>(go: &Finished) -> Result<Vec<T>> {
    let all = serde_json::Deserializer::from_str(&go.stdout).into_iter();
    all.collect::<Result<_, _>>().context("cannot read the output of `go`")
}
