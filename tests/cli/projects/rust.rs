//! Rust projects as people lay them out.
