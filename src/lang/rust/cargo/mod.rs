//! Builds Rust crates with cargo.
//!
//! The target is only ever built as the dependency of a small generated crate, the driver. So
//! cargo reads none of the target's own configuration, and programs see only its public interface.

mod api;
mod build;
mod bundle;
mod compile;
mod config;
mod dependencies;
mod driver;
mod errors;
mod extras;
mod features;
mod install;
mod libfuzzer;
mod linking;
mod metadata;
mod own_tests;
pub mod panics;
mod pinned;
mod programs;
mod project;
mod prove;
mod registry;
pub mod source;
mod support;
mod survey;
mod toolchain_file;
mod unsafe_code;

pub use compile::{Compiled, Source};
pub use errors::why_not;
pub use install::Rust;
pub use project::Project;
pub use registry::download;
pub use survey::survey;
pub use unsafe_code::{has_unsafe, unsafe_lines};
