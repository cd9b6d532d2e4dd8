//! Git URLs.

use std::sync::LazyLock;

use regex::Regex;

use super::text::pattern;

/// `scheme://…`, or `user@host:path` as ssh writes it.
static URL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[a-z][a-z+]*://|[\w.][\w.-]*@[\w.-]+:)"));
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(https?://)[^/\s]*@"));
static HOST_AND_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[a-z+]+://)?(?:[^/]*@)?([^/:]*)(?::\d+/|[:/])(.*)$"));

pub fn is_url(text: &str) -> bool {
    text.contains(':') && URL.is_match(text)
}

/// Takes the user name and password out of every URL in `text`.
pub fn without_credentials(text: &str) -> String {
    if text.contains('@') { CREDENTIALS.replace_all(text, "$1").into() } else { text.to_owned() }
}

/// Normalises a URL, so that the ssh and https addresses of one repository compare equal.
pub fn repository(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let parts = HOST_AND_PATH.captures(&url).map(|parts| parts.extract());
    let [host, path] = parts.map_or(["", &url], |(_, parts)| parts);
    let path = path.trim_matches('/');
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_repository_is_the_same() {
        for url in [
            "https://me:secret@Example.invalid/a/b.git/",
            "git@example.invalid:a/b.git",
            "ssh://git@example.invalid:2222/a/b",
        ] {
            assert_eq!(repository(url), "example.invalid/a/b");
        }
        assert_eq!(repository("file:///srv/a/.git"), repository("/srv/a"));
        assert_ne!(repository("/srv/a.git"), repository("/srv/a/hub.git"));
    }
}
