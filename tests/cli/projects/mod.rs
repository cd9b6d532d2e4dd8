//! Projects as people lay them out, in each language.

mod c;
mod go;
mod node;
mod python;
mod repository;
mod rust;
mod solidity;
