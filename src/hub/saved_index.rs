//! A ledger's index in the cache, so that opening a large hub reads only what is new.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::record::Blob;

#[derive(Serialize, Deserialize)]
pub struct SavedIndex<Index> {
    /// The trees that the index was built from, one for each [indexed folder](crate::record::layout::INDEXED).
    pub trees: [Option<Blob>; 2],
    /// The files in those trees that were skipped, and why.
    pub damaged: Vec<(String, String)>,
    pub index: Index,
}

impl SavedIndex<crate::record::Index> {
    /// Loads a saved index. `None` if it is missing or corrupt.
    pub fn load(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let (body, hash) = bytes.split_last_chunk::<32>()?;
        (blake3::hash(body) == *hash).then(|| postcard::from_bytes(body).ok())?
    }
}

impl SavedIndex<&crate::record::Index> {
    pub fn save(&self, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        crate::base::files::create_private_dir(folder)?;
        let unfinished = tempfile::NamedTempFile::new_in(folder)?;
        let mut file = BufWriter::new(unfinished.as_file());
        postcard::to_io(self, &mut file)?.flush()?;
        let hash = blake3::Hasher::new().update_reader(fs::File::open(&unfinished)?)?.finalize();
        file.write_all(hash.as_bytes())?;
        file.flush()?;
        drop(file);
        unfinished.persist(path)?;
        Ok(())
    }
}
