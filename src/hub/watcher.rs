//! Polls a hub's branch from a separate thread, so that the thread that reads the records is not blocked.

use anyhow::Result;
use gix::ObjectId;

use super::{Access, Transport};

pub struct BranchWatcher(Transport);

impl BranchWatcher {
    pub fn open(access: &Access) -> Result<Self> {
        Transport::open(access).map(Self)
    }

    /// The latest tip. A remote hub's new commits go into the mirror, where
    /// [`super::Hub::catch_up`] finds them.
    pub fn tip(&mut self) -> Result<ObjectId> {
        if let Some(mirror) = &mut self.0.mirror {
            mirror.poll()?;
        }
        self.0.refresh()?;
        Ok(self.0.tip)
    }
}
