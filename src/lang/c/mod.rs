//! C and C++. They are built by the user's own shell commands, as a `command` target.

mod access;
mod grammar;

use super::Language;
use crate::gate::access_check::AccessRules;

pub static LANGUAGE: Language = Language {
    dialects: grammar::DIALECTS,
    access: Some(AccessRules { read: access::read, built_by_folder: "c cc cpp" }),
    compiled_extensions: "c h cc cpp cxx hpp",
    ..Language::EMPTY
};
