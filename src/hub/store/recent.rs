//! The objects of the latest commits, read straight from their packs.
//!
//! Every worker reads every new commit. Left to itself, gix would list all the packs each time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::hash::Kind::Sha1;
use gix::objs::Kind;
use gix::odb::pack::{data, index};
use gix::zlib::Inflate;

const LARGEST_PACK: u64 = 1 << 20;
const GENERATION_BYTES: u64 = 4 << 20;

#[derive(Default)]
struct Recent {
    repo: PathBuf,
    /// The current and the previous generation of objects. When the current one is full, it replaces the other.
    generations: [HashMap<ObjectId, (Kind, Vec<u8>)>; 2],
    bytes_in_first: u64,
    zlib: Inflate,
}

thread_local! {
    static RECENT: RefCell<Recent> = RefCell::default();
}

/// Reads an object from a recent pack. `None` only means that it must be looked for in the usual way.
pub fn read(repo: &Path, id: ObjectId, kind: Kind) -> Option<Vec<u8>> {
    RECENT.with_borrow_mut(|recent| {
        if recent.repo.as_os_str() != repo.as_os_str() {
            (recent.repo, recent.generations) = (repo.to_owned(), Default::default());
        }
        if kind == Kind::Commit && recent.get(id, kind).is_none() {
            recent.load_pack_of(id);
        }
        recent.get(id, kind).map(<[u8]>::to_vec)
    })
}

impl Recent {
    fn get(&self, id: ObjectId, kind: Kind) -> Option<&[u8]> {
        let (its_kind, data) = self.generations.iter().find_map(|objects| objects.get(&id))?;
        (*its_kind == kind).then_some(data)
    }

    fn load_pack_of(&mut self, commit: ObjectId) -> Option<()> {
        let read = |ending: &str| {
            let path = super::pack_path(&self.repo, commit, ending);
            (path.metadata().ok()?.len() <= LARGEST_PACK).then(|| fs::read(path).ok())?
        };
        let index = index::File::from_data(read("idx")?, PathBuf::new(), Sha1).ok()?;
        let pack = data::File::from_data(read("pack")?, PathBuf::new(), Sha1).ok()?;
        if self.bytes_in_first > GENERATION_BYTES {
            self.generations[1] = std::mem::take(&mut self.generations[0]);
            self.bytes_in_first = 0;
        }
        for listed in index.iter() {
            let entry = pack.entry(listed.pack_offset).ok()?;
            let (kind, size) = (entry.header.as_kind()?, entry.decompressed_size);
            if size > LARGEST_PACK || self.bytes_in_first > 2 * GENERATION_BYTES {
                continue;
            }
            let mut data = vec![0; size as usize];
            pack.decompress_entry(&entry, &mut self.zlib, &mut data).ok()?;
            self.generations[0].insert(listed.oid, (kind, data));
            self.bytes_in_first += size;
        }
        Some(())
    }
}
