//! A repository as a set of projects.
