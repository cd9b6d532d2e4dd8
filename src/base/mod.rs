//! Plumbing that every other module may use. It knows nothing about audits.

pub mod cache;
pub mod cancel;
pub mod dirs;
pub mod error;
pub mod files;
pub mod host;
pub mod linux;
pub mod owned;
pub mod text;
pub mod url;
pub mod version;
