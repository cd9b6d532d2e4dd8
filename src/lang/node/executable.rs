//! The user's Node.js.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::install::MODULES;
use crate::sandbox::Job;
use crate::toolchain::tool;

#[derive(Clone)]
pub struct Node {
    pub executable: PathBuf,
    pub version: String,
}

impl Node {
    pub fn locate() -> Result<Self> {
        let question = "process.version + ' ' + fs.realpathSync(process.execPath)";
        let answer = tool::ask("node", &["-p", question], "install Node.js")?;
        let (version, executable) = answer.split_once(' ').unwrap_or_default();
        Ok(Self {
            executable: executable.into(),
            version: version.trim_start_matches('v').to_owned(),
        })
    }

    pub fn versions(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("node".to_owned(), self.version.clone())])
    }

    pub fn equip(&self, job: Job) -> Job {
        let programs = self.executable.parent().unwrap_or(&self.executable);
        // The `lib` folder holds npm, and the libraries that some builds of Node link to.
        let libraries =
            Some(programs.with_file_name("lib")).filter(|folder| folder.join(MODULES).exists());
        let folders = libraries.iter().map(PathBuf::as_path).chain([programs]);
        let outside_system = folders
            .filter(|folder| !["/usr/bin", "/usr/lib"].iter().any(|own| folder == &Path::new(own)));
        outside_system.fold(job, Job::read).search_first(programs)
    }

    /// Lets node-gyp compile an addon against this Node's own headers, which it would otherwise download.
    pub fn with_headers(&self, job: Job) -> Job {
        let prefix = self.executable.ancestors().nth(2);
        match prefix.filter(|prefix| prefix.join("include/node/node.h").exists()) {
            Some(prefix) => {
                job.read(&prefix.join("include/node")).env("npm_config_nodedir", prefix)
            }
            None => job,
        }
    }
}
