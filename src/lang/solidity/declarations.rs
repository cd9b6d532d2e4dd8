//! The contracts that a file declares, as far as is needed to tell tests, scripts and property suites from
//! production code before anything is compiled.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::{self, pattern};
use crate::syntax;

/// The start of a contract, with `abstract` as group 1, its name as group 2 and its bases as group 3.
static CONTRACT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(abstract\s+)?contract\s+([\w$]+)([^{;]*)\{"));
/// A property of Echidna or Medusa, with its name, its parameters and the rest of its header as groups.
static PROPERTY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bfunction\s+((?:echidna|property)_\w*)\s*\(([^)]*)\)([^{;]*)\{"));
static FRAMEWORK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:forge-std|ds-test)/"));
static SUITE_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?i)echidna|medusa|crytic|fuzz|invariant|properties|test|harness"));

pub struct Contract {
    pub name: String,
    /// Where the declaration starts in its file.
    pub offset: usize,
    pub is_abstract: bool,
    pub bases: Vec<String>,
    pub properties: Vec<Property>,
    /// Whether it is set up in `setUp`, which forge calls, and not in a constructor.
    pub is_for_forge: bool,
}

pub struct Property {
    pub name: String,
    pub has_parameters: bool,
    /// Whether it answers with a `bool`. Otherwise it holds unless an `assert` fails.
    pub has_answer: bool,
}

/// The contracts in a source whose comments and strings have been blanked.
pub fn contracts(code: &str) -> Vec<Contract> {
    let headers: Vec<_> = CONTRACT.captures_iter(code).collect();
    let ends = headers.iter().skip(1).map(|next| next.get_match().start()).chain([code.len()]);
    let contract = |(header, end): (&regex::Captures, usize)| {
        let body = &code[header.get_match().end()..end];
        let has = |text: &str, word: &str| text::identifiers(text).any(|one| one == word);
        let public = PROPERTY
            .captures_iter(body)
            .filter(|it| !has(&it[3], "internal") && !has(&it[3], "private"));
        let properties = public.map(|found| Property {
            name: found[1].to_owned(),
            has_parameters: !found[2].trim().is_empty(),
            has_answer: has(&found[3], "bool"),
        });
        Contract {
            name: header[2].to_owned(),
            offset: header.get_match().start(),
            is_abstract: header.get(1).is_some(),
            bases: text::identifiers(&header[3]).skip(1).map(String::from).collect(),
            properties: properties.collect(),
            is_for_forge: has(body, "setUp") && !has(body, "constructor"),
        }
    };
    headers.iter().zip(ends).map(contract).collect()
}

/// The text with its comments and strings blanked.
pub fn code_of(text: &str) -> String {
    syntax::mask("source.sol", text).map(|masked| masked.code).unwrap_or_default()
}

impl Contract {
    /// The contract itself, and those of `others` that it inherits, however indirectly.
    pub fn lineage<'a>(&'a self, others: &[&'a Self]) -> Vec<&'a Self> {
        let mut unseen: BTreeMap<&str, &Self> =
            others.iter().map(|one| (&*one.name, *one)).collect();
        let (mut lineage, mut next) = (vec![self], 0);
        while let Some(&heir) = lineage.get(next) {
            lineage.extend(heir.bases.iter().filter_map(|base| unseen.remove(&**base)));
            next += 1;
        }
        lineage
    }
}

/// Whether a file is a test, a deployment script or a property suite, by what it declares. Production code
/// may have properties too, so a suite must also be named like one.
pub fn is_tool(path: &str, text: &str) -> bool {
    let has_framework = FRAMEWORK.is_match(text);
    let may_be_suite = PROPERTY.is_match(text) && SUITE_NAME.is_match(path);
    let is_one = |contract: &Contract| {
        let is_base = |name: &String| syntax::lists("Test DSTest Script", name);
        has_framework && contract.bases.iter().any(is_base)
            || may_be_suite && !contract.properties.is_empty()
    };
    (has_framework || may_be_suite) && contracts(&code_of(text)).iter().any(is_one)
}

#[test]
fn tests_and_scripts_are_told_by_what_they_declare() {
    let property = "contract A is B(1), C { function echidna_a() public returns (bool) {} }";
    assert!(is_tool("src/TestA.sol", property) && !is_tool("src/A.sol", property));
    assert!(is_tool("src/A.sol", "import 'forge-std/Script.sol'; contract A is Script {}"));
    assert!(!is_tool(
        "src/A.sol",
        "import 'forge-std/Test.sol'; /* contract B is Test { */ contract A {}"
    ));
    assert!(contracts(property)[0].bases.ends_with(&["C".to_owned()]));
}
