//! The user's Python, and the jobs that run it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::sandbox::{Job, Sandbox};
use crate::toolchain::built::{self, BUILD_TIME};
use crate::toolchain::{Blocked, tool};

const SCRIPTS: [(&str, &str); 5] = [
    ("build_wheel.py", include_str!("../support/install/build_wheel.py")),
    ("fetch_uv.py", include_str!("../support/install/fetch_uv.py")),
    ("remove_backports.py", include_str!("../support/install/remove_backports.py")),
    ("import_any.py", include_str!("../support/install/import_any.py")),
    ("place_wheels.py", include_str!("../support/install/place_wheels.py")),
];

#[derive(Clone)]
pub struct Python {
    pub executable: PathBuf,
    prefix: PathBuf,
    pub version: String,
}

impl Python {
    pub fn locate() -> Result<Self> {
        // In a virtual environment, the interpreter that it was made from runs the target.
        let question = "import os, sys; print(os.path.realpath(sys._base_executable), \
            os.path.realpath(sys.base_prefix), sys.version.split()[0], sep='\\n')";
        let answer = tool::ask("python3", &["-I", "-S", "-c", question], "install Python 3")?;
        let [executable, prefix, version] = answer.lines().collect::<Vec<_>>()[..] else {
            return Err(Blocked::toolchain_missing("`python3` does not answer as Python does"));
        };
        Ok(Self { executable: executable.into(), prefix: prefix.into(), version: version.into() })
    }

    pub fn versions(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("python".to_owned(), self.version.clone())])
    }

    /// Lets a job run the interpreter with this import path. It mounts none of those folders, since a build
    /// may have made one a link that leads out of the sandbox.
    pub fn equip(&self, job: Job, path: &[PathBuf]) -> Result<Job> {
        // The prefix may be a folder such as ~/.local, so the sandbox sees only the interpreter's parts of
        // it.
        let parts = ["bin", "lib", "include"].map(|part| self.prefix.join(part));
        let parts = parts.iter().filter(|part| part.exists() && self.prefix != Path::new("/usr"));
        let job = parts.fold(job, |job, folder| job.read(folder));
        let job = job.search_first(self.executable.parent().unwrap_or(&self.prefix));
        Ok(job.env("PYTHONPATH", std::env::join_paths(path)?).env("PYTHONHASHSEED", "0"))
    }

    /// A job that runs one of the scripts in `support/install/`.
    pub fn script(&self, sandbox: &Sandbox, name: &str, folder: &Path) -> Result<Job> {
        let scripts = scripts(sandbox)?;
        let job = Job::new(&self.executable, folder, BUILD_TIME).read(&scripts);
        self.equip(job.args(["-S", "-s", "-B"]).arg(scripts.join(name)), &[])
    }
}

/// The folder of the scripts in `support/install/`. Its name changes whenever they do.
pub fn scripts(sandbox: &Sandbox) -> Result<PathBuf> {
    built::sources("python-scripts", &SCRIPTS, sandbox)
}
