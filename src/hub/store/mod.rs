//! Writing a commit's objects so that after a kill or a power cut all are there, or none.
//!
//! They go in one pack, which needs three syncs where loose objects need two each. The pack is named
//! after the commit, so that a reader finds it at once.

mod index;
pub mod recent;

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gix::ObjectId;
use gix::hash::Kind::Sha1;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use gix::odb::pack::data::{Version, header};
use gix::zlib::stream::deflate::{Compress, FlushCompress};
use gix::zlib::{Compression, Status};
use tempfile::NamedTempFile;

pub const PACKS: &str = "objects/pack";
/// Git's own prefix for temporary packs, so that its tools recognise such a file.
pub const TEMPORARY: &str = "tmp_pack_";

pub fn pack_path(repo: &Path, commit: ObjectId, ending: &str) -> PathBuf {
    repo.join(format!("{PACKS}/pack-{commit}.{ending}"))
}

pub struct NewPack {
    repo: PathBuf,
    file: BufWriter<NamedTempFile>,
    length: u64,
    entries: index::IndexEntries,
    /// The compressors are reused, since creating one takes longer than compressing a record.
    for_trees: Compress,
    for_the_rest: Compress,
}

impl NewPack {
    pub fn in_repository(repo: &Path) -> Result<Self> {
        let mut file = BufWriter::with_capacity(64 << 10, temporary_file(repo)?);
        let header = header::encode(Version::V2, 0);
        file.write_all(&header)?;
        Ok(Self {
            repo: repo.to_owned(),
            file,
            length: header.len() as u64,
            entries: index::IndexEntries::new(),
            // A tree is mostly hashes, which do not shrink.
            for_trees: Compress::new(Compression::NONE),
            for_the_rest: Compress::new(Compression::BEST_SPEED),
        })
    }

    /// Adds an object, even if the repository has it already, since that copy may be half-written.
    pub fn add(&mut self, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        let id = gix::objs::compute_hash(Sha1, kind, data)?;
        if self.entries.contains_key(&id) {
            return Ok(id);
        }
        let (header, zlib) = match kind {
            Kind::Tree => (Header::Tree, &mut self.for_trees),
            Kind::Blob => (Header::Blob, &mut self.for_the_rest),
            Kind::Commit => (Header::Commit, &mut self.for_the_rest),
            Kind::Tag => (Header::Tag, &mut self.for_the_rest),
        };
        // At worst, deflate encodes a byte in nine bits.
        let mut bytes = vec![0; data.len() + data.len() / 7 + 128];
        let start = header.write_to(data.len() as u64, &mut &mut bytes[..])?;
        zlib.reset();
        let status = zlib.compress(data, &mut bytes[start..], FlushCompress::Finish)?;
        ensure!(status == Status::StreamEnd, "cannot compress {} bytes", data.len());
        bytes.truncate(start + zlib.total_out() as usize);

        self.file.write_all(&bytes)?;
        self.entries
            .insert(id, index::IndexEntry { crc: crc32fast::hash(&bytes), offset: self.length });
        self.length += bytes.len() as u64;
        Ok(id)
    }

    /// Writes the pack and its index, and returns once both are synced to disk.
    pub fn save(self, commit: ObjectId) -> Result<()> {
        let mut pack = self.file.into_inner().map_err(|failed| failed.into_error())?;
        let header = header::encode(Version::V2, self.entries.len().try_into()?);
        pack.as_file().write_all_at(&header, 0)?;
        let checksum = append_checksum(pack.as_file_mut())?;
        let mut index = temporary_file(&self.repo)?;
        index.write_all(&index::encode(&self.entries, checksum))?;
        append_checksum(index.as_file_mut())?;

        [&pack, &index].iter().try_for_each(|file| file.as_file().sync_all())?;
        // Git finds a pack by its index, so the index is renamed last.
        for (file, ending) in [(pack, "pack"), (index, "idx")] {
            file.persist(pack_path(&self.repo, commit, ending))?;
        }
        File::open(self.repo.join(PACKS))?.sync_all()?;
        // Remove loose copies of these objects, since a reader might find a half-written one first.
        let folders = fs::read_dir(self.repo.join("objects")).into_iter().flatten().flatten();
        let shard =
            |folder: fs::DirEntry| u8::from_str_radix(folder.file_name().to_str()?, 16).ok();
        let shards: Vec<u8> = folders.filter_map(shard).collect();
        let may_be_loose = self.entries.keys().filter(|id| shards.contains(&id.first_byte()));
        for hex in may_be_loose.map(ObjectId::to_string) {
            fs::remove_file(self.repo.join(format!("objects/{}/{}", &hex[..2], &hex[2..]))).ok();
        }
        Ok(())
    }
}

fn temporary_file(repo: &Path) -> io::Result<NamedTempFile> {
    let (folder, read_only) = (repo.join(PACKS), Permissions::from_mode(0o444));
    fs::create_dir_all(&folder)?;
    tempfile::Builder::new().prefix(TEMPORARY).permissions(read_only).tempfile_in(folder)
}

fn append_checksum(file: &mut File) -> Result<ObjectId> {
    file.rewind()?;
    let mut hashed = gix::hash::io::Write::new(io::sink(), Sha1);
    io::copy(file, &mut hashed)?;
    let checksum = hashed.hash.try_finalize()?;
    file.write_all(checksum.as_bytes())?;
    Ok(checksum)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::host;
    use crate::hub::repository;

    #[test]
    fn git_accepts_each_pack_and_the_short_way_reads_the_same() {
        let folder = tempfile::tempdir().unwrap();
        repository::create_if_vacant(folder.path()).unwrap();
        let git = |args: &[&str]| host::output(repository::git(folder.path()).args(args)).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 40] {
            let mut pack = NewPack::in_repository(folder.path()).unwrap();
            // Deflate's fixed code uses nine bits for each byte from 144 up.
            let mut noise = |length| Vec::from_iter((0..length).map(|_| random.u8(144..)));
            let blobs = Vec::from_iter((0..count).map(|number| noise((1 << (number % 18)) - 1)));
            let ids = Vec::from_iter(blobs.iter().map(|blob| pack.add(Kind::Blob, blob).unwrap()));
            let (tree, person) =
                (pack.add(Kind::Tree, b"").unwrap(), format!("A <a> {count} +0000"));
            let text = format!("tree {tree}\nauthor {person}\ncommitter {person}\n\n");
            let commit = pack.add(Kind::Commit, text.as_bytes()).unwrap();
            pack.save(commit).unwrap();

            git(&["verify-pack", pack_path(folder.path(), commit, "idx").to_str().unwrap()]);
            assert_eq!(recent::read(folder.path(), commit, Kind::Commit), Some(text.into_bytes()));
            for (id, blob) in ids.into_iter().zip(blobs) {
                assert_eq!(git(&["cat-file", "blob", &id.to_string()]), blob);
                assert_eq!(recent::read(folder.path(), id, Kind::Blob), Some(blob));
                assert_eq!(recent::read(folder.path(), id, Kind::Tree), None);
            }
            assert_eq!(recent::read(Path::new("/another/hub"), tree, Kind::Tree), None);
        }
    }
}
