//! Solidity, tested with forge under stakeout's own configuration, never the target's.

mod artifacts;
mod calls;
mod cheats;
mod config;
mod free_functions;
mod hardhat;
mod loops;
mod natspec;
mod outline;
mod own_tests;
mod packages;
pub mod results;
mod solc;
mod source_map;
mod stack;
mod test_file;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use artifacts::{Artifact, Compiled};
pub use calls::TestResult;
pub use cheats::selector;
pub use config::Layout;
pub use free_functions::make_measurable;
pub use hardhat::is_project as is_hardhat;
pub use outline::{Definition, Outline, descendants, items};
pub use packages::{imports, rewrite_imports, survey};
pub use test_file::TestFile;

use crate::base::text::shell_word;
use crate::base::{files, host, text};
use crate::lang::Script;
use crate::record::{Files, Reason, Reproducer, Toolchain};
use crate::sandbox::{End, Job, Sandbox};
use crate::toolchain::built::{self, BUILD_TIME};
use crate::toolchain::own_tests::TestResults;
use crate::toolchain::{Blocked, Profile, Programs, Refusal, Request, tool};
use config::Optimiser;
use solc::Solc;

/// Where a reproducer's files go in the copy of the target, so that `../src/…` is the target's.
pub const TESTS: &str = "test";
const CONFIG: &str = "foundry.toml";

#[derive(Clone)]
pub struct Project {
    checkout: PathBuf,
    /// The lockfile of the npm packages that the contracts import.
    lockfile: String,
    forge: PathBuf,
    pub version: String,
    solc: Solc,
}

impl Project {
    pub fn open(checkout: &Path, lockfile: &str) -> Result<Self> {
        let missing =
            |what: &str| Blocked::toolchain_missing(format!("{what}, and put it on PATH"));
        let forge =
            host::find("forge").ok_or_else(|| missing("forge is needed; install Foundry"))?;
        // npm's launcher loses the exit status, and the program itself is in a package beside it.
        let platform = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let packages = forge
            .ancestors()
            .map(|folder| folder.join(format!("forge-linux-{platform}/bin/forge")));
        let forge = packages.take(3).find(|file| file.is_file()).unwrap_or(forge);
        let solc = Solc::find(checkout);
        let solc = solc.ok_or_else(|| missing("solc is needed; install it or npm's `solc`"))?;
        let about = tool::ask(&forge, &["--version"], "install Foundry")?;
        let version =
            about.lines().next().and_then(|line| line.split(' ').next_back()).unwrap_or_default();
        let (checkout, lockfile) = (checkout.to_owned(), lockfile.to_owned());
        Ok(Self { checkout, lockfile, version: version.to_owned(), forge, solc })
    }

    fn with_tools(&self, sandbox: &Sandbox, job: Job) -> Result<Job> {
        let job = job.read(&self.forge).search_first(self.forge.parent().unwrap_or(&self.forge));
        let job = job.env("FOUNDRY_OFFLINE", "true").env("NO_COLOR", "1");
        self.solc.equip(sandbox, job)
    }

    pub fn forge(&self, sandbox: &Sandbox, root: &Path) -> Result<Job> {
        let job = Job::new(&self.forge, root, BUILD_TIME).env("FOUNDRY_CONFIG", root.join(CONFIG));
        self.with_tools(sandbox, job)
    }

    /// Forge, set to build the tests of the project in `root`, and to write what it builds in `kept`.
    pub fn forge_for_tests(&self, sandbox: &Sandbox, root: &Path, kept: &Path) -> Result<Job> {
        files::create_dir(kept)?;
        // Forge writes to its cache on each run. A test cannot, since it has no access to files.
        let job = self.forge(sandbox, root)?.write(kept);
        let job =
            job.env("FOUNDRY_OUT", kept.join("out")).env("FOUNDRY_CACHE_PATH", kept.join("cache"));
        // With the tests as the sources, only what they import is compiled.
        Ok(job.env("FOUNDRY_SRC", TESTS).env("SOLC_ANSWERS", kept))
    }

    /// Copies the target to `root` without its tests and settings, and adds stakeout's configuration and
    /// the npm packages.
    fn lay_out(&self, sandbox: &Sandbox, source: &Path, root: &Path) -> Result<()> {
        let left_out = [TESTS, CONFIG, ".env", config::OUT, config::CACHE];
        files::copy_tree_where(source, root, |name| {
            !left_out.iter().any(|own| name.starts_with(own))
        })?;
        packages::provide(sandbox, &self.lockfile, root)?;
        files::write(&root.join(CONFIG), config::for_target(source, &packages::names(root))?)
    }

    /// What the compiler made of the target, as it ships.
    pub fn artifacts(&self, sandbox: &Sandbox) -> Result<Vec<Artifact>> {
        let root = self.build_target(sandbox, None)?;
        Ok(artifacts::read(&root, &root.join(config::OUT))?.artifacts)
    }

    /// Makes `root` a project of the target's sources and these tests.
    pub fn copy_with_tests(&self, sandbox: &Sandbox, tests: &Files, root: &Path) -> Result<()> {
        self.lay_out(sandbox, &self.checkout, root)?;
        tests.iter().try_for_each(|(name, bytes)| files::write(&root.join(TESTS).join(name), bytes))
    }

    /// Builds these tests as the gate would. If they do not build, the error is a [`Refusal`].
    pub fn compile_tests(&self, sandbox: &Sandbox, tests: &Files, entry: &str) -> Result<TestFile> {
        let scratch = sandbox.scratch()?;
        self.copy_with_tests(sandbox, tests, &scratch.path().join(TestFile::PROJECT))?;
        TestFile::compile(self, sandbox, scratch, entry)
    }

    /// Compiles some of the target's files and all that they import, with their syntax trees. The result is
    /// empty if that fails.
    pub fn outline(&self, sandbox: &Sandbox, sources: &[String]) -> Result<Compiled> {
        let checkout = self.checkout.to_string_lossy();
        let key =
            ["foundry-outline", &self.version, &self.lockfile, &checkout, &sources.join("\n")];
        let root = built::cached("built", &key, sandbox, |root| {
            self.lay_out(sandbox, &self.checkout, root)?;
            let shipped = std::fs::read_to_string(root.join(CONFIG))?;
            // Try without the optimiser first, since it takes most of the time. Some code does not compile
            // without it.
            for optimiser in [Optimiser::Off, Optimiser::AsShipped] {
                files::write(&root.join(CONFIG), config::with_optimiser(&shipped, optimiser)?)?;
                let job = self.forge(sandbox, root)?.write(root).args(["build", "--ast", "--"]);
                match sandbox.run(&job.args(sources))?.end {
                    End::Exited(0) => break,
                    End::Exited(_) => files::remove_tree(&root.join(config::OUT))?,
                    end => anyhow::bail!("forge {end}"),
                }
            }
            Ok(())
        })?;
        artifacts::read(&root, &root.join(config::OUT))
    }

    fn build_target(&self, sandbox: &Sandbox, request: Option<&Request>) -> Result<PathBuf> {
        built::target(
            &self.checkout,
            request,
            &["foundry", &self.version, &self.lockfile],
            sandbox,
            |source, root| {
                self.lay_out(sandbox, source, root)?;
                let forge = sandbox.run(&self.forge(sandbox, root)?.write(root).arg("build"))?;
                if !forge.succeeded() {
                    let complaint = text::clip(&forge.output(), 4000);
                    return Err(Blocked::does_not_build(format!(
                        "the target does not build:\n{complaint}"
                    )));
                }
                Ok(())
            },
        )
    }
}

impl crate::lang::Project for Project {
    fn toolchain(&self) -> Toolchain {
        Toolchain::Foundry
    }

    fn checkout(&self) -> &Path {
        &self.checkout
    }

    fn versions(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("forge".to_owned(), self.version.clone())])
    }

    fn prepare(&self, sandbox: &Sandbox) -> Result<()> {
        self.build_target(sandbox, None).map(drop)
    }

    fn equip(&self, sandbox: &Sandbox, job: Job, _: &Path) -> Result<Job> {
        self.with_tools(sandbox, job)
    }

    fn engine(&self) -> Option<&dyn crate::fuzz::Engine> {
        Some(self)
    }

    fn has_profile(&self, profile: Profile) -> bool {
        profile == Profile::Release
    }

    fn build(&self, sandbox: &Sandbox, request: &Request) -> Result<Programs> {
        let reproducer = request.reproducer;
        if request.patched.is_some() {
            self.build_target(sandbox, Some(request))?;
        }
        let scratch = sandbox.scratch()?;
        let root = scratch.path().join(TestFile::PROJECT);
        self.lay_out(sandbox, request.patched.unwrap_or(&self.checkout), &root)?;
        files::copy_tree(request.folder, &root.join(TESTS))?;
        let tests = TestFile::compile(self, sandbox, scratch, &reproducer.spec.entry);
        if tests.as_ref().is_err_and(|error| error.is::<Refusal>()) {
            // Only what the test imports was compiled, and the fault may be in the target.
            self.build_target(sandbox, None)?;
        }
        let tests = tests?;
        for input in [reproducer.input(), reproducer.control()] {
            let name = test_name(&input.args);
            if !tests.has_test(name) {
                let detail = format!(
                    "`args` and `control_args` must each name a test in {}, and `{name}` is none",
                    reproducer.spec.entry
                );
                return Err(Refusal::new(Reason::DoesNotBuild, detail, "").into());
            }
        }
        Ok(Programs { caller: Some(Box::new(tests)), own: None })
    }

    fn run_own_tests(&self, sandbox: &Sandbox, request: &Request) -> Result<TestResults> {
        self.run_tests(sandbox, request)
    }

    fn bundle(&self, sandbox: &Sandbox, reproducer: &Reproducer, folder: &Path) -> Result<Script> {
        packages::provide(sandbox, &self.lockfile, folder)?;
        let names = [packages::names(folder), packages::names(&self.checkout)].concat();
        files::write(&folder.join(CONFIG), config::for_target(&self.checkout, &names)?)?;
        let entry = shell_word(&format!("{TESTS}/{}", reproducer.spec.entry));
        let solc = self.solc.bundle(sandbox, folder)? + "cd \"$BUNDLE/project\"\n";
        Ok(Script {
            build: format!(
                "rm -rf project\nmkdir project\n\
                 (cd target && find . -path ./{TESTS} -prune -o \\( -name '*.sol' -o -name {CONFIG} -o -name remappings.txt -o -type l \\) \
                 ! -type d -exec cp -P --parents -t ../project {{}} +)\n\
                 cp -R repro project/{TESTS}\ncp {CONFIG} project\n\
                 [ ! -d node_modules ] || cp -R node_modules project\n{solc}forge build --quiet\n"
            ),
            // npm's launcher of forge exits 0 whatever happens.
            caller: format!(
                "{solc}forge test --fuzz-seed 1 --match-path {entry} --match-test \"^${{1%()}}\\(\" | tee result.txt\n\
                 grep -q '^\\[PASS' result.txt && ! grep -q '^\\[FAIL' result.txt"
            ),
            ..Script::default()
        })
    }
}

/// The test that `args` names. People may also write forge's flag before it, or parentheses after it.
fn test_name(args: &[String]) -> &str {
    args.last().and_then(|name| name.split('(').next()).unwrap_or_default()
}
