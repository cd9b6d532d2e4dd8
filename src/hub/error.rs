//! The hub errors that a worker handles in different ways.

use crate::base::files;

#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error("the hub {hub} is out of reach: {said}")]
    OutOfReach { hub: String, said: String },
    #[error("git holds {0}; if no git command is running, delete that file")]
    Locked(String),
    #[error(
        "the hub {hub} refused the credentials: {said}\n\
         stakeout never prompts. Set up ssh-agent and known_hosts, or a credential helper, \
         until `git push` works there without a question"
    )]
    Credentials { hub: String, said: String },
    #[error(
        "the hub {hub} refused the push: {said}\nA hook or a branch rule on the server forbids it"
    )]
    Refused { hub: String, said: String },
    #[error(
        "the branch `stakeout` of {hub} was rewound: it no longer has commit {lost}.\n\
         `stakeout merge --rewound` brings back what was lost. If it was meant, run `stakeout fsck --accept-rewind`"
    )]
    Rewound { hub: String, lost: String },
}

impl HubError {
    /// Whether `error` may be transient, so that waiting and retrying could succeed.
    pub fn is_transient(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(Self::OutOfReach { .. } | Self::Locked(_)))
            || error.chain().any(files::is_full_disk)
    }
}
