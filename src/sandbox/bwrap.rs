//! The bubblewrap command line.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;

use super::{Access, End, Finished, Job, NoSandbox, Overlay, Sandbox};
use crate::base::host;

const SYSTEM: [&str; 6] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"];
/// What compilers and the dynamic linker need from `/etc`.
const SYSTEM_SETTINGS: [&str; 4] =
    ["/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d"];

/// Debian's Java cannot start without its policy files. The folders beside them may hold passwords.
static JAVA_SETTINGS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let folders = fs::read_dir("/etc").into_iter().flatten().flatten();
    let folders =
        folders.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"java-"));
    folders.map(|entry| entry.path().join("security")).collect()
});

const NO_SANDBOX_HINT: &str = "or pass `--sandbox none` if you trust the target and the agent";

pub fn check(sandbox: &Sandbox) -> Result<()> {
    let scratch = sandbox.scratch()?;
    let trial = sandbox.start(&Job::new("true", scratch.path(), Duration::from_secs(60)))?;
    if trial.succeeded() {
        return Ok(());
    }
    Err(NoSandbox(format!(
        "bubblewrap cannot start ({}). {}, {NO_SANDBOX_HINT}",
        trial.stderr.trim(),
        cure(|path| fs::read_to_string(path).ok())
    )))?
}

/// Whether bubblewrap failed before the program ran. A missing program counts as the job's own failure.
pub fn did_not_start(finished: &Finished) -> bool {
    let complaint = finished.stderr.trim_end().strip_prefix("bwrap: ");
    finished.end == End::Exited(1)
        && finished.stdout.is_empty()
        && complaint.is_some_and(|line| !line.contains('\n') && !line.starts_with("execvp"))
}

/// Advice on how to allow user namespaces, based on the system files that `read` returns.
fn cure(read: impl Fn(&str) -> Option<String>) -> &'static str {
    let is = |setting: &str, value: &str| {
        read(&format!("/proc/sys/{setting}")).is_some_and(|text| text.trim() == value)
    };
    let container_marks = [
        "/.dockerenv",
        "/run/.containerenv",
        "/run/secrets/kubernetes.io/serviceaccount/namespace",
    ];
    if container_marks.into_iter().any(|mark| read(mark).is_some()) {
        "This is a container: start it with `--security-opt seccomp=unconfined --security-opt \
         apparmor=unconfined --security-opt systempaths=unconfined`, run stakeout outside it"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces here, as on Ubuntu 24.04: as root, write `profile bwrap \
         /usr/bin/bwrap flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap and run \
         `apparmor_parser -r /etc/apparmor.d/bwrap`"
    } else if is("user/max_user_namespaces", "0") {
        "User namespaces are turned off: as root, run `sysctl user.max_user_namespaces=15000`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "Only root may make user namespaces: as root, run `sysctl kernel.unprivileged_userns_clone=1`"
    } else {
        "Allow unprivileged user namespaces"
    }
}

pub fn command(job: &Job, hidden: &[PathBuf]) -> Result<Command> {
    let mut bwrap = Command::new(locate()?);
    bwrap.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
    // A job with a private network has entered it before bubblewrap starts, and must stay in it.
    bwrap.args(job.network.as_ref().map(|_| "--share-net"));
    bwrap.args(["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]);
    // Root needs no capability to change kernel settings, only a writable /proc/sys.
    bwrap.args(["--ro-bind", "/proc/sys", "/proc/sys"]);
    bwrap.args(["--tmpfs", "/tmp"]);
    for path in SYSTEM
        .iter()
        .chain(&SYSTEM_SETTINGS)
        .map(Path::new)
        .chain(JAVA_SETTINGS.iter().map(PathBuf::as_path))
    {
        match fs::read_link(path) {
            Ok(link) => bwrap.arg("--symlink").arg(link).arg(path),
            Err(_) => bwrap.arg("--ro-bind-try").args([path, path]),
        };
    }

    // A later mount covers an earlier one, so parents go first. `None` hides a folder.
    let mut mounts: Vec<(PathBuf, Option<Access>)> =
        job.mounts.iter().map(|(path, access)| (path.clone(), Some(*access))).collect();
    mounts.extend(private_system_folders().map(|folder| (folder, None)));
    for (mount, _) in &job.mounts {
        let real = mount.canonicalize().unwrap_or_else(|_| mount.clone());
        let inside = hidden.iter().filter_map(|folder| folder.strip_prefix(&real).ok());
        mounts.extend(inside.map(|folder| (mount.join(folder), None)));
    }
    let in_system = hidden.iter().filter(|folder| folder.starts_with("/usr"));
    mounts.extend(in_system.map(|folder| (folder.clone(), None)));
    let is_hidden = |path: &Path| hidden.iter().any(|folder| folder == path);
    mounts
        .sort_by_key(|(path, access)| (path.clone(), access.is_none() && is_hidden(path), *access));
    mounts.dedup();
    for (path, access) in mounts {
        match access {
            Some(Access::Read) => bwrap.arg("--ro-bind").arg(&path).arg(&path),
            Some(Access::Write) => bwrap.arg("--bind").arg(&path).arg(&path),
            None if path.is_file() => bwrap.args(["--ro-bind", "/dev/null"]).arg(&path),
            None => bwrap.arg("--tmpfs").arg(&path),
        };
    }
    if let Some(Overlay { original, changes }) = &job.overlay {
        bwrap.arg("--overlay-src").arg(original).arg("--overlay").args(changes).arg(&job.folder);
    }
    bwrap.args(["--remount-ro", "/", "--chdir"]).arg(&job.folder);
    bwrap.arg("--").arg(&job.program).args(&job.args);
    Ok(bwrap)
}

/// The folders under `/usr` to hide, since container images often keep sources and credentials there.
fn private_system_folders() -> impl Iterator<Item = PathBuf> {
    let own = ["HOME", "CARGO_HOME"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    // npm's global settings are in one of the two `etc` folders, and may hold a registry's token.
    let usual = ["/usr/src", "/usr/etc", "/usr/local/etc"].map(PathBuf::from);
    let folders = own.chain(usual).filter_map(|path| path.canonicalize().ok());
    let holds_programs = |folder: &Path| {
        ["/usr", "/usr/bin", "/usr/sbin"].iter().any(|own| folder == Path::new(own))
    };
    folders.filter(move |folder| folder.starts_with("/usr") && !holds_programs(folder))
}

/// Finds bubblewrap on the user's PATH, since the job's own PATH is different.
pub fn locate() -> Result<PathBuf, NoSandbox> {
    host::find("bwrap").ok_or_else(|| {
        NoSandbox(format!(
            "bubblewrap is not installed. Run `apt-get install bubblewrap`, {NO_SANDBOX_HINT}"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_own_cure() {
        let apparmor = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
        for (file, contents, phrase) in [
            ("/.dockerenv", "", "seccomp=unconfined"),
            (apparmor, "1\n", "apparmor_parser"),
            (apparmor, "0\n", "Allow unprivileged"),
            ("/proc/sys/user/max_user_namespaces", "0\n", "max_user_namespaces="),
            ("/proc/sys/kernel/unprivileged_userns_clone", "0\n", "userns_clone=1"),
        ] {
            assert!(cure(|path| (path == file).then(|| contents.to_owned())).contains(phrase));
        }
    }
}
