//! The target's optional features, which are audited in a second build.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use walkdir::WalkDir;

use super::driver::{self, Driver, LOCKFILE};
use super::extras::Extras;
use super::pinned::{Features, features_of};
use super::{Project, build, errors, prove, source};
use crate::base::{cache, files, text};
use crate::record::{Id, Package};
use crate::sandbox::Sandbox;
use crate::toolchain::Profile;

/// The limit on trials in the search for the features that work together.
const MOST_TRIALS: usize = 48;
const DEVELOPMENT_WORDS: &str =
    "test tests testing mock mocks bench benches fuzz fuzzing internal internals private";

static CONDITION: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"(\bif\s*#\[\s*)?\bcfg(!)?\s*\("));

/// Features that are not audited, each with the reason.
pub type LeftOut = BTreeMap<String, String>;

/// Whether a feature's name says that it is not meant for the crate's users.
pub fn is_for_development(name: &str) -> bool {
    let is_marker = |word| DEVELOPMENT_WORDS.split(' ').any(|marker| marker == word);
    name.starts_with('_') || name.split(['-', '_']).any(is_marker)
}

/// Finds features that pass `trial` together, by halving each group that fails. The inner error of a
/// trial is the reason for the failure. The last trial that passed was of the features that are returned.
pub fn largest_working(
    all: Features,
    mut trial: impl FnMut(&Features) -> Result<Result<(), String>>,
) -> Result<(Features, LeftOut)> {
    let (mut working, mut left_out) = (Features::new(), LeftOut::new());
    let mut groups = Vec::from_iter((!all.is_empty()).then(|| Vec::from_iter(all)));
    for _ in 0..MOST_TRIALS {
        let Some(mut group) = groups.pop() else { break };
        let together = working.iter().chain(&group).cloned().collect();
        match trial(&together)? {
            Ok(()) => working = together,
            Err(why) if group.len() == 1 => left_out.extend(group.pop().zip(Some(why))),
            Err(_) => groups.extend([group.split_off(group.len() / 2), group]),
        }
    }
    let why = "too many features fail to try them all; name it with --features to audit it";
    left_out.extend(groups.into_iter().flatten().map(|feature| (feature, why.to_owned())));
    Ok((working, left_out))
}

impl Project {
    /// The features that this build has on, besides those that every build has.
    pub fn extra_features(&self) -> &Features {
        &self.extras.features
    }

    pub fn features_left_out(&self) -> &LeftOut {
        &self.choices.left_out
    }

    pub fn has_optional_features(&self, package: &Package) -> bool {
        features_of(&self.choices.optional, &package.name).next().is_some()
    }

    /// The target with those of `features` that it has as optional ones.
    pub fn with_features(&self, features: &Features, sandbox: &Sandbox) -> Result<Self> {
        self.with(Extras::of_features(features & &self.choices.optional), sandbox.cancel())
    }

    /// The target with as many optional features as build together, and the features that do not.
    pub fn with_optional_features(&self, sandbox: &Sandbox) -> Result<(Self, LeftOut)> {
        let plain = self.build_as(sandbox, Profile::Fuzz)?;
        // One member may have turned on another's features already.
        let mut off = self.choices.optional.clone();
        let built = || plain.linking.libraries.iter().filter(|one| one.is_in_driver);
        off.retain(|feature| {
            let (package, name) = feature.split_once('/').unwrap_or_default();
            built().any(|one| one.package == package && !one.features.contains(name))
        });
        let key = Id::of(format!("{off:?} {}", build::system_stamp())).short();
        let folder = plain.cache_entry(&format!("features-{key}"));
        cache::build_once(&folder, sandbox.cancel(), || {
            let (all, scratch) = (self.with_features(&off, sandbox)?, sandbox.scratch()?);
            let trial =
                |some: &Features| all.try_out(&plain.packages(), some, sandbox, scratch.path());
            files::write(&folder.join("found"), serde_json::to_vec(&largest_working(off, trial)?)?)
        })?;
        let (working, left_out) = serde_json::from_slice(&fs::read(folder.join("found"))?)?;
        Ok((self.with_features(&working, sandbox)?, left_out))
    }

    /// Builds, links and runs a program that depends on `packages` with these features on. Nothing is
    /// optimised, and trials in the same `folder` share their work.
    fn try_out(
        &self,
        packages: &[Package],
        features: &Features,
        sandbox: &Sandbox,
        folder: &Path,
    ) -> Result<Result<(), String>> {
        // The driver is made anew each time, since a build script could leave links in it.
        let (own, extras) = (sandbox.scratch()?, &Extras::of_features(features.clone()));
        let mut sections = Driver { packages, extras, ..self.plan() }.sections(&self.checkout)?;
        sections.extend(toml::toml! {
            [[bin]] name = "trial" path = "main.rs"
            [profile.dev] debug = false debug-assertions = false
        });
        driver::write(own.path(), sections)?;
        files::write(&own.path().join("main.rs"), prove::caller(packages))?;
        fs::copy(self.driver().join(LOCKFILE), own.path().join(LOCKFILE))?;
        let job = self.cargo_in(own.path(), "run", folder, &[])?.write(own.path());
        let cargo = sandbox.run(&job)?;
        if cargo.succeeded() {
            return Ok(Ok(()));
        }
        if build::was_cut_short(&cargo) {
            let what = "the target's optional features could not be tried";
            return Err(errors::does_not_build(what, &cargo, &self.checkout));
        }
        let why = errors::summary(&cargo.stderr, &self.checkout);
        Ok(Err(format!("it does not build with the other features: {why}")))
    }

    /// Whether this build's extra features may change what the package's other functions do.
    pub fn features_alter(&self, package: &Package) -> bool {
        let names: Vec<&str> = features_of(&self.extras.features, &package.name).collect();
        let walk = WalkDir::new(self.checkout.join(&package.path)).into_iter();
        let is_for_users = |entry: &walkdir::DirEntry| {
            entry.depth() != 1
                || !["tests", "benches", "examples", "fuzz"]
                    .iter()
                    .any(|one| entry.file_name() == *one)
        };
        let sources = walk.filter_entry(is_for_users).flatten().filter(|entry| {
            entry.file_type().is_file() && entry.path().extension().is_some_and(|end| end == "rs")
        });
        sources.flat_map(|file| fs::read_to_string(file.path())).any(|text| alters(&text, &names))
    }
}

/// Whether the source tests one of the features in order to do more than add an item.
fn alters(source: &str, features: &[&str]) -> bool {
    let names = |text: &str| features.iter().any(|name| text.contains(&format!("\"{name}\"")));
    if !names(source) {
        return false;
    }
    let (code, bodies) = (source::mask(source), source::functions(source));
    CONDITION.captures_iter(&code).any(|found| {
        let open = found.get_match().end() - 1;
        let condition = source::closing(&code, open).and_then(|close| source.get(open..close));
        let line = text::line_at(source, open) as u32;
        let is_in_body = |lines: &Vec<u32>| {
            lines.first().zip(lines.last()).is_some_and(|(from, to)| (*from..=*to).contains(&line))
        };
        condition.filter(|text| names(text)).is_some_and(|text| {
            found.iter().skip(1).any(|part| part.is_some())
                || text.contains("not(")
                || bodies.iter().any(is_in_body)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_works_together_and_nothing_more_could_be_added() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..300 {
            let all: Features = (0..random.u32(1..20)).map(|at| format!("p/f{at}")).collect();
            let mut any = || random.choice(&all).unwrap().clone();
            let conflicts: Vec<[String; 2]> = (0..4).map(|_| [any(), any()]).collect();
            let works = |set: &Features| {
                !conflicts.iter().any(|pair| pair.iter().all(|one| set.contains(one)))
            };
            let trial = |set: &Features| Ok(works(set).then_some(()).ok_or("no".to_owned()));
            let (kept, left_out) = largest_working(all.clone(), trial).unwrap();
            assert!(works(&kept));
            assert!(left_out.keys().eq(all.difference(&kept)));
            assert!(left_out.into_keys().all(|one| !works(&(&kept | &[one].into()))));
        }
    }

    #[test]
    fn a_feature_that_only_adds_items_alters_nothing() {
        for (source, expected) in [
            ("#[cfg(feature = \"x\")]\npub mod more;\nfn a() {\n    b()\n}", false),
            ("#[cfg(not(feature = \"y\"))]\nmod plain; // cfg!(feature = \"x\")", false),
            ("#[cfg(not(feature = \"x\"))]\nmod plain;", true),
            ("const FAST: bool = cfg!(feature = \"x\");", true),
            ("fn a() {\n    #[cfg(feature = \"x\")]\n    b();\n}", true),
            ("cfg_if! { if #[cfg(feature = \"x\")] { mod a; } else { mod b; } }", true),
        ] {
            assert_eq!(alters(source, &["x"]), expected, "{source}");
        }
    }
}
