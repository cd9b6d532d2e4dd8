//! A contract's ABI: its functions, the shapes of their arguments, and the values in a call's data.

use alloy_dyn_abi::{DynSolType, DynSolValue, Specifier};
use alloy_json_abi::Param;
use serde::Deserialize;

use crate::lang::solidity::foundry::{Artifact, items, selector};
use crate::record::Location;

const LONGEST_SHAPE: usize = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Function {
    /// The kind of entry: `function`, `constructor`, `receive` and so on.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub inputs: Vec<Param>,
    pub outputs: Vec<Param>,
    pub state_mutability: String,
    /// For a function of a wrapper: the target's function that it calls.
    #[serde(skip)]
    pub forwards_to: Option<Location>,
}

/// The entries of a contract's ABI. An event with parameters is no [`Function`], and is left out.
pub fn of(artifact: &Artifact) -> Vec<Function> {
    items(&artifact.abi).iter().filter_map(|entry| Function::deserialize(entry).ok()).collect()
}

impl Function {
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, types(&self.inputs))
    }

    /// The selector in hex. It is empty for a plain transfer of ether.
    pub fn selector(&self) -> String {
        if self.kind == "function" { selector(&self.signature()) } else { String::new() }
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

    /// The arguments' shape in the notation of `Arguments.sol`, if it can generate them all.
    pub fn shape(&self) -> Option<Vec<u8>> {
        shape_of_all(&self.inputs)
    }
}

pub fn is_unsigned(parameter: &Param) -> bool {
    matches!(parameter.resolve(), Ok(DynSolType::Uint(_))) && !parameter.is_enum()
}

/// Whether it is an address that, by its name or type, is a token's.
pub fn is_token(parameter: &Param) -> bool {
    let name = parameter.name.trim_matches('_').to_lowercase();
    let name = name.trim_end_matches("address").trim_end_matches('s');
    let kind = parameter.internal_type().map(|kind| kind.to_string().to_lowercase());
    parameter.ty.starts_with("address")
        && (["token", "asset", "currency"].iter().any(|word| name.ends_with(word))
            || kind.is_some_and(|kind| kind.contains("erc20") || kind.contains("token")))
}

/// Whether a value of this type is encoded as one word.
pub fn is_word(kind: &DynSolType) -> bool {
    use DynSolType::*;

    matches!(kind, Address | Bool | Int(_) | Uint(_) | FixedBytes(_))
}

/// The shape of `kind`, which is the type of `parameter` or of its items.
fn shape(parameter: &Param, kind: &DynSolType) -> Option<Vec<u8>> {
    Some(match kind {
        DynSolType::Array(item) => [b"[", &shape(parameter, item)?[..], b"]"].concat(),
        DynSolType::FixedArray(item, length) => {
            tuple_shape(std::iter::repeat_n(shape(parameter, item), LONGEST_SHAPE.min(*length)))?
        }
        DynSolType::Tuple(_) => shape_of_all(&parameter.components)?,
        DynSolType::Address if is_token(parameter) => b"t".into(),
        DynSolType::Address => b"a".into(),
        DynSolType::Bool => b"b".into(),
        DynSolType::Bytes => b"d".into(),
        DynSolType::String => b"s".into(),
        DynSolType::Uint(_) if parameter.is_enum() => b"e".into(),
        DynSolType::Uint(bits) => vec![b'u', (bits / 8) as u8],
        DynSolType::Int(bits) => vec![b'i', (bits / 8) as u8],
        DynSolType::FixedBytes(length) => vec![b'f', *length as u8],
        DynSolType::Function => return None,
    })
}

fn shape_of_all(parameters: &[Param]) -> Option<Vec<u8>> {
    tuple_shape(parameters.iter().map(|one| shape(one, &one.resolve().ok()?)))
}

fn tuple_shape(parts: impl Iterator<Item = Option<Vec<u8>>>) -> Option<Vec<u8>> {
    let inner = parts.collect::<Option<Vec<_>>>()?.concat();
    (inner.len() < LONGEST_SHAPE).then(|| [b"(", &inner[..], b")"].concat())
}

/// The canonical list of types, such as `address,(uint256,bool)[]`.
pub fn types(parameters: &[Param]) -> String {
    parameters.iter().map(Param::selector_type).collect::<Vec<_>>().join(",")
}

/// The types in a signature that has no tuple or array.
pub fn plain_types(signature: &str) -> Option<Vec<DynSolType>> {
    let list = DynSolType::parse(&signature[signature.find('(')?..]).ok()?;
    list.as_tuple().filter(|_| list.nesting_depth() == 1).map(<[_]>::to_vec)
}

/// The arguments in a call's data. A string is given as bytes, since it need not be UTF-8. The `types` must
/// be plain, so that no length in the data can ask for more memory than the data itself takes.
pub fn arguments(types: &[DynSolType], data: &[u8]) -> Option<Vec<DynSolValue>> {
    let raw = |kind: &DynSolType| match kind {
        DynSolType::String => DynSolType::Bytes,
        _ => kind.clone(),
    };
    let list = DynSolType::Tuple(types.iter().map(raw).collect());
    list.abi_decode_params(data.get(4..)?).ok()?.as_tuple().map(<[_]>::to_vec)
}
