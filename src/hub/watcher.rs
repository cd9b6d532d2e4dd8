//! Watches a hub's branch, for a thread that must not hold up the one that reads the records.

use anyhow::Result;
use gix::ObjectId;

use super::{Access, Transport};

pub struct BranchWatcher(Transport);

impl BranchWatcher {
    pub fn open(access: &Access) -> Result<Self> {
        Transport::open(access).map(Self)
    }

    /// A remote hub's news goes into this machine's mirror, where [`super::Hub::catch_up`] finds it.
    pub fn tip(&mut self) -> Result<ObjectId> {
        if let Some(mirror) = &mut self.0.mirror {
            mirror.poll()?;
        }
        self.0.refresh()?;
        Ok(self.0.tip)
    }
}
