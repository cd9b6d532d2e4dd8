//! Long inputs that are made from short ones, by repeating or nesting their parts. Bytes are handled as
//! text with one character for each.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;

const MOST_TOKENS: usize = 80;
/// The most tokens in a repeated part.
const LONGEST_UNIT: usize = 8;
/// An ending that few formats accept, since a match that fails is what makes a search backtrack.
pub const BAD_ENDING: &str = "!";
/// The bytes in a level's length field.
pub const LENGTH_BYTES: usize = 4;

/// An input with a size, which is the number of times that its parts repeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pump(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Once(String),
    Repeated(String),
    /// Repeated with a rising number between the two halves, so that all the names differ.
    Numbered(String, String),
    /// A tag that is repeated, each time with the length of all the levels after it.
    Nested(String, Length),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Length {
    BigEndian,
    /// Seven bits in each byte, the lowest first, as in Protocol Buffers.
    Varint,
}

impl Pump {
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        Self(parts.into_iter().filter(|part| *part != Part::Once(String::new())).collect())
    }

    pub fn repeating(before: &str, unit: &str, after: &str) -> Self {
        Self::new([
            Part::Once(before.into()),
            Part::Repeated(unit.into()),
            Part::Once(after.into()),
        ])
    }

    /// About how many characters each repeat adds.
    pub fn step(&self) -> usize {
        let length = |part: &Part| match part {
            Part::Once(_) => 0,
            Part::Repeated(unit) => unit.chars().count(),
            Part::Numbered(start, end) => start.chars().count() + 5 + end.chars().count(),
            Part::Nested(tag, _) => tag.chars().count() + LENGTH_BYTES,
        };
        self.0.iter().map(length).sum::<usize>().max(1)
    }

    /// Whether each repeat looks as if it opens a level.
    pub fn nests(&self) -> bool {
        let mut repeated = self.0.iter().filter(|part| !matches!(part, Part::Once(_)));
        match (repeated.next(), repeated.next()) {
            (Some(Part::Repeated(unit)), None) => {
                unit.matches(['(', '[', '{']).count() > unit.matches([')', ']', '}']).count()
            }
            (first, second) => matches!(first, Some(Part::Nested(..))) || second.is_some(),
        }
    }

    /// The repeated parts, with every word alike. Pumps with one shape mostly meet the same code.
    pub fn shape(&self) -> String {
        let of = |part: &Part| match part {
            Part::Once(_) => String::new(),
            Part::Repeated(unit) => shape(&tokens(unit)),
            Part::Numbered(start, end) => {
                format!("{}#{}", shape(&tokens(start)), shape(&tokens(end)))
            }
            Part::Nested(tag, length) => format!("{tag}{length:?}"),
        };
        self.0.iter().map(of).collect()
    }

    /// Describes a pump of bytes, in no language's syntax.
    pub fn describe(&self) -> String {
        let quoted = |text: &str| format!("\"{}\"", to_bytes(text).escape_ascii());
        let of = |part: &Part| match part {
            Part::Once(text) => quoted(text),
            Part::Repeated(unit) => format!("{} * size", quoted(unit)),
            Part::Numbered(start, end) => {
                format!("({} + number + {}) * size", quoted(start), quoted(end))
            }
            Part::Nested(tag, _) => format!("({} + length) * size", quoted(tag)),
        };
        Vec::from_iter(self.0.iter().map(of)).join(" + ")
    }

    /// The input at a size. `encode` gives the bytes of a part.
    pub fn expand(&self, size: usize, encode: impl Fn(&str) -> Vec<u8>) -> Vec<u8> {
        let mut input = Vec::new();
        for part in &self.0 {
            match part {
                Part::Once(text) => input.extend(encode(text)),
                Part::Repeated(unit) => input.extend(encode(unit).repeat(size)),
                Part::Numbered(start, end) => {
                    let (start, end) = (encode(start), encode(end));
                    for number in 0..size {
                        input.extend_from_slice(&start);
                        input.extend_from_slice(number.to_string().as_bytes());
                        input.extend_from_slice(&end);
                    }
                }
                Part::Nested(tag, length) => {
                    let tag = encode(tag);
                    for inner in (0..size).rev() {
                        let bytes = (inner * (tag.len() + LENGTH_BYTES)) as u32;
                        input.extend_from_slice(&tag);
                        input.extend_from_slice(&match length {
                            Length::BigEndian => bytes.to_be_bytes(),
                            Length::Varint => {
                                [bytes | 128, bytes >> 7 | 128, bytes >> 14 | 128, bytes >> 21]
                                    .map(|one| one as u8)
                            }
                        });
                    }
                }
            }
        }
        input
    }
}

pub fn from_bytes(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| char::from(*byte)).collect()
}

pub fn to_bytes(text: &str) -> Vec<u8> {
    text.chars().map(|character| character as u8).collect()
}

/// Splits a text into words and single other characters.
pub fn tokens(text: &str) -> Vec<&str> {
    let mut all = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|one: char| !one.is_ascii_alphanumeric()).unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(first.len_utf8()));
        all.push(token);
        rest = after;
    }
    all
}

fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic())
}

fn shape(tokens: &[&str]) -> String {
    let class = |token: &&str| match token.chars().next().unwrap_or_default() {
        first if first.is_ascii_alphabetic() => 'a',
        first if first.is_ascii_digit() => '0',
        first => first,
    };
    tokens.iter().map(class).collect()
}

/// Collects the pumps of many inputs, and ranks first those that are short and unlike the others.
pub struct Pumps<Site> {
    random: Rng,
    seen: HashSet<String>,
    shapes: HashMap<String, u32>,
    found: Vec<(f32, Site, Pump)>,
}

impl<Site: Clone> Pumps<Site> {
    pub fn new(seed: u32) -> Self {
        Self {
            random: Rng::with_seed(seed.into()),
            seen: HashSet::new(),
            shapes: HashMap::new(),
            found: Vec::new(),
        }
    }

    /// Adds the pumps of one input. `parameter` names what the input is given to, and `site` is the caller's
    /// own record of where it stands.
    pub fn add(&mut self, input: &str, is_binary: bool, parameter: &str, site: &Site) {
        let all = tokens(input);
        let text = |range: std::ops::Range<usize>| all[range].concat();
        let (count, end) = (all.len().min(MOST_TOKENS), all.len());
        // A key has the kind of pump, the token before the unit, and the unit.
        let mut offer =
            |kind: &str, cost: f32, unit: std::ops::Range<usize>, make: &dyn Fn() -> Pump| {
                let context = format!(
                    "{parameter}\0{kind}\0{}\0",
                    shape(&all[unit.start.saturating_sub(1)..unit.start])
                );
                if self.seen.insert(format!("{context}{}", text(unit.clone()))) {
                    let alike = self.shapes.entry(context + &shape(&all[unit])).or_default();
                    *alike += 1;
                    self.found.push((
                        cost * *alike as f32 * (0.5 + self.random.f32()),
                        site.clone(),
                        make(),
                    ));
                }
            };
        for start in 0..count {
            for stop in start + 1..=end.min(start + LONGEST_UNIT) {
                let cost = (stop - start) as f32;
                let repeated =
                    |after: &str| Pump::repeating(&text(0..start), &text(start..stop), after);
                offer("rest", cost, start..stop, &|| repeated(&text(stop..end)));
                offer("bad", cost * cost, start..stop, &|| repeated(BAD_ENDING));
                if let Some(name) =
                    (start..stop).find(|at| is_name(all[*at])).filter(|_| stop - start > 1)
                {
                    offer("numbered", cost, start..stop, &|| {
                        let unit = Part::Numbered(text(start..name + 1), text(name + 1..stop));
                        Pump::new([Part::Once(text(0..start)), unit, Part::Once(text(stop..end))])
                    });
                }
            }
            for (hole, close) in enclosures(&all, start) {
                offer("nested", 0.5, start..hole.start, &|| {
                    Pump::new([
                        Part::Once(text(0..start)),
                        Part::Repeated(text(start..hole.start)),
                        Part::Once(text(hole.clone())),
                        Part::Repeated(text(hole.end..close)),
                        Part::Once(text(close..end)),
                    ])
                });
            }
            if is_binary && start < LONGEST_UNIT {
                let tag = &all[start][..all[start].ceil_char_boundary(1)];
                // In ASN.1, 0x84 says that a length of four bytes follows.
                for (kind, mark, length) in [
                    ("varint", "", Length::Varint),
                    ("fixed", "", Length::BigEndian),
                    ("asn1", "\u{84}", Length::BigEndian),
                ] {
                    let levels = || Part::Nested(format!("{tag}{mark}"), length);
                    offer(kind, 2.0 + start as f32, start..start + 1, &|| {
                        Pump::new([Part::Once(text(0..start)), levels()])
                    });
                }
            }
        }
        if end > LONGEST_UNIT && end <= MOST_TOKENS {
            offer("whole", 4.0, 0..end, &|| Pump::repeating("", input, ""));
        }
    }

    pub fn best(mut self, most: usize) -> Vec<(Site, Pump)> {
        self.found.sort_by(|one, other| one.0.total_cmp(&other.0));
        self.found.into_iter().take(most).map(|(_, site, pump)| (site, pump)).collect()
    }
}

/// The ways in which what starts at a token encloses something: the tokens in whose place it could stand
/// again, and the index after its end. It is a tag, or a bracket with up to one token before it.
fn enclosures(all: &[&str], start: usize) -> Vec<(std::ops::Range<usize>, usize)> {
    let find =
        |from: usize, wanted: &[&str]| (from..all.len()).find(|at| all[*at..].starts_with(wanted));
    if let ["<", name, ..] = all[start..]
        && is_name(name)
    {
        let inside = find(start, &[">"]).map(|at| at + 1);
        let close = inside.and_then(|inside| Some((inside, find(inside, &["<", "/", name, ">"])?)));
        return Vec::from_iter(close.map(|(inside, close)| (inside..close, close + 4)));
    }
    let pairs = [("(", ")"), ("[", "]"), ("{", "}"), ("<", ">")];
    let pair_at =
        |at: usize| Some((at, pairs.into_iter().find(|pair| all.get(at) == Some(&pair.0))?));
    let Some((open, (opening, closing))) = pair_at(start).or_else(|| pair_at(start + 1)) else {
        return Vec::new();
    };
    let mut depth = 0;
    let close = (open..all.len()).find(|at| {
        depth += i32::from(all[*at] == opening) - i32::from(all[*at] == closing);
        depth == 0
    });
    let Some(close) = close else { return Vec::new() };
    // A value in a table or a list follows one of these.
    let last_value = (open + 1..close).rfind(|at| [":", "=", ","].contains(&all[*at]));
    [open].into_iter().chain(last_value).map(|before| (before + 1..close, close + 1)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn at_size_three(input: &str, is_binary: bool) -> Vec<Vec<u8>> {
        let mut pumps = Pumps::new(1);
        pumps.add(input, is_binary, "", &());
        pumps.best(usize::MAX).iter().map(|(_, pump)| pump.expand(3, to_bytes)).collect()
    }

    #[test]
    fn brackets_tags_names_and_lengths_are_pumped_so_that_the_input_stays_valid() {
        for (input, is_binary, pumped) in [
            ("x = f(1);", false, &b"x = f(f(f(1)));"[..]),
            (r#"{"a":1}"#, false, br#"{"a":{"a":{"a":1}}}"#),
            ("<p id='1'>x</p>", false, b"<p id='1'><p id='1'><p id='1'>x</p></p></p>"),
            ("<p id='1'/>", false, b"<p id0='1' id1='1' id2='1'/>"),
            ("a b", false, b"a   !"),
            ("\n\0", true, b"\n\x8a\x80\x80\0\n\x85\x80\x80\0\n\x80\x80\x80\0"),
            ("0\0", true, b"0\x84\0\0\0\x0c0\x84\0\0\0\x060\x84\0\0\0\0"),
        ] {
            assert!(at_size_three(input, is_binary).contains(&pumped.to_vec()), "{input}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_input_splits_into_its_own_text_and_each_pump_grows(input in r"[a-c0<>/(){}:,é ]{0,14}", is_binary: bool) {
            prop_assert_eq!(tokens(&input).concat(), input.clone());
            let mut pumps = Pumps::new(1);
            pumps.add(&input, is_binary, "", &());
            for (_, pump) in pumps.best(20) {
                prop_assert!(pump.expand(2, to_bytes).len() > pump.expand(1, to_bytes).len());
            }
        }
    }
}
