//! File operations whose errors name the path.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::error::bad_input;

pub fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Creates a folder that only its owner can read, for things that describe undisclosed bugs.
pub fn create_private_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// Writes a file and any missing folders above it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if let Some(parent) = path.parent() {
        create_dir(parent)?;
    }
    fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

/// Like [`write`], but streams contents that are too large to hold in memory.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    create_dir(path.parent().unwrap_or(path))?;
    let write = || {
        let mut file = BufWriter::new(File::create(path)?);
        fill(&mut file).and_then(|()| Ok(file.flush()?))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a file so that, after a crash or a power cut, it is either whole or absent.
pub fn write_durably(folder: &Path, name: &str, contents: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(name))?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", folder.join(name).display()))
}

/// Reads all of `source`, or refuses it without reading past `limit` bytes.
pub fn read_limited(source: impl Read, name: &str, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = source.take(limit + 1).read_to_end(&mut bytes);
    read.map_err(|cause| bad_input!("cannot read {name}: {cause}"))?;
    if bytes.len() as u64 > limit {
        return Err(bad_input!("{name} is larger than the limit of {} KiB", limit / 1024));
    }
    Ok(bytes)
}

/// Reads a file that a person or an agent supplied.
pub fn read_input(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|cause| bad_input!("cannot read {name}: {cause}"))?;
    read_limited(file, &name, limit)
}

/// Reads a file under `root` that sandboxed code may have written. Refuses a pipe, or a link out of `root`.
pub fn read_inside(root: &Path, name: &str, limit: u64) -> Result<Vec<u8>> {
    let path = root.join(name);
    let real = path.canonicalize().map_err(|cause| bad_input!("cannot read {name}: {cause}"))?;
    if !real.starts_with(root.canonicalize()?) || !real.is_file() {
        return Err(bad_input!("{name} is a link out of its folder, or no plain file"));
    }
    read_limited(
        File::open(real).map_err(|cause| bad_input!("cannot read {name}: {cause}"))?,
        name,
        limit,
    )
}

/// Copies a folder. Links are copied as links and never followed.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    copy_tree_where(from, to, |_| true)
}

/// Like [`copy_tree`], but copies only the paths, relative to `from`, that `is_wanted` accepts.
pub fn copy_tree_where(
    from: &Path,
    to: &Path,
    mut is_wanted: impl FnMut(&Path) -> bool,
) -> Result<()> {
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let name = entry.path().strip_prefix(from)?;
        let copy = to.join(name);
        let copied = if !is_wanted(name) {
            continue;
        } else if entry.file_type().is_dir() {
            fs::create_dir_all(&copy)
        } else if entry.file_type().is_symlink() {
            fs::read_link(entry.path()).and_then(|link| symlink(link, &copy))
        } else {
            fs::copy(entry.path(), &copy).map(drop)
        };
        copied.with_context(|| format!("cannot write {}", copy.display()))?;
    }
    Ok(())
}

/// Removes a folder if it exists, even one in which sandboxed code took permissions away.
pub fn remove_tree(path: &Path) -> Result<()> {
    let removed = match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
            make_writable(path).and_then(|()| fs::remove_dir_all(path))
        }
        other => other,
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

fn make_writable(root: &Path) -> std::io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// A folder that is removed when this value is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new_in(parent: &Path) -> Result<Self> {
        let path = parent.join(random_name());
        create_private_dir(&path)?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Keeps the folder by moving it to `path`, which must not exist or must be an empty folder.
    pub fn move_to(self, path: &Path) -> Result<()> {
        fs::rename(&self.0, path).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Gives the folder a new random name, so that no earlier path leads into it.
    pub fn rename(&mut self) -> Result<()> {
        let path = self.0.with_file_name(random_name());
        fs::rename(&self.0, &path)?;
        self.0 = path;
        Ok(())
    }
}

fn random_name() -> String {
    format!("{:016x}", fastrand::u64(..))
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = remove_tree(&self.0) {
            tracing::warn!("{error:#}");
        }
    }
}

/// False when the disk that holds `path` is almost full.
pub fn has_free_space(path: &Path) -> bool {
    const LEAST_FREE_BYTES: u64 = 4 << 20;
    let Ok(disk) = rustix::fs::statvfs(path) else { return true };
    // Some file systems report no size at all.
    disk.f_blocks == 0 || disk.f_bavail.saturating_mul(disk.f_frsize) >= LEAST_FREE_BYTES
}

pub fn is_full_disk(cause: &(dyn std::error::Error + 'static)) -> bool {
    let kind = cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    // Git's errors come as text.
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
        || mentions_full_disk(&cause.to_string())
}

pub fn mentions_full_disk(words: &str) -> bool {
    let phrases = ["No space left on device", "Out of diskspace", "Disk quota exceeded"];
    phrases.iter().any(|phrase| words.contains(phrase))
}

/// A path's inode and creation time, which change if the path is deleted and created again.
pub fn stamp(path: &Path) -> Option<(u64, Option<std::time::SystemTime>)> {
    let found = path.metadata().ok()?;
    Some((found.ino(), found.created().ok()))
}

pub fn open_lock_file(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(path).with_context(|| format!("cannot open {}", path.display()))
}

/// The bytes that a file or a folder takes on disk. A file's size is divided among its hard links.
pub fn disk_usage(path: &Path) -> u64 {
    let all = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    let share = |file: fs::Metadata| {
        512 * file.blocks() / if file.is_dir() { 1 } else { file.nlink().max(1) }
    };
    all.filter_map(|entry| entry.path().symlink_metadata().ok()).map(share).sum()
}
