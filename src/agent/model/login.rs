//! The user's key or login, which is only ever read.
//!
//! A refresh token works once, and a renewal that is cut short or that races with the user's own CLI
//! logs them out. So stakeout renews nothing, and starts no CLI that could.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;

use super::profile::is_web_address;
use super::{Cli, Profile};
use crate::agent::redact::Redactor;
use crate::agent::session::AttemptFailure;
use crate::base::{dirs, text, url};
use crate::record::Outcome;

#[derive(Clone, Default, PartialEq)]
pub struct Credential {
    /// The key or token. Empty for a server that needs none.
    secret: String,
    is_bearer: bool,
    is_subscription: bool,
    account: Option<String>,
    expires_at: Option<Timestamp>,
}

#[derive(Clone)]
pub struct Login {
    cli: Cli,
    source: Source,
    /// The credential as it was when the login was found.
    first: Credential,
    base_url: String,
    /// The headers that say which of the user's organizations and projects pays.
    billing: Vec<(&'static str, String)>,
}

#[derive(Clone)]
enum Source {
    Nothing,
    Variable(String),
    File(PathBuf),
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Lists where to look for a credential, in the CLI's own order of preference.
fn sources(cli: Cli) -> Vec<Source> {
    let named = |name: &str| Some(Source::Variable(name.to_owned()));
    let file = |variable, under_home, name| {
        Some(Source::File(dirs::named_by(variable, under_home)?.join(name)))
    };
    let all = match cli {
        Cli::Claude => vec![
            named("ANTHROPIC_AUTH_TOKEN"),
            named("ANTHROPIC_API_KEY"),
            named("CLAUDE_CODE_OAUTH_TOKEN"),
            file("CLAUDE_CONFIG_DIR", ".claude", ".credentials.json"),
            file("CLAUDE_CONFIG_DIR", "", ".claude.json"),
        ],
        Cli::Codex => vec![
            named("CODEX_API_KEY"),
            file("CODEX_HOME", ".codex", "auth.json"),
            named("OPENAI_API_KEY"),
        ],
    };
    all.into_iter().flatten().collect()
}

/// Returns the paths where the CLIs keep logins, so that no `--mount` exposes them.
pub fn private_paths() -> impl Iterator<Item = PathBuf> {
    let folders = [("CLAUDE_CONFIG_DIR", ".claude"), ("CODEX_HOME", ".codex")];
    let folders = folders
        .into_iter()
        .filter_map(|(variable, under_home)| dirs::named_by(variable, under_home));
    folders.chain(std::env::home_dir().map(|home| home.join(".claude.json")))
}

impl Source {
    fn read(&self, cli: Cli) -> Option<Credential> {
        let key = |secret: &str| Credential {
            secret: secret.to_owned(),
            is_bearer: cli == Cli::Codex,
            ..Credential::default()
        };
        let token =
            |secret: &str| Credential { is_bearer: true, is_subscription: true, ..key(secret) };
        let file: Value = match self {
            Self::Nothing => return Some(Credential::default()),
            Self::Variable(name) => {
                return variable(name).map(|secret| match name.as_str() {
                    "CLAUDE_CODE_OAUTH_TOKEN" => token(&secret),
                    "ANTHROPIC_AUTH_TOKEN" => Credential { is_bearer: true, ..key(&secret) },
                    _ => key(&secret),
                });
            }
            Self::File(path) => serde_json::from_slice(&std::fs::read(path).ok()?).ok()?,
        };
        let text = |pointer: &str| file.pointer(pointer)?.as_str().filter(|text| !text.is_empty());
        if let Some(secret) = text("/claudeAiOauth/accessToken") {
            let expires_at = file["claudeAiOauth"]["expiresAt"].as_i64();
            let expires_at = expires_at.and_then(|at| Timestamp::from_millisecond(at).ok());
            return Some(Credential { expires_at, ..token(secret) });
        }
        if let Some(secret) = text("/tokens/access_token").filter(|_| file["auth_mode"] != "apikey")
        {
            let account = text("/tokens/account_id").map(String::from);
            return Some(Credential { account, expires_at: expiry_of(secret), ..token(secret) });
        }
        text("/OPENAI_API_KEY").or(text("/primaryApiKey")).map(key)
    }
}

fn expiry_of(jwt: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?).ok()
}

impl Login {
    pub fn find(cli: Cli, profile: &Profile) -> Result<Self> {
        let sources = match (&profile.key_env, &profile.base_url) {
            (Some(name), _) => vec![Source::Variable(name.clone())],
            // The provider's key is not sent to another server unless `key_env` says so.
            (None, Some(_)) => vec![Source::Nothing],
            (None, None) => sources(cli),
        };
        let found = sources.into_iter().find_map(|source| Some((source.read(cli)?, source)));
        let (first, source) = found.with_context(|| match &profile.key_env {
            Some(name) => format!("the profile's `key_env` is {name}, which is not set; export it"),
            None => format!("{cli} is not logged in; {}", login_advice(cli)),
        })?;
        let (overriding, usual) = match cli {
            Cli::Claude => ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
            Cli::Codex if first.is_subscription => {
                ("OPENAI_BASE_URL", "https://chatgpt.com/backend-api/codex")
            }
            Cli::Codex => ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
        };
        let named = profile.base_url.clone().or(variable(overriding));
        if let Some(setting) = provider_override(cli).filter(|_| named.is_none()) {
            bail!(
                "{cli} is set to use another provider, by {setting}, which stakeout does not follow; give the profile a `base_url` and a `key_env`"
            );
        }
        let base_url = named.unwrap_or(usual.to_owned());
        ensure!(is_web_address(&base_url), "{overriding} must start with https:// or http://");
        let billing =
            [("openai-organization", "OPENAI_ORGANIZATION"), ("openai-project", "OPENAI_PROJECT")]
                .into_iter()
                .filter(|_| cli == Cli::Codex && profile.base_url.is_none())
                .filter_map(|(header, name)| Some((header, variable(name)?)))
                .collect();
        let base_url = base_url.trim_end_matches('/').to_owned();
        let login = Self { cli, source, first, base_url, billing };
        login.credential().map_err(|failure| anyhow!(failure.detail))?;
        Ok(login)
    }

    pub fn is_subscription(&self) -> bool {
        self.first.is_subscription
    }

    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// Returns advice for the user for when the provider rejects the credential.
    pub fn cure(&self) -> String {
        match &self.source {
            Source::Nothing => {
                "name the variable that holds its key as the profile's `key_env`".to_owned()
            }
            Source::Variable(name) => format!("check the key in {name}"),
            Source::File(_) => login_advice(self.cli).to_owned(),
        }
    }

    pub fn billing_headers(&self) -> &[(&'static str, String)] {
        &self.billing
    }

    /// Returns the current credential.
    /// It is read anew each time, since the user's own CLI may have renewed it.
    pub fn credential(&self) -> Result<Credential, AttemptFailure> {
        let cli = self.cli;
        let detail = match self.source.read(cli) {
            Some(found) if found.expires_at.is_none_or(|at| at > Timestamp::now()) => {
                return Ok(found);
            }
            Some(_) => format!(
                "the login of {cli} has run out, and only {cli} itself can renew it safely; send it one message, or {}",
                match cli {
                    Cli::Claude => "run `claude setup-token` and export CLAUDE_CODE_OAUTH_TOKEN",
                    Cli::Codex => "export CODEX_API_KEY",
                }
            ),
            None => format!("the login of {cli} has ended; {}", self.cure()),
        };
        Err(AttemptFailure::new(Outcome::NotLoggedIn, detail))
    }
}

/// Returns the setting, if any, that points the user's own CLI at a provider other than its default.
fn provider_override(cli: Cli) -> Option<String> {
    let read = |variable, folder, name| {
        std::fs::read_to_string(dirs::named_by(variable, folder)?.join(name)).ok()
    };
    if cli == Cli::Codex {
        let config: toml::Table = read("CODEX_HOME", ".codex", "config.toml")?.parse().ok()?;
        let is_set =
            |key: &&str| config.get(*key).is_some_and(|value| value.as_str() != Some("openai"));
        return ["model_provider", "openai_base_url"]
            .into_iter()
            .find(is_set)
            .map(|key| format!("`{key}` in its config.toml"));
    }
    let settings = read("CLAUDE_CONFIG_DIR", ".claude", "settings.json").unwrap_or_default();
    let settings: Value = serde_json::from_str(&settings).unwrap_or_default();
    let is_set = |name: &&str| {
        let value = variable(name).or(settings["env"][name].as_str().map(String::from));
        value.is_some_and(|value| !["", "0", "false"].contains(&value.as_str()))
    };
    let names = [
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ];
    names.into_iter().find(is_set).map(String::from)
}

fn login_advice(cli: Cli) -> &'static str {
    match cli {
        Cli::Claude => "run `claude auth login`, or export ANTHROPIC_API_KEY",
        Cli::Codex => {
            "run `codex login` (a login in a keyring cannot be used), or export CODEX_API_KEY"
        }
    }
}

impl Credential {
    pub fn sign(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        let request = match &self.account {
            Some(account) => request.header("chatgpt-account-id", account),
            None => request,
        };
        match self.secret.as_str() {
            "" => request,
            secret if self.is_bearer => request.bearer_auth(secret),
            secret => request.header("x-api-key", secret),
        }
    }

    /// Returns a redactor for this secret, since a provider may quote a key that it rejects.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(&[("key".to_owned(), self.secret.clone())])
    }
}

impl std::fmt::Display for Login {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = if self.is_subscription() { "the login" } else { "the key" };
        match &self.source {
            Source::Nothing => write!(formatter, "no key"),
            Source::Variable(name) => write!(formatter, "{what} in {name}"),
            Source::File(path) => write!(formatter, "{what} in {}", path.display()),
        }?;
        write!(formatter, ", at {}", url::without_credentials(&self.base_url))?;
        let left = self.first.expires_at.map(|at| at.duration_since(Timestamp::now()));
        left.map_or(Ok(()), |left| {
            write!(formatter, "; it lasts for {}", text::show_duration(left.unsigned_abs()))
        })
    }
}
