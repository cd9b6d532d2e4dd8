//! `known import` and `known list`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::context::Context;
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::files;
use crate::base::owned::Workspace;
use crate::base::text::{self, count, one_line};
use crate::hub::{Address, Batch, Hub};
use crate::known::{self, Import};
use crate::ops;
use crate::record::{Event, EventKind, Id, Known, KnownRecord, Ledger, layout};
use crate::report;
use crate::sandbox::MIB;

const LARGEST_FILE: u64 = 64 * MIB;

pub fn import(context: &Context, sources: &[std::ffi::OsString]) -> Result<Exit> {
    let mut hub = context.open_hub_to_write()?;
    let pin = hub.view().pin.clone();
    let mut import = Import::new(&pin);
    sources.iter().try_for_each(|source| read(context, &hub, source, &mut import))?;
    if !import.unknown_statuses.is_empty() {
        let words = one_line(&Vec::from_iter(import.unknown_statuses).join(", "), 200);
        console::say(&format!(
            "warning: these statuses are taken as `open`: {words}. The others are `fixed` and `rejected`"
        ));
    }

    let added = hub.transact(&ops::person().worker, |view, batch| {
        store(&view.ledger, &import.entries, batch)
    })?;
    let plan = hub.view().plan();
    let is_match =
        |one: &&crate::plan::Standing| one.known_as.is_some_and(|known| added.contains(&known.id));
    let matched: Vec<_> = plan.findings.values().filter(is_match).collect();
    let already = import.entries.len() - added.len();
    let data = json!({"added": added.len(), "already_there": already, "ids": added, "matches": matched.iter().map(|one| one.id).collect::<Vec<_>>()});
    context.answer(&data, || {
        let already =
            if already > 0 { format!("; {already} already there") } else { String::new() };
        let matched = if matched.is_empty() {
            String::new()
        } else {
            format!("\nThese findings match:\n\n{}", report::list_text(&matched))
        };
        format!(
            "Imported {}{already}.\n{}",
            count(added.len(), "entry", "entries"),
            console::wrap(&matched)
        )
    })?;
    Ok(Exit::Done)
}

fn read(context: &Context, hub: &Hub, source: &OsStr, import: &mut Import) -> Result<()> {
    let mut read_bytes =
        |bytes: Vec<u8>, name: &str| import.read(&text::decode(&bytes, name)?, name);
    if source == "-" {
        return read_bytes(files::read_limited(std::io::stdin(), "stdin", LARGEST_FILE)?, "stdin");
    }
    let address = context.address_of(source);
    if let Address::Local(path) = &address
        && !is_hub(path)
    {
        let mut files = files_at(Path::new(source))?.into_iter();
        return files.try_for_each(|file| {
            read_bytes(files::read_input(&file, LARGEST_FILE)?, &file.display().to_string())
        });
    }
    let workspace = Workspace::create()?;
    let other = hub.fetch_source(&address, workspace.path())?.view;
    if other.ledger.manifest.as_ref().is_some_and(|manifest| manifest.hub == hub.id()) {
        return Err(bad_input!(
            "{address} is this audit's own hub, or a copy of it; to join the two, use `stakeout merge`"
        ));
    }
    let mut entries = known::from_hub(&other.ledger, &other.plan(), &other.pin).into_iter();
    entries.try_for_each(|entry| import.add(entry)).map_err(|why| bad_input!("{address}: {why}"))
}

/// Whether `path` is a git repository or bundle.
/// Only regular files are opened, since a pipe can be read only once.
fn is_hub(path: &Path) -> bool {
    let mut start = [0; 15];
    let is_read = path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    path.join("HEAD").is_file() || (is_read && start.ends_with(b" git bundle"))
}

/// Returns `path` itself or, for a folder, the JSON files in it. Advisories often come as such a folder.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    let Ok(folder) = std::fs::read_dir(path) else { return Ok(vec![path.to_owned()]) };
    let paths = folder.flatten().map(|entry| entry.path());
    let found: BTreeSet<PathBuf> = paths
        .filter(|file| file.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")))
        .collect();
    if found.is_empty() {
        return Err(bad_input!(
            "{} is no hub and has no JSON file; name a file to import",
            path.display()
        ));
    }
    Ok(found.into_iter().collect())
}

/// Stores the new entries, and returns their ids. An entry replaces earlier ones with the same reference.
fn store(ledger: &Ledger, entries: &[Known], batch: &mut Batch) -> BTreeSet<Id> {
    let contents = |entry: &Known| Id::of(layout::encode(entry));
    let in_force: BTreeMap<Id, Id> =
        ledger.known_in_force().map(|(id, record)| (contents(&record.entry), *id)).collect();
    let repeated: BTreeSet<Id> =
        entries.iter().filter_map(|entry| in_force.get(&contents(entry)).copied()).collect();
    let mut by_reference: BTreeMap<&String, Vec<Id>> = BTreeMap::new();
    for (id, record) in ledger.known.iter().filter(|(id, _)| !repeated.contains(id)) {
        record
            .entry
            .reference
            .iter()
            .for_each(|reference| by_reference.entry(reference).or_default().push(*id));
    }
    let new =
        entries.iter().filter(|entry| !in_force.contains_key(&contents(entry))).map(|entry| {
            // A reference with no letters may be a row number that two files share, so the titles
            // must match too.
            let is_same_bug = |id: &Id| {
                entry.reference.iter().any(|name| name.contains(char::is_alphabetic))
                    || ledger.known[id].entry.title == entry.title
            };
            let earlier = entry
                .reference
                .as_ref()
                .and_then(|reference| by_reference.get(reference))
                .into_iter()
                .flatten();
            batch.edits.add_known(&KnownRecord {
                entry: entry.clone(),
                supersedes: earlier.copied().filter(is_same_bug).collect(),
            })
        });
    let added: BTreeSet<Id> = new.collect();
    if !added.is_empty() {
        batch.events.push(Event::new(
            EventKind::Import,
            count(added.len(), "known entry", "known entries"),
        ));
    }
    added
}

pub fn list(context: &Context) -> Result<Exit> {
    let hub = context.open_hub()?;
    let entries = known::list(&hub.view().ledger, &hub.view().plan());
    context.answer(&entries, || match entries.is_empty() {
        true => {
            format!("The known list is empty.\n\nNext: {}\n", context.suggest("known import FILE"))
        }
        false => console::wrap(&entries.iter().map(report::known_line).collect::<String>()),
    })?;
    Ok(Exit::Done)
}
