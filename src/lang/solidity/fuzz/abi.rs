//! A contract's ABI, and encoded values as Solidity text.

use serde::Deserialize;

use crate::lang::solidity::foundry::keccak;
use crate::record::Location;

const LONGEST_SHAPE: usize = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Function {
    /// The kind of entry: `function`, `constructor`, `receive` and so on.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub inputs: Vec<Parameter>,
    pub outputs: Vec<Parameter>,
    pub state_mutability: String,
    /// For a function of a wrapper: the target's function that it calls.
    #[serde(skip)]
    pub forwards_to: Option<Location>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parameter {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub internal_type: String,
    pub components: Vec<Parameter>,
}

impl Function {
    pub fn signature(&self) -> String {
        format!("{}{}", self.name, types(&self.inputs))
    }

    /// The selector in hex. It is empty for a plain transfer of ether.
    pub fn selector(&self) -> String {
        if self.kind == "function" {
            keccak(&self.signature())[..8].to_owned()
        } else {
            String::new()
        }
    }

    pub fn label(&self) -> &str {
        match self.name.rsplit_once('_') {
            Some((name, _)) if self.forwards_to.is_some() => name,
            _ if self.name.is_empty() => &self.kind,
            _ => &self.name,
        }
    }

    pub fn changes_state(&self) -> bool {
        !matches!(&*self.state_mutability, "view" | "pure")
    }

    pub fn is_payable(&self) -> bool {
        self.state_mutability == "payable"
    }

    /// The arguments' shape in the notation of `Arguments.sol`, if it can generate them all.
    pub fn shape(&self) -> Option<Vec<u8>> {
        tuple_shape(self.inputs.iter().map(|input| input.shape(&input.kind)))
    }
}

impl Parameter {
    pub fn is_unsigned(&self) -> bool {
        self.kind.starts_with("uint") && !self.kind.ends_with(']') && !self.is_enum()
    }

    pub fn is_enum(&self) -> bool {
        self.internal_type.starts_with("enum ")
    }

    /// Whether it is an address that, by its name or type, is a token's.
    pub fn is_token(&self) -> bool {
        let name = self.name.trim_matches('_').to_lowercase();
        let name = name.trim_end_matches("address").trim_end_matches('s');
        let kind = self.internal_type.to_lowercase();
        self.kind.starts_with("address")
            && (["token", "asset", "currency"].iter().any(|word| name.ends_with(word))
                || ["erc20", "token"].iter().any(|word| kind.contains(word)))
    }

    fn shape(&self, kind: &str) -> Option<Vec<u8>> {
        if let Some((item, length)) = kind.strip_suffix(']').and_then(|rest| rest.rsplit_once('['))
        {
            return match length {
                "" => Some([b"[", &self.shape(item)?[..], b"]"].concat()),
                _ => {
                    let length = length.parse::<usize>().ok()?.min(LONGEST_SHAPE);
                    tuple_shape(std::iter::repeat_n(self.shape(item), length))
                }
            };
        }
        let sized = |prefix: &str, letter: u8, unit: u16| {
            Some(vec![letter, (kind.strip_prefix(prefix)?.parse::<u16>().ok()? / unit) as u8])
        };
        match kind {
            "tuple" => tuple_shape(self.components.iter().map(|part| part.shape(&part.kind))),
            "address" if self.is_token() => Some(b"t".into()),
            "address" => Some(b"a".into()),
            "bool" => Some(b"b".into()),
            "bytes" => Some(b"d".into()),
            "string" => Some(b"s".into()),
            _ if self.is_enum() => Some(b"e".into()),
            _ => sized("uint", b'u', 8).or(sized("int", b'i', 8)).or(sized("bytes", b'f', 1)),
        }
    }
}

fn tuple_shape(parts: impl Iterator<Item = Option<Vec<u8>>>) -> Option<Vec<u8>> {
    let inner = parts.collect::<Option<Vec<_>>>()?.concat();
    (inner.len() < LONGEST_SHAPE).then(|| [b"(", &inner[..], b")"].concat())
}

/// The canonical list of types, such as `(address,(uint256,bool)[])`.
pub fn types(parameters: &[Parameter]) -> String {
    let canonical = |one: &Parameter| match one.kind.strip_prefix("tuple") {
        Some(lengths) => types(&one.components) + lengths,
        None => one.kind.clone(),
    };
    format!("({})", parameters.iter().map(canonical).collect::<Vec<_>>().join(","))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn unhex(text: &str) -> Vec<u8> {
    let pairs = text.trim_start_matches("0x").as_bytes().chunks(2);
    pairs.map_while(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect()
}

/// Values in the ABI's encoding.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u8]);

impl<'a> Words<'a> {
    pub fn word(self, index: usize) -> Option<&'a [u8]> {
        self.0.chunks_exact(32).nth(index)
    }

    pub fn number(self, index: usize) -> Option<u128> {
        small(self.word(index)?)
    }

    pub fn index(self, index: usize) -> Option<usize> {
        self.number(index)?.try_into().ok()
    }

    /// The data that the offset in word `index` points to.
    pub fn behind(self, index: usize) -> Option<Self> {
        self.0.get(self.index(index)?..).map(Self)
    }

    pub fn bytes(self, index: usize) -> Option<&'a [u8]> {
        let behind = self.behind(index)?;
        behind.0.get(32..)?.get(..behind.index(0)?)
    }
}

fn small(word: &[u8]) -> Option<u128> {
    let (high, low) = word.split_last_chunk::<16>()?;
    high.iter().all(|byte| *byte == 0).then(|| u128::from_be_bytes(*low))
}

pub fn amount(number: u128) -> String {
    const ETHER: u128 = 10u128.pow(18);
    match number >= ETHER && number.is_multiple_of(ETHER) {
        true => format!("{} ether", number / ETHER),
        false => number.to_string(),
    }
}

/// Writes the last 20 bytes as an address literal, with the checksum that the compiler requires.
pub fn address(bytes: &[u8]) -> String {
    let digits = hex(&bytes[bytes.len().saturating_sub(20)..]);
    if let Ok(short) = u64::from_str_radix(&digits, 16) {
        return format!("address({short:#x})");
    }
    let cased = |(digit, hashed): (char, char)| {
        if hashed >= '8' { digit.to_ascii_uppercase() } else { digit }
    };
    format!("0x{}", digits.chars().zip(keccak(&digits).chars()).map(cased).collect::<String>())
}

/// The types in a signature that has no tuple or array.
pub fn plain_types(signature: &str) -> Option<Vec<&str>> {
    let list = signature.split_once('(')?.1.strip_suffix(')')?;
    (!list.contains(['(', '['])).then(|| list.split_terminator(',').collect())
}

/// The arguments in a call's data, if each has a literal. `name` writes an address.
pub fn literals(
    signature: &str,
    data: &[u8],
    name: impl Fn(&[u8]) -> String,
) -> Option<Vec<String>> {
    let words = Words(data.get(4..)?);
    let literal = |(index, kind): (usize, &str)| {
        let word = words.word(index)?;
        Some(match kind {
            "address" => name(word),
            "bool" => (words.number(index)? != 0).to_string(),
            "bytes" => format!("bytes(hex\"{}\")", hex(words.bytes(index)?)),
            "string" => string(words.bytes(index)?),
            _ if kind.starts_with("bytes") => {
                format!("{kind}(hex\"{}\")", hex(word.get(..kind[5..].parse().ok()?)?))
            }
            _ if kind.starts_with("int") && word[0] >= 0x80 => {
                let inverse: Vec<u8> = word.iter().map(|byte| !byte).collect();
                match small(&inverse).and_then(|number| number.checked_add(1)) {
                    Some(number) => format!("-{number}"),
                    None => format!("~{kind}(0x{})", hex(&inverse)),
                }
            }
            _ if word.iter().all(|byte| *byte == 0xff) => "type(uint256).max".to_owned(),
            _ => small(word).map_or(format!("0x{}", hex(word)), amount),
        })
    };
    plain_types(signature)?.into_iter().enumerate().map(literal).collect()
}

fn string(bytes: &[u8]) -> String {
    let letter = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\/*".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    let text: String = bytes.iter().map(letter).collect();
    // The compiler takes only UTF-8 for a string.
    if bytes.is_ascii() { format!("\"{text}\"") } else { format!("string(bytes(\"{text}\"))") }
}

/// An expression for a call's data.
pub fn call_data(signature: &str, data: &[u8], name: impl Fn(&[u8]) -> String) -> String {
    let is_its_selector =
        data.get(..4).is_some_and(|start| keccak(signature).starts_with(&hex(start)));
    match literals(signature, data, name).filter(|_| is_its_selector) {
        Some(arguments) => {
            let parts = [vec![string(signature.as_bytes())], arguments].concat();
            format!("abi.encodeWithSignature({})", parts.join(", "))
        }
        None => format!("hex\"{}\"", hex(data)),
    }
}

#[test]
fn a_calls_data_is_written_as_it_would_be_typed() {
    let signature = "f(address,int8,uint256,string)";
    let words = [
        "5aaeb6053f3e94c9b9a09f33669435e7ef1beaed",
        &"f".repeat(64),
        "1bc16d674ec80000",
        "80",
        "2",
    ];
    let words = words.map(|word| format!("{word:0>64}")).concat();
    let data = unhex(&format!("{}{words}{:0<64}", &keccak(signature)[..8], "6122"));
    assert_eq!(
        call_data(signature, &data, address),
        r#"abi.encodeWithSignature("f(address,int8,uint256,string)", 0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed, -1, 2 ether, "a\x22")"#
    );
    assert_eq!(call_data(signature, &data[..6], address), format!("hex\"{}\"", hex(&data[..6])));
}
