//! The two providers' protocols: which requests are allowed, and what their answers mean. It does no I/O.

use serde_json::Value;

use super::Cli;
use crate::record::{Outcome, Tokens};

/// Prefixes of the request headers that are forwarded. Other headers could change what a gateway does.
const PASSED_HEADERS: [&str; 12] = [
    "accept",
    "content-type",
    "user-agent",
    "anthropic-",
    "x-app",
    "x-stainless-",
    "x-claude-",
    "openai-beta",
    "originator",
    "session",
    "x-codex-",
    "x-openai-internal-",
];
/// Prefixes of the reply headers that Codex acts on.
/// It sends `x-codex-turn-state` back with the turn's next request.
const RETURNED_HEADERS: [&str; 3] = ["x-codex-", "openai-model", "x-reasoning-included"];
/// Tools that run in the sandbox. The others run at the provider, which has a network.
const LOCAL_TOOLS: [&str; 4] = ["function", "custom", "namespace", "tool_search"];
const LAST_EVENTS: [&str; 5] =
    ["message_stop", "response.completed", "response.incomplete", "response.failed", "error"];
const REFUSAL_SIGNS: [&str; 6] = [
    "cyber_policy",
    "bio_policy",
    "misalignment_policy_violation",
    "content_policy",
    "content filtering",
    "usage policy",
];
const QUOTA_SIGNS: [&str; 11] = [
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "insufficient_quota",
    "usage_limit",
    "usage limit",
    "usage_not_included",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "credit balance",
    "spend limit",
];

/// Maps the one endpoint that an agent may use to its path under the provider's base URL.
pub fn route(cli: Cli, asked: &str) -> Option<&'static str> {
    match (cli, asked) {
        (Cli::Claude, "/v1/messages?beta=true") => Some("/v1/messages?beta=true"),
        (Cli::Claude, "/v1/messages") => Some("/v1/messages"),
        (Cli::Codex, "/v1/responses") => Some("/responses"),
        _ => None,
    }
}

pub fn is_passed(header: &str) -> bool {
    PASSED_HEADERS.iter().any(|start| header.starts_with(start))
}

pub fn is_returned(header: &str) -> bool {
    RETURNED_HEADERS.iter().any(|start| header.starts_with(start))
}

/// Extracts Codex's version from `user-agent`. Codex sends a `version` header only to its own provider.
pub fn codex_version(user_agent: &str) -> Option<&str> {
    user_agent.strip_prefix("codex")?.split(' ').next()?.split_once('/').map(|(_, version)| version)
}

/// Returns why a request is refused: its tokens could not be counted, or the provider would fetch something.
pub fn objection(request: &Value) -> Option<&'static str> {
    if request["stream"] != true || request["background"] == true {
        return Some("only streamed replies can be counted");
    }
    let is_set = |key: &str| {
        request[key].as_array().map_or(!request[key].is_null(), |list| !list.is_empty())
    };
    (["mcp_servers", "container", "prompt"].into_iter().any(is_set) || needs_remote_fetch(request))
        .then_some("tools and links that the provider would follow are not allowed")
}

fn needs_remote_fetch(value: &Value) -> bool {
    let is_link = |link: &Value| link.as_str().is_some_and(|link| !link.starts_with("data:"));
    let is_remote =
        |tool: &Value| tool["type"].as_str().is_some_and(|kind| !LOCAL_TOOLS.contains(&kind));
    match value {
        Value::Array(items) => items.iter().any(needs_remote_fetch),
        Value::Object(fields) => fields.iter().any(|(key, field)| match key.as_str() {
            "tools" if field.as_array().is_some_and(|tools| tools.iter().any(is_remote)) => true,
            "source" if field["type"] == "url" => true,
            "image_url" | "file_url" => is_link(field) || is_link(&field["url"]),
            _ => needs_remote_fetch(field),
        }),
        _ => false,
    }
}

/// Classifies a provider's error.
/// Returns `None` if the request itself is at fault, which the CLI may correct.
pub fn diagnose(status: Option<u16>, error: &str) -> Option<Outcome> {
    let error = error.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| error.contains(sign));
    match status {
        _ if has(&REFUSAL_SIGNS) => Some(Outcome::Refused),
        Some(401) => Some(Outcome::NotLoggedIn),
        Some(408 | 500..) => Some(Outcome::ProviderError),
        _ if status == Some(402) || has(&QUOTA_SIGNS) => Some(Outcome::OutOfQuota),
        Some(403) => Some(Outcome::NotLoggedIn),
        Some(300..=399 | 404) => Some(Outcome::Blocked),
        Some(429) => Some(Outcome::RateLimited),
        None if has(&["rate_limit", "slow_down"]) => Some(Outcome::RateLimited),
        _ => None,
    }
}

/// One streamed reply, as far as it has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamedReply {
    pub model: Option<String>,
    pub tokens: Tokens,
    /// How many of the cache-write tokens have a one-hour lifetime.
    pub cache_write_1h: u64,
    /// Whether the final token count has arrived.
    pub is_counted: bool,
    pub bytes: u64,
    pub has_output: bool,
    pub has_ended: bool,
    pub is_refused: bool,
    pub error: Option<Value>,
    unread: Vec<u8>,
}

impl StreamedReply {
    /// Returns how many bytes of an unfinished line are buffered.
    pub fn backlog(&self) -> usize {
        self.unread.len()
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.bytes += chunk.len() as u64;
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.unread.extend(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unread);
                let event =
                    line.strip_prefix(b"data:").and_then(|data| serde_json::from_slice(data).ok());
                event.into_iter().for_each(|event| self.note(&event));
            }
        }
    }

    fn note(&mut self, event: &Value) {
        let (message, response) = (&event["message"], &event["response"]);
        if let Some(model) = message["model"].as_str().or(response["model"].as_str()) {
            self.model = Some(model.to_owned());
        }
        let kind = event["type"].as_str().unwrap_or_default();
        self.has_output |= kind.starts_with("content_block") || kind.starts_with("response.output");
        self.has_ended |= LAST_EVENTS.contains(&kind);
        match kind {
            "message_start" => self.count_message(&message["usage"]),
            "message_delta" => {
                self.count_message(&event["usage"]);
                self.is_counted = event["usage"]["output_tokens"].is_u64();
                self.is_refused |= event["delta"]["stop_reason"] == "refusal";
            }
            "response.output_item.done" => {
                let mut parts = event["item"]["content"].as_array().into_iter().flatten();
                self.is_refused |= parts.any(|part| part["type"] == "refusal");
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.count_response(&response["usage"]);
                self.is_refused |= response["incomplete_details"]["reason"] == "content_filter";
                self.error = Some(response["error"].clone()).filter(|error| !error.is_null());
            }
            "error" => self.error = Some(event.get("error").unwrap_or(event).clone()),
            _ => {}
        }
    }

    /// Reads Anthropic's usage, in which each count is a running total.
    fn count_message(&mut self, usage: &Value) {
        let Tokens { input, cache_read, cache_write, output, .. } = &mut self.tokens;
        for (count, pointer) in [
            (input, "/input_tokens"),
            (cache_read, "/cache_read_input_tokens"),
            (cache_write, "/cache_creation_input_tokens"),
            (output, "/output_tokens"),
            (&mut self.cache_write_1h, "/cache_creation/ephemeral_1h_input_tokens"),
        ] {
            *count = usage.pointer(pointer).and_then(Value::as_u64).unwrap_or(0).max(*count);
        }
    }

    /// Reads OpenAI's usage, in which `input_tokens` includes the cached tokens.
    fn count_response(&mut self, usage: &Value) {
        let count = |pointer: &str| usage.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let cache_read = count("/input_tokens_details/cached_tokens");
        let cache_write = count("/input_tokens_details/cache_write_tokens");
        let input = count("/input_tokens").saturating_sub(cache_read).saturating_sub(cache_write);
        let output = count("/output_tokens");
        self.tokens = Tokens { input, cache_read, cache_write, output, incomplete: false };
        self.is_counted = usage["output_tokens"].is_u64();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_count_is_the_same_wherever_a_stream_is_split(size in 1..200usize, is_claude: bool, end in "\r?\n") {
            let events = if is_claude {
                vec![
                    json!({"type": "message_start", "message": {"model": "é", "usage": {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 1}}}),
                    json!({"type": "message_delta", "usage": {"output_tokens": 20}}),
                    json!({"type": "message_stop"}),
                ]
            } else {
                let usage = json!({"input_tokens": 10, "input_tokens_details": {"cached_tokens": 7}, "output_tokens": 20});
                vec![json!({"type": "response.completed", "response": {"model": "é", "usage": usage}})]
            };
            let stream: String = events.iter().map(|event| format!("event: x{end}data: {event}{end}{end}")).collect();
            let mut turn = StreamedReply::default();
            stream.as_bytes().chunks(size).for_each(|chunk| turn.feed(chunk));
            let tokens = Tokens { input: 3, cache_read: 7, output: 20, ..Tokens::default() };
            prop_assert_eq!(turn, StreamedReply { model: Some("é".into()), tokens, bytes: stream.len() as u64, is_counted: true, has_ended: true, ..StreamedReply::default() });
        }
    }

    #[test]
    fn an_error_is_told_by_more_than_a_word_in_it() {
        for (status, error, outcome) in [
            (
                429,
                "Rate limit reached. Add a payment method at /account/billing",
                Some(Outcome::RateLimited),
            ),
            (429, r#"{"code": "insufficient_quota"}"#, Some(Outcome::OutOfQuota)),
            (503, "The usage limit service is down", Some(Outcome::ProviderError)),
            (400, "Flagged as potentially violating our Usage Policy", Some(Outcome::Refused)),
            (400, "The prompt is too long", None),
            (429, r#"{"code": "credit_balance_exhausted"}"#, Some(Outcome::OutOfQuota)),
            (429, r#"{"code": "organization_spend_limit_exceeded"}"#, Some(Outcome::OutOfQuota)),
            (429, r#"{"code": "project_spend_limit_exceeded"}"#, Some(Outcome::OutOfQuota)),
            (400, r#"{"code": "bio_policy"}"#, Some(Outcome::Refused)),
            (403, r#"{"code": "misalignment_policy_violation"}"#, Some(Outcome::Refused)),
        ] {
            assert_eq!(diagnose(Some(status), error), outcome, "{error}");
        }
    }

    #[test]
    fn no_request_has_the_provider_reach_out() {
        let objects = |mut request: Value| {
            request["stream"] = json!(true);
            objection(&request).is_some()
        };
        let picture = |url: &str| json!({"input": [{"content": [{"type": "input_image", "image_url": url}]}]});
        assert!(!objects(
            json!({"tools": [{"name": "Bash"}, {"type": "function"}], "mcp_servers": []})
        ));
        assert!(!objects(picture("data:image/png;base64,AA")));
        for request in [
            picture("https://example.invalid/"),
            json!({"tools": [{"type": "web_fetch_20250910"}]}),
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}),
            json!({"messages": [{"content": [{"source": {"type": "url"}}]}]}),
            json!({"mcp_servers": [{}]}),
            json!({"background": true}),
        ] {
            assert!(objects(request.clone()), "{request}");
        }
        assert!(objection(&json!({})).is_some());
    }
}
