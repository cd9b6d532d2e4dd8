//! What the names of functions and parameters say, since C's types say so little about a contract.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::pattern;
use crate::syntax::lists;

/// The verbs of functions that turn input into a value.
pub const READS: &str = "parse load loads loadb loadf read decode deserialize unserialize unpack scan \
    tokenize decompress uncompress inflate unescape unmarshal compile import from feed";
pub const WRITES: &str =
    "print write dump dumps dumpf serialize encode emit save describe stringify format";
pub const COPIES: &str = "copy clone dup duplicate";
pub const CREATES: &str = "new create alloc make build init initialize open";
pub const INITIALISES: &str = "init initialize initialise";
pub const DESTROYS: &str =
    "free destroy delete del release decref unref dispose close cleanup fini deinit uninit";

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $source:expr;)*) => {
        $($(#[$doc])* pub static $name: LazyLock<Regex> = LazyLock::new(|| pattern($source));)*
    };
}

// Each is matched against a parameter's words, joined by `_`.
patterns! {
    /// The length of a buffer in bytes.
    LENGTH = r"(len|length|size|sz|siz|bytes|cap|capacity)(_|$)|^(cb|l|max)$";
    /// A number of elements, which is a length only if the elements are known to be bytes.
    COUNT = r"^(n|count|cnt|num)$";
    /// A number that is valid only within some other value.
    POSITION = r"(^|_)(index|idx|i|j|k|n|at|pos|position|offset|off|start|begin|end|from|to|first|last|which|count|cnt|num|nmemb|stride|pitch|row|col|column|x|y|w|h|width|height|bits?|blocks?|fd|handle|id|slot)(_|$)|(idx|index|pos|offset|count|cnt|num)$|^n[a-z]+s$|^$";
    /// A number whose valid values are named constants.
    SELECTOR = r"(flags?|flg|opts?|options?|mode|type|kind|mask|format|fmt|encoding|version)$";
    /// A switch that may move a duty to the caller.
    DUTY = r"own|copy|free|alloc|unsafe|check|trust|situ|static|borrow";
    /// A value of an enum that is no real value, or that moves a duty to the caller.
    SPECIAL_VALUE = r"(^|_)(last|max|count|num|end|invalid|unknown|own\w*|no_?(check|copy)\w*)(_|$)|term|situ|in_?place|pad|unsafe|unchecked|trust|static|borrow";
    /// The pointer that a function hands on to its callback.
    USER_DATA = r"user|ctx|context|opaque|cookie|arg|^data$|priv";
    OUTPUT = r"(^|_)(out|output|dst|dest|result|res|ret|err|error|msg|to|target)(_|$)|^(out|err|dst|dest)|out$";
    BUFFER = r"buf|data|mem|bytes|input|src|out|dst|dest|str|text|^in$";
    /// Text that names something outside the program, or that is interpreted with other arguments.
    NOT_PLAIN_TEXT = r"(^|_)(path|file|fname|fn|dir|directory|folder|cmd|command|host|hostname|fmt|format|mode|ptr|end|last|limit|stop)$|(file|path|dir)_?name|filepath";
    END = r"(^|_)(end|last|limit|stop)$|^after";
    /// A pointer to one number, as opposed to an array.
    SINGLE = r"len|size|count|num|err|status|result|ret|val|code|consumed|read|written|used|pos|offset|ok|success|width|height|line|col|type|^(x|y|w|h|n)$";
    /// A struct that a function only fills in.
    REPORT = r"err|result|status|^(res|ret|out)$";
}

/// The words of a name in lower case, whether it is in snake case or camel case.
pub fn words(name: &str) -> Vec<String> {
    let letters = Vec::from_iter(name.chars());
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let follows_lower = at > 0 && letters[at - 1].is_lowercase();
        let starts_word =
            follows_lower || letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        spaced.extend((letter.is_uppercase() && starts_word).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// Whether a name has one of the words in a list.
pub fn has(name: &str, list: &str) -> bool {
    words(name).iter().any(|word| lists(list, word))
}

pub fn is(name: &str, pattern: &Regex) -> bool {
    pattern.is_match(&words(name).join("_"))
}

/// The parts of a function's documentation that are about one of its parameters.
pub fn about<'a>(docs: &'a str, parameter: &'a str) -> impl Iterator<Item = &'a str> {
    let is_named =
        move |part: &&str| crate::base::text::identifiers(part).any(|word| word == parameter);
    let parts = docs.split(['@', '\\']).flat_map(|part| match part.starts_with("param") {
        true => vec![part],
        false => part.split(". ").flat_map(|part| part.split(".\n")).collect(),
    });
    parts.filter(is_named)
}

#[test]
fn names_are_split_in_any_style() {
    assert_eq!(words("cJSON_ParseWithLength"), ["c", "json", "parse", "with", "length"]);
    assert_eq!(words("XMLDocument::load_utf8"), ["xml", "document", "load", "utf"]);
    assert!(is("errbufsz", &LENGTH) && is("nBytes", &LENGTH) && !is("level", &LENGTH));
}
