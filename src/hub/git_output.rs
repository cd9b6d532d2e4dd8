//! What git's output says about a fetch or a push.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::{self, pattern};
use crate::base::url;

static PROGRESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(remote: ?)?(Enumerating|Counting|Compressing|Writing|Receiving|Resolving|Unpacking|Total|Delta compression|$)|^(hint:|error: failed to push|Please make sure|and the repository exists)",
    )
});
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)authentication failed|could not read (username|password)|permission denied|permission to .* denied|host key verification failed|returned error: 40[13]|access denied|not allowed to (push|upload)|insufficient permission|marked as read only|key does not have write access|key has expired|account has been blocked|can.t push code to an archived|repository was archived",
    )
});
static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)does not appear to be a git repository|repository ('.*' )?not found|cannot find repository|returned error: 404|invalid gitfile format|no path specified|project you were looking for could not be found|repository for this project does not exist",
    )
});
static SETUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)certificate|dubious ownership|transport '.*' not allowed|unable to find remote helper|is not a git command|cannot run ssh|lacks these prerequisite",
    )
});
static RACE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\[rejected\]|but expected|incorrect old value|reference already exists")
});
static SERVER_FAULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)failed to update ref|cannot lock ref|failed to lock|atomic transaction failed|unpacker error|unable to migrate|missing necessary objects|internal server|no space left|died of signal|fatal error in commit_refs|rejected\] \(failure\)",
    )
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    LostRace,
    /// A ref's lock file is in the way on the server.
    Locked,
    Refused,
    Credentials,
    NoRepository,
    NoBranch,
    /// Something on this machine is set up wrongly.
    Setup,
    /// Any other failure. After a push, it is not known whether the hub received the commit.
    Outage,
}

/// Why a git command that talks to a remote failed. For a push, `stdout` is in the porcelain format.
pub fn classify(stdout: &str, stderr: &str) -> Failure {
    let rejections: String = stdout.lines().filter(|line| line.starts_with('!')).collect();
    let all = format!("{rejections}\n{stderr}");
    if rejections.contains("rejected]") {
        return match () {
            () if RACE.is_match(&all) => Failure::LostRace,
            () if all.contains(".lock': File exists") => Failure::Locked,
            () if all.contains("insufficient permission") => Failure::Credentials,
            () if SERVER_FAULT.is_match(&all) => Failure::Outage,
            () => Failure::Refused,
        };
    }
    match () {
        () if stderr.contains("couldn't find remote ref") => Failure::NoBranch,
        () if SERVER_FAULT.is_match(stderr) => Failure::Outage,
        () if MISSING.is_match(stderr) => Failure::NoRepository,
        () if CREDENTIALS.is_match(stderr) => Failure::Credentials,
        () if SETUP.is_match(stderr) => Failure::Setup,
        () => Failure::Outage,
    }
}

/// The messages of git and the server as one printable line, without progress or credentials.
pub fn quote(stdout: &str, stderr: &str) -> String {
    let said = stderr.split(['\r', '\n']).map(str::trim).filter(|line| !PROGRESS.is_match(line));
    let reasons = stdout.lines().filter_map(|line| line.strip_prefix('!')?.rsplit('\t').next());
    let words: Vec<&str> = said.chain(reasons).collect();
    text::one_line(&url::without_credentials(&words.join(" ")), 1000)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Failure::*;

    #[test]
    fn each_kind_of_failure_is_told_apart() {
        let moved = "remote: error: cannot lock ref 'refs/heads/stakeout': is at 1 but expected 2";
        let held = "remote: error: cannot lock ref 'x': Unable to create '/x.lock': File exists.";
        let hook = "[remote rejected] (pre-receive hook declined)";
        for (rejection, stderr, failure) in [
            ("[rejected] (stale info)", "", LostRace),
            ("[remote rejected] (failed to update ref)", moved, LostRace),
            ("[remote rejected] (incorrect old value provided)", "", LostRace),
            ("[remote rejected] (failed to update ref)", held, Locked),
            (hook, "remote: Permission denied: it is Friday", Refused),
            ("[remote rejected] (protected branch hook declined)", "", Refused),
            (hook, "remote: Gitea: Internal Server Connection Error", Outage),
            ("[remote rejected] (unpacker error)", "", Outage),
            ("[remote failure] (remote failed to report status)", "", Outage),
            ("[remote rejected] (failure)", "remote: fatal error in commit_refs", Outage),
            ("[remote rejected] (failure)", "", Outage),
            (
                "",
                "ERROR: The key you are authenticating with has been marked as read only.",
                Credentials,
            ),
            (
                "",
                "remote: ERROR: This deploy key does not have write access to this project.",
                Credentials,
            ),
            ("", "remote: ERROR: Your SSH key has expired.", Credentials),
            ("", "remote: The project you were looking for could not be found.", NoRepository),
            ("", "git@h: Permission denied (publickey).", Credentials),
            ("", "fatal: could not read Username for 'https://h'", Credentials),
            ("", "fatal: repository 'https://h/a.git/' not found", NoRepository),
            ("", "fatal: couldn't find remote ref refs/heads/stakeout", NoBranch),
            ("", "fatal: unable to access 'https://h': SSL certificate problem", Setup),
            (
                "",
                "fatal: unable to access 'https://h': The requested URL returned error: 503",
                Outage,
            ),
            ("", "ssh: connect to host h port 22: Connection refused", Outage),
        ] {
            let stdout = format!("To h\n!\ta:b\t{rejection}\nDone\n");
            assert_eq!(classify(&stdout, stderr), failure, "{rejection} {stderr}");
        }
    }

    #[test]
    fn a_quote_has_no_progress_password_or_escape() {
        let stderr = "Writing objects:  50%\rWriting objects: 100%\nremote: \nremote: no\u{1b}[2J\nat https://a:b@h/r\n";
        assert_eq!(quote("", stderr), "remote: no\\u{1b}[2J at https://h/r");
    }
}
