//! A named way to run a model, from the user's own config.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::prices::Prices;
use crate::base::text;
use crate::record::keyword_enum;

const USUAL_PATIENCE: Duration = Duration::from_mins(30);

keyword_enum! {
    Cli { Claude = "claude", Codex = "codex" }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The CLI to run. It may be left out if the profile is named after a CLI.
    pub cli: Option<Cli>,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// The URL of a gateway or a local model, in the form that the CLI itself takes.
    #[serde(deserialize_with = "web_address")]
    pub base_url: Option<String>,
    /// How many tokens the model can take in, if the CLI does not know the model.
    pub context_window: Option<NonZeroU32>,
    /// The environment variable that holds the key.
    pub key_env: Option<String>,
    /// The path of the CLI's executable, if it is not the one on PATH.
    pub program: Option<PathBuf>,
    pub prices: Option<Prices>,
    #[serde(deserialize_with = "duration")]
    pub patience: Option<Duration>,
}

impl Profile {
    /// How long to keep retrying during rate limits and outages. Every backoff pause is a fraction of this.
    pub fn patience(&self) -> Duration {
        self.patience.unwrap_or(USUAL_PATIENCE)
    }
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    text::parse_duration(&String::deserialize(input)?).map(Some).map_err(serde::de::Error::custom)
}

fn web_address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let address = String::deserialize(input)?;
    let valid = is_web_address(&address).then(|| Some(address.trim().to_owned()));
    valid.ok_or_else(|| serde::de::Error::custom("`base_url` must start with https:// or http://"))
}

pub fn is_web_address(address: &str) -> bool {
    reqwest::Url::parse(address).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}
