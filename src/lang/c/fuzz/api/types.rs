//! Resolves the types that clang prints, through their typedefs, to what a harness can make.

use std::collections::HashMap;

use crate::lang::c::fuzz::entry::Number;
use crate::syntax::lists;

const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Base {
    Void,
    /// `char`, which may be text.
    Char,
    Bool,
    Number(Number),
    /// An enum, with the names of its values.
    Enum(Vec<String>),
    Record(Record),
    File,
    /// A standard container of bytes, which can be made from two pointers.
    Container,
    StringView,
    InputStream,
    OutputStream,
    /// A function that returns nothing or a status, and has no parameter to fill in.
    Listener,
    #[default]
    Other,
}

/// A struct, a union or a class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// Its qualified name, which is the same through every typedef.
    pub tag: String,
    pub is_complete: bool,
    /// Whether it has a constructor that does something and takes no arguments.
    pub has_constructor: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Type {
    pub base: Base,
    /// A name for the base that is valid outside every namespace.
    pub name: String,
    pub pointers: usize,
    pub is_reference: bool,
    /// Whether the base is `const`.
    pub is_const: bool,
    /// Whether a typedef hides a pointer, which is then more likely a handle than a buffer.
    pub is_handle: bool,
}

/// The types that the headers declare, by their qualified names.
#[derive(Default)]
pub struct Types {
    pub typedefs: HashMap<String, String>,
    pub tags: HashMap<String, Base>,
}

impl Type {
    pub fn is_byte(&self) -> bool {
        matches!(self.base, Base::Char | Base::Number(Number { bytes: 1, .. }))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.base, Base::Number(number) if !number.is_float)
    }

    /// Whether it is passed by value, or by a reference through which it cannot be changed.
    pub fn is_value(&self) -> bool {
        self.pointers == 0 && (!self.is_reference || self.is_const)
    }

    /// The record that it points to through this many pointers.
    pub fn record(&self, pointers: usize) -> Option<&Record> {
        match &self.base {
            Base::Record(record) if self.pointers == pointers => Some(record),
            _ => None,
        }
    }
}

fn standard(name: &str) -> Option<Base> {
    let name = name.trim_start_matches("::").replace("std::", "");
    let number = |bytes, is_signed, is_float| Base::Number(Number { bytes, is_signed, is_float });
    let words = Vec::from_iter(name.split(' '));
    Some(match name.as_str() {
        "void" => Base::Void,
        "char" => Base::Char,
        "bool" | "_Bool" => Base::Bool,
        "FILE" => Base::File,
        "float" => number(4, true, true),
        "double" => number(8, true, true),
        "size_t" | "uintmax_t" => number(8, false, false),
        "ssize_t" | "ptrdiff_t" | "intmax_t" => number(8, true, false),
        "wchar_t" | "uintptr_t" | "intptr_t" | "va_list" => Base::Other,
        _ if words.iter().all(|word| lists("signed unsigned char short int long", word)) => {
            let sizes = [("char", 1), ("short", 2), ("long", 8)];
            let bytes = sizes.iter().find(|(word, _)| words.contains(word)).map_or(4, |one| one.1);
            number(bytes, !words.contains(&"unsigned"), false)
        }
        _ => {
            let bits = name.trim_start_matches('u').strip_prefix("int")?.strip_suffix("_t")?;
            let bits = bits.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?;
            number(u8::checked_div(bits, 8)?, !name.starts_with('u'), false)
        }
    })
}

fn of_library(name: &str) -> Option<Base> {
    Some(match name.trim_start_matches("::").replace("std::", "").as_str() {
        "string" | "vector<char>" | "vector<unsigned char>" | "vector<uint8_t>" => Base::Container,
        "string_view" => Base::StringView,
        "istream" | "basic_istream<char>" => Base::InputStream,
        "ostream" | "basic_ostream<char>" => Base::OutputStream,
        _ => return None,
    })
}

fn is_listener(written: &str) -> bool {
    let Some((start, parameters)) = written.trim_end_matches(')').rsplit_once('(') else {
        return false;
    };
    let is_given =
        |one: &str| !one.contains(['*', '&']) || one.starts_with("const ") || one == "void *";
    lists("void int bool _Bool", start.trim_end_matches("(*)").trim())
        && parameters.split(", ").all(is_given)
}

impl Types {
    /// Resolves a type that is written inside `scope`, which is empty or ends in `::`.
    pub fn resolve(&self, written: &str, scope: &str) -> Type {
        let (mut found, mut written) = (Type::default(), written);
        for step in 0..LONGEST_CHAIN {
            if is_listener(written) {
                let pointers = found.pointers + usize::from(written.contains("(*"));
                return Type { base: Base::Listener, pointers, ..found };
            } else if written.contains(['(', '[']) || written.contains("&&") {
                break;
            }
            let after_template = written.rfind('>').unwrap_or_default();
            let end = written[after_template..].find(['*', '&']).map(|at| at + after_template);
            let (base, marks) = written.split_at(end.unwrap_or(written.len()));
            let (pointers, has) =
                (marks.matches('*').count(), |word| base.split(' ').any(|one| one == word));
            found.is_const = has("const") || (found.is_const && pointers == 0);
            found.is_handle |= step > 0 && pointers > 0;
            found.is_reference |= marks.contains('&');
            found.pointers += pointers;

            let keyword = ["struct", "union", "enum", "class"].into_iter().find(|word| has(word));
            let is_name = |word: &&str| !lists("const volatile struct union enum class", word);
            let name = Vec::from_iter(base.split_whitespace().filter(is_name)).join(" ");
            let scopes = scope.rmatch_indices("::").map(|(at, _)| &scope[..at + 2]).chain([""]);
            let mut names = scopes.map(|scope| format!("{scope}{name}"));
            let typedef = names.clone().find_map(|name| self.typedefs.get_key_value(&name));
            let typedef = typedef.filter(|_| keyword.is_none());
            let tag = names.find_map(|name| self.tags.get_key_value(&name));
            let (base, name) = match (standard(&name), typedef, tag) {
                (Some(base), ..) => (Some(base), name),
                (_, Some((name, _)), _) => (None, name.clone()),
                (_, _, Some((name, base))) => {
                    let keyword = keyword.map(|word| format!("{word} ")).unwrap_or_default();
                    (Some(base.clone()), keyword + name)
                }
                _ => {
                    let base = of_library(&name).unwrap_or_default();
                    (
                        Some(base),
                        format!(
                            "std::{}",
                            name.trim_start_matches("::").trim_start_matches("std::")
                        ),
                    )
                }
            };
            if step == 0 || pointers > 0 {
                found.name = name;
            }
            match (base, typedef) {
                (None, Some((_, meaning))) => written = meaning,
                (base, _) => return Type { base: base.unwrap_or_default(), ..found },
            }
        }
        Type::default()
    }
}

#[test]
fn typedefs_are_followed_to_their_base() {
    let mut types = Types::default();
    for (name, meaning) in [("n::byte", "unsigned char"), ("text", "const n::byte *"), ("a", "a")] {
        types.typedefs.insert(name.to_owned(), meaning.to_owned());
    }
    let bytes = types.resolve("const byte *const", "n::Inner::");
    assert!(bytes.is_byte() && bytes.is_const && !bytes.is_handle);
    assert_eq!((bytes.pointers, &*bytes.name), (1, "n::byte"));
    let texts = types.resolve("text *", "");
    assert!(texts.is_byte() && texts.is_const && texts.is_handle && texts.pointers == 2);
    assert_eq!(types.resolve("const std::string &", "").base, Base::Container);
    assert_eq!(types.resolve("void (*)(const char *, void *)", "").base, Base::Listener);
    for unknown in [
        "a",
        "int (*)(int *)",
        "void *(*)(int)",
        "std::vector<char *> &",
        "",
        "long double",
        "uint7_t",
    ] {
        assert_eq!(types.resolve(unknown, "").base, Base::Other, "{unknown}");
    }
}
