//! The paths by which an outside crate names things. rustdoc gives definition paths, which may be private.

use std::collections::{HashMap, HashSet, VecDeque};

use rustdoc_types::{Crate, Id, ItemEnum};

const KEYWORDS: &str = "as async await box break const continue do dyn else enum extern false final fn \
    for gen if impl in let loop macro match mod move mut override priv pub ref return static struct \
    trait true try type unsafe use virtual where while yield";

/// Walks modules and re-exports breadth first, so that the shortest path wins.
pub fn public_paths(api: &Crate, library: &str) -> HashMap<Id, String> {
    let mut paths = HashMap::new();
    let mut visited = HashSet::new();
    let mut modules = VecDeque::from([(api.root, identifier(library))]);
    while let Some((module, prefix)) = modules.pop_front() {
        let Some(ItemEnum::Module(contents)) = api.index.get(&module).map(|item| &item.inner)
        else {
            continue;
        };
        if !visited.insert(module) {
            continue;
        }
        for item in contents.items.iter().filter_map(|id| api.index.get(id)) {
            let (id, name) = match &item.inner {
                ItemEnum::Use(import) if import.is_glob => {
                    import.id.into_iter().for_each(|id| modules.push_front((id, prefix.clone())));
                    continue;
                }
                ItemEnum::Use(import) => (import.id, Some(&import.name)),
                ItemEnum::Module(inner) if inner.is_stripped => continue,
                _ => (Some(item.id), item.name.as_ref()),
            };
            if let (Some(id), Some(name)) = (id, name.filter(|name| *name != "_")) {
                let path = format!("{prefix}::{}", identifier(name));
                modules.push_back((id, path.clone()));
                paths.entry(id).or_insert(path);
            }
        }
    }
    paths
}

pub fn identifier(name: &str) -> String {
    if KEYWORDS.split_whitespace().any(|keyword| keyword == name) {
        format!("r#{name}")
    } else {
        name.to_owned()
    }
}
