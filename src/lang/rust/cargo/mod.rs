//! Builds Rust crates with cargo.
//!
//! The target is only ever built as the dependency of a small generated crate, the driver. So
//! cargo reads none of the target's own configuration, and programs see only its public interface.

mod api;
mod build;
mod compile;
mod dependencies;
mod driver;
mod install;
mod libfuzzer;
mod own_tests;
pub mod panics;
mod programs;
mod project;
mod registry;
pub mod source;
mod support;

pub use compile::{Compiled, Source};
pub use driver::survey;
pub use install::Rust;
pub use project::Project;
pub use registry::download;
