//! Where a hub is.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::base::url;

#[derive(Clone, PartialEq)]
pub enum Address {
    /// A folder on this machine, which stakeout writes to directly.
    Local(PathBuf),
    /// A URL that is reached through git. It may hold a password, so only git is given the full text.
    Remote(String),
}

impl Address {
    pub fn parse(typed: &OsStr, working_folder: &Path) -> Self {
        let path = working_folder.join(typed);
        let text = typed.to_string_lossy();
        // Git would take this form of a file URL for an ssh host named `file`.
        if let Some(folder) = text.strip_prefix("file:/").filter(|rest| !rest.starts_with('/')) {
            return Self::Remote(format!("file:///{folder}"));
        }
        // As in git, a colon before the first slash follows an ssh host.
        let names_host = text.split_once(':').is_some_and(|(host, _)| {
            host.starts_with(char::is_alphanumeric) && !host.contains('/') && !path.exists()
        });
        if url::is_url(&text) || names_host { Self::Remote(text.into()) } else { Self::Local(path) }
    }

    /// The hub's folder, if it is on this machine.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::Local(path) => Some(path),
            Self::Remote(url) => url.strip_prefix("file://").map(Path::new),
        }
    }

    /// The address including any password, for passing to git.
    pub fn in_full(&self) -> OsString {
        match self {
            Self::Local(path) => path.into(),
            Self::Remote(url) => url.into(),
        }
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(formatter),
            Self::Remote(url) => url::without_credentials(url).fmt(formatter),
        }
    }
}
