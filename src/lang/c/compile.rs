//! Compiles a project's library in each profile, and links callers and programs with it.
//!
//! The commands are shell lines in which `$TARGET` is the built target, so that a bundle can use them too.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::build::Layout;
use super::build::record::Unit;
use super::build::tool::{self, cores};
use crate::base::files;
use crate::base::text::shell_word;
use crate::lang::native::compilers::{DEBUG_FLAGS, SANITIZER_FLAGS, with_tools};
use crate::sandbox::{Finished, Job, Sandbox};
use crate::toolchain::{Profile, built};

pub const ARCHIVE: &str = "library.a";
/// Every block gets a counter and is not merged with another, and no call is a jump,
/// so that lines and stacks are exact.
/// Assertions are on, since they show when a harness breaks a precondition.
const FUZZ_FLAGS: &str = "-g1 -O1 -fsanitize=address,fuzzer-no-link -fsanitize-coverage=no-prune \
    -fsanitize-recover=address -mllvm -simplifycfg-sink-common=false -mllvm -simplifycfg-hoist-common=false \
    -fno-omit-frame-pointer -fno-optimize-sibling-calls -U_FORTIFY_SOURCE -UNDEBUG";

fn profile_flags(profile: Profile) -> &'static str {
    match profile {
        Profile::Debug => DEBUG_FLAGS,
        Profile::Sanitized => SANITIZER_FLAGS,
        Profile::Fuzz => FUZZ_FLAGS,
        _ => "-g1",
    }
}

/// The compiler for a caller.
pub fn compiler(is_cpp: bool, profile: Profile) -> &'static str {
    match (profile, is_cpp) {
        (Profile::Fuzz, true) => "clang++",
        (Profile::Fuzz, false) => "clang",
        (_, true) => "c++",
        (_, false) => "cc",
    }
}

/// A job that runs shell lines in `folder`, with a built target in `$TARGET`.
pub fn job(lines: &str, folder: &Path, target: &Path, sandbox: &Sandbox) -> Job {
    // The lines can be longer than an argument may be.
    let job = built::shell("eval \"$(cat)\"", folder).stdin(lines);
    with_tools(job, sandbox.tools()).read(target).env("TARGET", target)
}

impl Layout {
    /// Quotes words for the shell, with `$TARGET` in place of the built target's path.
    pub fn words(&self, words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let root = self.root.to_string_lossy();
        let part = |part: &str| if part.is_empty() { String::new() } else { shell_word(part) };
        let quote = |word: &str| Vec::from_iter(word.split(&*root).map(part)).join("\"$TARGET\"");
        Vec::from_iter(words.into_iter().map(|word| quote(word.as_ref()))).join(" ")
    }

    /// The start of a command that compiles a caller.
    pub fn caller_command(&self, is_cpp: bool, profile: Profile) -> String {
        let flags = self.words(self.caller_flags(is_cpp));
        format!("{} {flags} {}", compiler(is_cpp, profile), profile_flags(profile))
    }

    /// The command that links `inputs`, which are shell words, into the file `program`.
    pub fn link_command(&self, inputs: &str, is_cpp: bool, profile: Profile) -> String {
        let linker = compiler(is_cpp || self.library.iter().any(|unit| unit.is_cpp), profile);
        let (flags, links) = (profile_flags(profile), self.words(&self.links));
        format!("{linker} {flags} -o program {inputs} {links} -lm -ldl -pthread")
    }

    /// A command for each unit, which makes the object `PREFIX-NUMBER.o`. If `reuses` is set, an object that
    /// the project's build made is copied where it will do.
    pub fn unit_commands(
        &self,
        units: &[Unit],
        prefix: &str,
        profile: Profile,
        reuses: bool,
    ) -> Vec<String> {
        let command = |(index, unit): (usize, &Unit)| {
            let object = unit.object.as_ref().filter(|object| object.is_file());
            if let Some(object) = object.filter(|_| reuses && profile == Profile::Release) {
                return format!("cp {} {prefix}-{index}.o", self.words([object.to_string_lossy()]));
            }
            // Objects with a sanitizer must come from the compiler whose runtime is linked.
            let compiler = match profile {
                Profile::Fuzz | Profile::Sanitized => compiler(unit.is_cpp, profile),
                _ => &unit.compiler,
            };
            let language = match super::paths::is_header(&unit.source) {
                true if unit.is_cpp => "-x c++ ",
                true => "-x c ",
                false => "",
            };
            format!(
                "{} {} {} -w -fPIC -c {language}{} -o {prefix}-{index}.o",
                shell_word(compiler),
                self.words(&unit.flags),
                profile_flags(profile),
                self.words([unit.source.to_string_lossy()])
            )
        };
        units.iter().enumerate().map(command).collect()
    }

    /// The command that packs the library's objects. A header-only library gives an empty archive.
    pub fn archive_command(&self) -> String {
        let objects = (0..self.library.len()).map(|index| format!(" library-{index}.o"));
        format!("rm -f {ARCHIVE} && ar qcs {ARCHIVE}{}", String::from_iter(objects))
    }

    /// Compiles the library from the sources in `target` into `folder`, and returns the archive.
    pub fn compile_library(
        &self,
        profile: Profile,
        target: &Path,
        folder: &Path,
        sandbox: &Sandbox,
    ) -> Result<PathBuf> {
        files::create_dir(folder)?;
        let run = |lines: &str| sandbox.run(&job(lines, folder, target, sandbox));
        let check = |run: Finished| match run.succeeded() {
            true => Ok(()),
            false => Err(tool::blocked("compiling the library", &run, target)),
        };
        let commands = self.unit_commands(&self.library, "library", profile, true);
        std::thread::scope(|scope| {
            let shares = commands.chunks(commands.len().div_ceil(cores()).max(1));
            let threads = shares.map(|share| scope.spawn(|| check(run(&share.join("\n"))?)));
            let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            Vec::from_iter(threads).into_iter().try_for_each(join)
        })?;
        check(run(&format!("{} && rm -f library-*.o", self.archive_command()))?)?;
        Ok(folder.join(ARCHIVE))
    }

    /// The pinned target's library in one profile. It is compiled once per machine.
    pub fn cached_library(&self, profile: Profile, sandbox: &Sandbox) -> Result<PathBuf> {
        let key = [&*self.root.to_string_lossy(), profile_flags(profile)];
        let folder = built::cached("c-library", &key, sandbox, |folder| {
            self.compile_library(profile, &self.root, folder, sandbox).map(drop)
        })?;
        Ok(folder.join(ARCHIVE))
    }
}

/// The global symbols that an object or an archive defines, or else those that it uses and does not define.
pub fn symbols(file: &Path, are_defined: bool) -> std::collections::BTreeSet<String> {
    use object::{Object, ObjectSymbol};

    let bytes = file.parent().map(|folder| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        files::read_inside(folder, &name, 2 << 30).unwrap_or_default()
    });
    let bytes = &bytes.unwrap_or_default()[..];
    let members = match object::read::archive::ArchiveFile::parse(bytes) {
        Ok(archive) => archive.members().flatten().flat_map(|one| one.data(bytes)).collect(),
        Err(_) => vec![bytes],
    };
    let of_member = |member: &[u8]| {
        let Ok(object) = object::File::parse(member) else { return Vec::new() };
        let wanted =
            object.symbols().filter(|one| one.is_global() && one.is_undefined() != are_defined);
        wanted.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect()
    };
    members.into_iter().flat_map(of_member).collect()
}
