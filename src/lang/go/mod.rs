//! Go. It is built by the user's own shell commands, as a `command` target.

mod access;
mod grammar;
pub(super) mod traceback;

use super::Language;
use crate::gate::access_check::AccessRules;

pub static LANGUAGE: Language = Language {
    dialects: grammar::DIALECTS,
    access: Some(AccessRules { read: access::read, built_by_folder: "go" }),
    manifests: "go.mod go.sum",
    compiled_extensions: "go",
    ..Language::EMPTY
};
