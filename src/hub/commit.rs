//! Building one commit.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::{BStr, ByteSlice};
use gix::objs::tree::{Editor, EntryKind};
use gix::objs::{Kind, Tree, TreeRef, WriteTo};

use super::objects::{self, File, Trees};
use super::store::NewPack;
use crate::base::{host, linux};

/// The time allowed for signing, which is long because a hardware key waits for a touch.
const SIGNING_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Author<'a> {
    /// A worker's name, or a person's `Name <email>`.
    pub name: &'a str,
    pub sign_key: &'a Option<PathBuf>,
}

pub struct CommitWriter<'repo> {
    parents: Vec<ObjectId>,
    editor: Editor<'repo>,
    objects: NewPack,
}

impl<'repo> CommitWriter<'repo> {
    /// Starts a commit from the tree of the first parent.
    pub fn new(trees: &'repo Trees, parents: &[ObjectId]) -> Result<Self> {
        let Trees(repo) = trees;
        let root = match parents.first() {
            Some(parent) => objects::read(repo, objects::tree_of(repo, *parent)?, Kind::Tree)?,
            None => Vec::new(),
        };
        let root = TreeRef::from_bytes(&root, repo.object_hash())?.into();
        Self::with_tree(trees, parents, root)
    }

    pub fn with_empty_tree(trees: &'repo Trees, parent: Option<ObjectId>) -> Result<Self> {
        Self::with_tree(trees, parent.as_slice(), Tree::empty())
    }

    fn with_tree(trees: &'repo Trees, parents: &[ObjectId], root: Tree) -> Result<Self> {
        Ok(Self {
            parents: parents.to_vec(),
            editor: Editor::new(root, trees, trees.0.object_hash()),
            objects: NewPack::in_repository(trees.0.git_dir())?,
        })
    }

    pub fn put(&mut self, path: &BStr, kind: EntryKind, bytes: &[u8]) -> Result<()> {
        let id = self.objects.add(Kind::Blob, bytes)?;
        self.put_stored(path, File { kind, id })
    }

    /// Adds a file whose contents the repository already has.
    pub fn put_stored(&mut self, path: &BStr, file: File) -> Result<()> {
        self.editor.upsert(path.split_str("/").map(BStr::new), file.kind, file.id)?;
        Ok(())
    }

    pub fn remove(&mut self, path: &str) -> Result<()> {
        self.editor.remove(path.split('/'))?;
        Ok(())
    }

    /// Writes the commit and returns once it is on disk. No branch points to it yet.
    pub fn commit(mut self, author: Author, message: &str) -> Result<ObjectId> {
        let tree = self.editor.write(|tree| self.objects.add(Kind::Tree, &encode(tree)?))?;
        let identity = author.name.strip_suffix('>').and_then(|identity| identity.split_once(" <"));
        let (name, email) = identity.unwrap_or((author.name, "worker@stakeout.invalid"));
        let signature = gix::actor::Signature {
            name: name.replace(['<', '>', '\n'], "-").into(),
            email: email.replace(['<', '>', '\n'], "-").into(),
            time: gix::date::Time::now_utc(),
        };
        let mut commit = gix::objs::Commit {
            tree,
            parents: self.parents.into(),
            author: signature.clone(),
            committer: signature,
            encoding: None,
            message: message.into(),
            extra_headers: Vec::new(),
        };
        if let Some(key) = author.sign_key {
            let signature = sign(key, &encode(&commit)?)?;
            commit.extra_headers.push(("gpgsig".into(), signature.trim_end().into()));
        }
        let id = self.objects.add(Kind::Commit, &encode(&commit)?)?;
        self.objects.save(id)?;
        Ok(id)
    }
}

fn encode(object: &impl WriteTo) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    object.write_to(&mut bytes)?;
    Ok(bytes)
}

/// The signature that git makes with `gpg.format=ssh`.
pub fn sign(key: &Path, bytes: &[u8]) -> Result<String> {
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-Y", "sign", "-n", "git", "-f"]).arg(key);
    let signed = host::unattended(&mut keygen, linux::memory_file(bytes)?, SIGNING_TIME)?;
    signed.stdout_if_successful().with_context(|| {
        format!(
            "cannot sign with {}; give a private key with no passphrase, or the public half of one in ssh-agent",
            key.display()
        )
    })
}
