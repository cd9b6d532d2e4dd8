//! Removes what identifies the auditors and their machines, for readers outside the audit.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::text::pattern;
use crate::plan::Standing;
use crate::record::{Pin, Provenance};

/// Matches the path of one of stakeout's own folders on any machine, but not the file names below it.
static OWN_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:file://)?/[^\s"'`()<>=:]*/stakeout/[a-z-]+(?:/[0-9a-f]{12,64}\b)+/?"#)
});
static HOME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(^|[\s"'`(=:]|file://)/(?:(?:home|Users)/[\w.-]+|root)\b"#));
/// The fields that hold the target's or the reproducer's own text, in which a path may be the input.
const VERBATIM: [&str; 2] = ["source", "files"];
const KEPT_PROVENANCE: [&str; 5] = ["at", "stakeout", "revision", "model", "toolchain"];

pub struct Anonymiser {
    /// Patterns and their replacements, for the target's folder and the people, workers and hosts
    /// in the records.
    names: Vec<(Regex, &'static str)>,
}

impl Anonymiser {
    pub fn of(standing: &Standing, pin: &Pin) -> Self {
        let votes = standing.votes.iter().map(|vote| &vote.provenance);
        let deciders = standing.decisions.iter().map(|decision| &decision.provenance);
        let records: Vec<&Provenance> = [&pin.provenance, &standing.finding.provenance]
            .into_iter()
            .chain(standing.gate.map(|gate| &gate.provenance))
            .chain(votes.chain(deciders))
            .collect();
        let people = standing.decisions.iter().flat_map(|decision| decision.by.split(['<', '>']));
        let names = records.iter().map(|one| one.worker.as_str()).chain(people);
        // A name that is an ordinary word, such as `build`, identifies nobody and is left alone.
        let names = names.chain(records.iter().map(|one| one.host.as_str())).map(str::trim);
        let names = names.filter(|name| !name.chars().all(|c| c.is_ascii_lowercase()));
        let words = names.map(|name| (format!(r"\b{}\b", regex::escape(name)), "[name]"));
        let folder = pin.source.split(" at ").next().filter(|source| source.starts_with('/'));
        let folder = folder.map(|folder| (format!(r"{}\b", regex::escape(folder)), "."));
        let all = folder.into_iter().chain(words);
        Self {
            names: all
                .filter_map(|(source, mask)| Some((Regex::new(&source).ok()?, mask)))
                .collect(),
        }
    }

    pub fn text(&self, text: &str) -> String {
        let text = OWN_FOLDER.replace_all(text, "").into_owned();
        let text = self
            .names
            .iter()
            .fold(text, |text, (name, mask)| name.replace_all(&text, *mask).into_owned());
        HOME.replace_all(&text, "$1~").into_owned()
    }

    /// Returns a finding's anonymised data, without its decisions and votes, which are the
    /// auditors' own notes.
    pub fn finding(&self, finding: &impl Serialize) -> Value {
        let mut data = json!(finding);
        for private in ["decisions", "votes"] {
            data[private] = json!([]);
        }
        if let Some(provenance) = data["provenance"].as_object_mut() {
            provenance.retain(|key, _| KEPT_PROVENANCE.contains(&key.as_str()));
        }
        let fields = data.as_object_mut().into_iter().flatten();
        fields
            .filter(|(key, _)| !VERBATIM.contains(&key.as_str()))
            .for_each(|(_, field)| self.clean(field));
        data
    }

    fn clean(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.clean(field)),
            _ => {}
        }
    }
}

#[test]
fn local_paths_are_cut_down_to_the_files_in_them() {
    let id = "0123456789abcdef";
    for (text, expected) in [
        (format!("File \"/var/c/stakeout/built/{id}/a.py\", line 1"), "File \"a.py\", line 1"),
        (
            format!("at f (file:///home/u/.cache/stakeout/scratch/{id}/{id}/r.mjs:1)"),
            "at f (r.mjs:1)",
        ),
        ("see /home/some.one/x and /root/y".to_owned(), "see ~/x and ~/y"),
        ("GET a/home/b and /rooted".to_owned(), "GET a/home/b and /rooted"),
    ] {
        assert_eq!(Anonymiser { names: Vec::new() }.text(&text), expected);
    }
}
