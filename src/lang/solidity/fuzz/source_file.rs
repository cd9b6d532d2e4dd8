//! What a Solidity file declares, read from its syntax so that its comments and strings do not count.

use std::path::Path;

use crate::base::{files, text};
use crate::syntax::{self, Definition, Kind};

pub const ABSTRACT: &str = "abstract contract";
const LARGEST_SOURCE: u64 = 4 << 20;
/// Any name with this extension picks the grammar.
const PATH: &str = "source.sol";

pub struct SourceFile {
    pub text: String,
    /// The text with its comments and strings blanked.
    pub code: String,
    definitions: Vec<Definition>,
}

impl SourceFile {
    /// Reads a source file. It is empty if the file cannot be read.
    pub fn read(checkout: &Path, file: &str) -> Self {
        Self::new(&files::read_inside(checkout, file, LARGEST_SOURCE).unwrap_or_default())
    }

    pub fn new(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes).into_owned();
        let code = syntax::mask(PATH, &text).map(|masked| masked.code).unwrap_or_default();
        Self { definitions: syntax::definitions(PATH, &text), code, text }
    }

    /// Whether `name` follows `keywords`, such as `library` or `abstract contract`.
    pub fn declares(&self, keywords: &str, name: &str) -> bool {
        let wanted: Vec<&str> = keywords.split(' ').chain([name]).collect();
        Vec::from_iter(text::identifiers(&self.code)).windows(wanted.len()).any(|run| run == wanted)
    }

    /// The first line of the contract, library or interface with this name.
    pub fn line_of(&self, name: &str) -> Option<u32> {
        let mut types = self.definitions.iter().filter(|one| one.kind == Kind::Type);
        Some(types.find(|one| one.name() == Some(name))?.line)
    }

    /// The contracts that are not abstract. A file that does not parse counts as one, since it may hold any.
    pub fn concrete_contracts(&self) -> impl Iterator<Item = &Definition> {
        let is_concrete =
            |name: &str| self.declares("contract", name) && !self.declares(ABSTRACT, name);
        self.definitions.iter().filter(move |one| {
            one.kind == Kind::File || one.kind == Kind::Type && one.name().is_some_and(is_concrete)
        })
    }

    /// Whether the file has a free function, or a library with a function.
    pub fn has_functions_outside_contracts(&self) -> bool {
        self.definitions.iter().filter(|one| one.kind == Kind::Function).any(|function| {
            let owner =
                function.parent.map(|at| &self.definitions[at]).filter(|it| it.kind == Kind::Type);
            owner.and_then(Definition::name).is_none_or(|name| self.declares("library", name))
        })
    }

    /// The contracts that implement a function of this name, each with the function's line.
    pub fn implementers(&self, function: &str) -> impl Iterator<Item = (&str, u32)> {
        let named = self.definitions.iter().filter(move |one| one.name() == Some(function));
        named.filter(|one| !one.body.is_empty()).filter_map(|one| {
            let owner = self.definitions[one.parent?].name()?;
            self.declares("contract", owner).then_some((owner, one.line))
        })
    }
}

#[test]
fn comments_and_strings_declare_nothing() {
    let source = SourceFile::new(
        b"/*\nlibrary Pool {\n*/ interface Face { function pay() external; }
        abstract contract Pool is Face {
            string note = '; contract Other { function pay() public { x; } }';
            function pay() external { note = ''; }
        }",
    );
    assert!(source.declares(ABSTRACT, "Pool") && !source.declares("library", "Pool"));
    assert_eq!((source.line_of("Pool"), source.concrete_contracts().count()), (Some(4), 0));
    assert_eq!(Vec::from_iter(source.implementers("pay")), [("Pool", 6)]);
}
