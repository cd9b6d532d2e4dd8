//! Separates the user's mistakes from failures of the machine, which have different exit codes.

/// The command, or a file that the user wrote, is wrong. Trying again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Builds an error that is marked as [`BadInput`].
macro_rules! bad_input {
    ($($message:tt)*) => {
        anyhow::Error::new($crate::base::error::BadInput(format!($($message)*)))
    };
}
pub(crate) use bad_input;

pub fn is_bad_input(error: &anyhow::Error) -> bool {
    error.is::<BadInput>()
}
