//! An entry point: the code that calls one public function, and the values that it needs.

use super::check::Check;
use super::style::Style;
use super::wire;
use crate::record::{Files, Level, Location};

#[derive(Clone, Debug)]
pub struct EntryPoint {
    pub name: String,
    /// How a sentence refers to what is run: the function, or the iterator or reader that it returns.
    pub subject: String,
    pub location: Location,
    pub priority: Level,
    /// The function's documentation, with that of its trait or type where they speak of panics.
    pub docs: String,
    /// Whether the function is an operator or the like, which may panic by convention.
    pub may_panic: bool,
    /// Whether it returns a `Result` or an `Option`.
    pub can_refuse: bool,
    /// The variables that the fuzzer fills.
    pub slots: Vec<Slot>,
    /// Statements that build the arguments from the slots.
    pub setup: Vec<String>,
    /// Statements that make the call and use its result.
    pub call: Vec<String>,
    /// The call as an expression that gives `None` for a refusal, if this is a function's plain call.
    pub result: Option<String>,
    /// The functions that read the slots. Entries with the same readers share a corpus.
    pub readers: Vec<String>,
    /// A check that also makes the harness fail on a wrong result.
    pub check: Option<Check>,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Number(Number),
    Bool,
    Char,
    /// One of these expressions, such as the variants of an enum.
    Choice(Vec<String>),
    /// A `&str`.
    Text,
    /// A slice.
    List(Number),
    /// A `[u8; N]`.
    Array(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub name: &'static str,
    pub width: usize,
}

impl Number {
    pub const BYTE: Self = Self { name: "u8", width: 1 };

    pub fn named(name: &str) -> Option<Self> {
        const POINTER: usize = size_of::<usize>();
        let widths: [(&[&'static str], usize); 6] = [
            (&["u8", "i8"], 1),
            (&["u16", "i16"], 2),
            (&["u32", "i32", "f32"], 4),
            (&["u64", "i64", "f64"], 8),
            (&["u128", "i128"], 16),
            (&["usize", "isize"], POINTER),
        ];
        widths.into_iter().find_map(|(names, width)| {
            Some(Self { name: names.iter().find(|known| **known == name)?, width })
        })
    }

    pub fn is_float(self) -> bool {
        self.name.starts_with('f')
    }

    pub fn is_signed(self) -> bool {
        self.name.starts_with('i')
    }

    /// The bits of an integer type's `MAX`.
    pub fn largest(self) -> u128 {
        u128::MAX >> (128 - 8 * self.width + usize::from(self.is_signed()))
    }
}

impl Shape {
    pub fn width(&self) -> usize {
        match self {
            Self::Number(number) => number.width,
            Self::Bool | Self::Choice(_) => 1,
            Self::Char => 4,
            Self::Array(length) => *length,
            Self::Text | Self::List(_) => wire::VARIABLE,
        }
    }

    /// Whether this is text or a slice, which is what an attacker typically supplies.
    pub fn is_data(&self) -> bool {
        self.width() == wire::VARIABLE
    }

    /// Whether this is an integer that could ask for a lot of memory or time.
    pub fn may_be_size(&self) -> bool {
        matches!(self, Self::Number(number) if !number.is_float() && number.width > 1)
    }

    /// The type to annotate a variable with, or `None` if the expression makes it clear.
    pub fn rust_type(&self) -> Option<String> {
        match self {
            Self::Number(number) => Some(number.name.to_owned()),
            Self::Text => Some("&str".to_owned()),
            Self::List(number) => Some(format!("&[{}]", number.name)),
            Self::Array(length) => Some(format!("[u8; {length}]")),
            Self::Bool | Self::Char | Self::Choice(_) => None,
        }
    }
}

impl Slot {
    /// `let NAME: TYPE = VALUE;`
    pub fn binding(&self, value: &str) -> String {
        let annotation = self.shape.rust_type().map(|name| format!(": {name}")).unwrap_or_default();
        format!("let {}{annotation} = {value};", self.name)
    }
}

impl EntryPoint {
    pub fn style(&self) -> Style {
        Style::of(&self.name)
    }

    /// Whether it calls one function, and is neither a round trip nor a test.
    pub fn is_plain_call(&self) -> bool {
        matches!(self.check, None | Some(Check::Initialised))
    }

    /// The name of the function that is called, in whatever style.
    pub fn callee(&self) -> &str {
        self.name.trim_end_matches(self.style().suffix())
    }

    /// A test's own code, which goes before `main`, and its module files.
    pub fn own_code(&self) -> (String, Files) {
        match &self.check {
            Some(Check::Test(test)) => {
                (format!("{}\n\n", test.code.trim_end()), test.modules.clone())
            }
            _ => Default::default(),
        }
    }

    pub fn widths(&self) -> Vec<usize> {
        self.slots.iter().map(|slot| slot.shape.width()).collect()
    }

    /// One bit for each slot that may be a size.
    pub fn size_mask(&self) -> u64 {
        let sizes = self.slots.iter().enumerate().filter(|(_, slot)| slot.shape.may_be_size());
        sizes.map(|(index, _)| 1 << index).sum()
    }
}
