//! Masks secrets in what an agent wrote, before it is stored.

use std::sync::LazyLock;

use regex::bytes::Regex;

const MASK: &[u8] = b"[redacted]";
const SHORTEST_SECRET: usize = 6;

static SECRET_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)key|token|secret|pass|cred|auth"));
static TOKEN_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)\b(?:sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|AKIA[0-9A-Z]{16}|Bearer [\w.=-]{20,})",
    )
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

pub struct Redactor {
    values: Vec<Regex>,
}

impl Redactor {
    /// Masks the values of those variables whose names suggest a secret.
    pub fn new(variables: &[(String, String)]) -> Self {
        let secrets = variables.iter().filter(|(name, value)| {
            SECRET_NAME.is_match(name.as_bytes()) && value.len() >= SHORTEST_SECRET
        });
        Self {
            values: secrets
                .filter_map(|(_, value)| Regex::new(&regex::escape(value)).ok())
                .collect(),
        }
    }

    /// Masks only the known secrets.
    /// In results and reproducers, text that looks like a token may be test input.
    pub fn values(&self, bytes: &[u8]) -> Vec<u8> {
        self.values
            .iter()
            .fold(bytes.to_vec(), |bytes, value| value.replace_all(&bytes, MASK).into_owned())
    }

    pub fn log(&self, bytes: &[u8]) -> Vec<u8> {
        TOKEN_SHAPE.replace_all(&self.values(bytes), MASK).into_owned()
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.log(text.as_bytes())).into_owned()
    }
}
