//! Rust crates.
//!
//! The target is only ever built as the dependency of a small generated crate, the driver. So
//! cargo reads none of the target's own configuration, and programs see only its public interface.

mod api;
mod build;
mod compile;
mod driver;
mod install;
mod libfuzzer;
mod project;
mod registry;
mod stack;
mod trace;

pub use build::Profile;
pub use compile::{Compiled, Program};
pub use driver::{libraries, resolve};
pub use install::Rust;
pub use project::Project;
pub use registry::download;
pub use stack::Symbols;
pub use trace::Trace;
