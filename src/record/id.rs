//! Names that are blake3 hashes.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::error::bad_input;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id([u8; 32]);

impl Id {
    /// The name of a stored file: the hash of exactly its bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(*blake3::hash(bytes.as_ref()).as_bytes())
    }

    /// Hashes several fields, each prefixed with its length so that no two lists give the same bytes.
    pub fn of_fields(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for field in fields {
            let field = field.as_ref();
            hasher.update(format!("{}:", field.len()).as_bytes()).update(field);
        }
        Self(*hasher.finalize().as_bytes())
    }

    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }

    /// The id as `ab/abcd…`, so that no directory holds too many files.
    pub fn sharded(&self) -> String {
        let hex = self.to_string();
        format!("{}/{hex}", &hex[..2])
    }

    pub fn starts_with(&self, prefix: &str) -> bool {
        let hex = blake3::Hash::from_bytes(self.0).to_hex();
        hex.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.short())
    }
}

impl FromStr for Id {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hash = blake3::Hash::from_hex(text).map_err(|_| format!("`{text}` is not an id"))?;
        Ok(Self(*hash.as_bytes()))
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        if output.is_human_readable() { output.collect_str(self) } else { self.0.serialize(output) }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if !input.is_human_readable() {
            return Deserialize::deserialize(input).map(Self);
        }
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for Id {
    fn schema_name() -> Cow<'static, str> {
        "Id".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "A blake3 hash.",
            "type": "string",
            "pattern": "^[0-9a-f]{64}$",
        })
    }
}

/// The one id among `ids` that starts with `prefix`.
pub fn resolve(prefix: &str, what: &str, ids: impl IntoIterator<Item = Id>) -> anyhow::Result<Id> {
    let prefix = prefix.trim();
    let mut matching: Vec<Id> =
        ids.into_iter().filter(|id| !prefix.is_empty() && id.starts_with(prefix)).collect();
    matching.sort();
    matching.dedup();
    match matching[..] {
        [id] => Ok(id),
        [] => Err(bad_input!(
            "no {what} has an id that starts with `{prefix}`; `stakeout findings` and `stakeout tasks` list ids"
        )),
        [one, other, ..] => Err(bad_input!(
            "`{prefix}` fits {} ids, such as {} and {}; give more of it",
            matching.len(),
            one.short(),
            other.short()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn different_field_lists_get_different_ids(
            one in prop::collection::vec("[1:]{0,2}", 0..4),
            other in prop::collection::vec("[1:]{0,2}", 0..4),
        ) {
            prop_assert_eq!(Id::of_fields(&one) == Id::of_fields(&other), one == other);
        }

        #[test]
        fn an_id_survives_being_written(bytes: Vec<u8>) {
            let id = Id::of(bytes);
            prop_assert_eq!(id.to_string().parse(), Ok(id));
        }
    }
}
