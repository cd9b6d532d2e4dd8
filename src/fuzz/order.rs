//! Orders searches so that each next one reaches the most code that the earlier ones do not. What an entry
//! point reaches is estimated by following the names in its source.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

use crate::base::{files, text};
use crate::record::{Harness, HarnessKind, Level, Location, Statement};
use crate::syntax::{self, Definition, Kind};
use crate::target;

const LARGEST_FILE: u64 = 512 << 10;
const MOST_FILES: usize = 1000;
/// A name that more definitions share says nothing about which of them is used.
const MOST_NAMESAKES: usize = 4;
/// A search that reaches no more lines than this, and is no parser, gets a low priority.
const TRIVIAL: u32 = 2;
const MOST_REACHED: usize = 2000;
/// A definition's lines count this many times less for each earlier search that reaches it.
const DISCOUNT: u64 = 3;

/// Matches the name of a function that is likely to read outside data.
static READS: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern("(?i)pars|decod|deserial|unmarshal|unpack|decompress|^(load|read|from_?[a-z])")
});

static OF_FILE: LazyLock<Regex> = LazyLock::new(|| text::pattern("_file|File|_path$"));

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    by_name: HashMap<String, Vec<usize>>,
    /// The range of each file's nodes.
    by_file: HashMap<String, std::ops::Range<usize>>,
}

struct Node {
    definition: Definition,
    /// The index of the first node of its file.
    file: usize,
    children: Vec<usize>,
}

/// Sets the `order` of each hypothesis's harness, from 0 in each priority.
pub fn assign(hypotheses: &mut [Statement], checkout: &Path) {
    let mut graph = Graph::default();
    let harnesses = hypotheses.iter().filter_map(|one| one.harness.as_ref()?.project.as_ref());
    let projects = BTreeSet::from_iter(harnesses);
    let entries = WalkDir::new(checkout).sort_by_file_name().into_iter().flatten();
    let paths = entries
        .filter_map(|entry| Some(entry.path().strip_prefix(checkout).ok()?.to_str()?.to_owned()));
    let is_own = |path: &String| {
        target::is_source(Path::new(path))
            && projects
                .iter()
                .any(|project| project.inside(path).is_some() && target::is_own_file(path, project))
    };
    let named =
        BTreeSet::from_iter(hypotheses.iter().filter_map(Statement::file).map(String::from));
    for path in named.into_iter().chain(paths.filter(is_own)).take(MOST_FILES) {
        if let Ok(source) = files::read_inside(checkout, &path, LARGEST_FILE) {
            graph.add(path, &String::from_utf8_lossy(&source));
        }
    }
    graph.order(hypotheses);
}

/// How many times the lines that a search reaches count. A sequence reaches many, but data seldom steers it.
/// It is `None` for a search of a whole package, which goes first.
fn weight(hypothesis: &Statement) -> Option<u64> {
    let name = hypothesis.location.as_ref().and_then(|place| place.symbol.as_deref());
    let harness = hypothesis.harness.as_ref();
    // A function at the top of a package is what most of its users call.
    let is_on_top = harness.is_some_and(|one| one.entry.replace("::", ".").split('.').count() == 2);
    // One that takes a file mostly hands its contents to another, which is quicker to search.
    let takes_file = name.is_some_and(|name| OF_FILE.is_match(name));
    let times = if is_on_top { 4 } else { 2 } / if takes_file { 2 } else { 1 };
    match harness.and_then(|harness| harness.kind) {
        Some(HarnessKind::Payloads | HarnessKind::Patterns) => None,
        Some(HarnessKind::Sequence) => Some(2),
        _ if name.is_some_and(|name| READS.is_match(name)) => Some(16 * times),
        _ => Some(3 * times),
    }
}

impl Graph {
    fn add(&mut self, path: String, source: &str) {
        if self.by_file.contains_key(&path) {
            return;
        }
        let file = self.nodes.len();
        let definitions = syntax::definitions(&path, source).into_iter();
        self.nodes.extend(definitions.map(|definition| Node {
            definition,
            file,
            children: Vec::new(),
        }));
        for index in file..self.nodes.len() {
            let Definition { kind, names, parent, .. } = self.nodes[index].definition.clone();
            for name in names
                .into_iter()
                .filter(|_| matches!(kind, Kind::Function | Kind::Type | Kind::Value))
            {
                self.by_name.entry(name).or_default().push(index);
            }
            parent.into_iter().for_each(|parent| self.nodes[file + parent].children.push(index));
        }
        self.by_file.insert(path, file..self.nodes.len());
    }

    /// The definitions from which a search starts. A sequence starts from all the methods of a type.
    fn roots(&self, place: &Location, harness: &Harness) -> Option<Vec<usize>> {
        let (in_file, line) = (self.by_file.get(place.file.as_ref()?)?.clone(), place.line?);
        let span = |index: &usize| &self.nodes[*index].definition;
        let around = in_file
            .filter(|index| (span(index).first_line..=span(index).last_line).contains(&line));
        let own = around.min_by_key(|index| span(index).last_line - span(index).first_line)?;
        let name = place.symbol.as_ref().filter(|_| harness.kind == Some(HarnessKind::Sequence));
        let types =
            name.and_then(|name| self.by_name.get(name)).into_iter().flatten().chain([&own]);
        Some(types.flat_map(|index| &self.nodes[*index].children).copied().chain([own]).collect())
    }

    fn reach(&self, roots: Vec<usize>) -> Vec<usize> {
        let mut reached: indexmap::IndexSet<usize> = roots.into_iter().collect();
        let mut next = 0;
        while let Some(node) = reached.get_index(next).filter(|_| reached.len() < MOST_REACHED) {
            let Node { definition, file, children } = &self.nodes[*node];
            let is_run = |child: &&usize| {
                definition.kind != Kind::Type || self.nodes[**child].definition.is_implicit
            };
            reached.extend(children.iter().filter(is_run));
            for all in definition.references.iter().filter_map(|name| self.by_name.get(name)) {
                let near = Vec::from_iter(
                    all.iter().copied().filter(|one| self.nodes[*one].file == *file),
                );
                reached.extend(
                    [all, &near]
                        .into_iter()
                        .find(|some| some.len() <= MOST_NAMESAKES)
                        .into_iter()
                        .flatten(),
                );
            }
            next += 1;
        }
        reached.into_iter().collect()
    }

    fn order(&self, hypotheses: &mut [Statement]) {
        let roots = |one: &Statement| self.roots(one.location.as_ref()?, one.harness.as_ref()?);
        let reached =
            Vec::from_iter(hypotheses.iter().map(|one| self.reach(roots(one).unwrap_or_default())));
        let lines = |node: &Node| node.definition.body.count() as u64 * DISCOUNT.pow(4);
        let mut worth = Vec::from_iter(self.nodes.iter().map(lines));
        for (hypothesis, reached) in hypotheses.iter_mut().zip(&reached) {
            let lines =
                reached.iter().map(|node| self.nodes[*node].definition.body.count()).sum::<u32>();
            hypothesis.priority = hypothesis
                .priority
                .map(|own| if own == Level::Medium && lines <= TRIVIAL { Level::Low } else { own });
        }
        let weights = Vec::from_iter(hypotheses.iter().map(weight));
        let gain = |index: usize, worth: &[u64]| match weights[index] {
            Some(weight) => weight * reached[index].iter().map(|node| worth[*node]).sum::<u64>(),
            None => u64::MAX,
        };
        let key = |(index, one): (usize, &Statement)| {
            (one.priority, gain(index, &worth), Reverse((one.dedup.len(), index)))
        };
        let mut waiting = BinaryHeap::from_iter(hypotheses.iter().enumerate().map(key));
        let mut counts = HashMap::new();
        // A gain only falls, so an entry that is up to date and on top is the best.
        while let Some((priority, known, tie @ Reverse((_, index)))) = waiting.pop() {
            let now = gain(index, &worth);
            if now < known {
                waiting.push((priority, now, tie));
                continue;
            }
            reached[index].iter().for_each(|node| worth[*node] /= DISCOUNT);
            let count = counts.entry(priority).or_insert(0);
            hypotheses[index].harness.iter_mut().for_each(|harness| harness.order = *count);
            *count += 1;
        }
    }
}

#[test]
fn a_search_that_reaches_other_code_goes_before_a_second_way_into_the_same() {
    use super::Listed;

    let body = |lines: usize| "    step()\n".repeat(lines);
    let source = format!(
        "def a(x):\n    return x\ndef alias(x):\n    return big(x)\ndef other(x):\n{}def wrapper(x):\n    big(x)\n    big(x)\ndef big(x):\n{}",
        body(20),
        body(30)
    );
    let listed = |(name, line): (&str, u32)| {
        let location = Location { file: Some("kit.py".into()), symbol: None, line: Some(line) };
        let (package, name) = (String::new(), name.to_owned());
        Listed { kind: HarnessKind::Call, package, name, location, priority: Level::High }
            .hypothesis()
    };
    let mut hypotheses = [("a", 1), ("alias", 3), ("other", 5), ("wrapper", 26)].map(listed);
    let mut graph = Graph::default();
    graph.add("kit.py".into(), &source);
    graph.order(&mut hypotheses);
    hypotheses.sort_by_key(|one| one.harness.as_ref().unwrap().order);
    assert_eq!(hypotheses.map(|one| one.dedup), ["wrapper", "other", "alias", "a"]);
}
