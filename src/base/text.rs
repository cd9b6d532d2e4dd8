//! Decoding, parsing and formatting text, and making untrusted text safe to show.

use std::time::Duration;

use anyhow::Result;

use super::error::bad_input;

/// Decodes a text file. A byte order mark and the kind of line end make no difference.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(bad_input!("{name} is not UTF-8 text; save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Escapes the characters with which text could control a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Like [`printable`], for JSON text, whose value stays the same. JSON requires escapes only below U+0020.
pub fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unprintable(c) {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

fn is_unprintable(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && !matches!(c, '\n' | '\t'))
}

/// Printable text on one line of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let line = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// Keeps the start and the end of a long text, which is where causes are found.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    format!("{head}\n[… cut …]\n{tail}")
}

/// The runs of characters in a text that could be identifiers.
pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c)).filter(|word| !word.is_empty())
}

/// Quotes a word for a POSIX shell.
pub fn shell_word(word: &str) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).quote(word);
    quoted.expect("only a NUL byte is refused, and that is allowed here").into_owned()
}

/// Compiles a regular expression that is a constant in the source. Panics if it is invalid.
pub fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is a constant")
}

pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

const LONGEST_DURATION: Duration = Duration::from_hours(366 * 24);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = text.trim().to_lowercase().parse::<jiff::Span>();
    let parsed =
        parsed.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    match parsed.ok().and_then(|signed| Duration::try_from(signed).ok()) {
        Some(duration) if duration.is_zero() || duration > LONGEST_DURATION => {
            Err(format!("`{text}` is out of range; give more than nothing and at most a year"))
        }
        Some(duration) => Ok(duration),
        None => Err(format!("`{text}` is not a duration; write it like 90s, 10m or 2h")),
    }
}

/// Parses a date, a date and time, or a duration before now. With no offset it is in UTC, as in `log`.
pub fn parse_timestamp(text: &str) -> Result<jiff::Timestamp, String> {
    let text = text.trim();
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.replace('/', "-").parse().ok()?).ok();
    let ago = || Some(jiff::Timestamp::now() - parse_duration(text.trim_end_matches("ago")).ok()?);
    text.parse().ok().or_else(in_utc).or_else(ago).ok_or_else(|| {
        format!("`{text}` is not a time; write it like 2026-12-25, 2026-12-25T09:30Z or 2h")
    })
}

/// Like [`parse_timestamp`], but a date alone means the end of that day.
pub fn parse_end_timestamp(text: &str) -> Result<jiff::Timestamp, String> {
    parse_timestamp(&format!("{} 23:59:59", text.trim())).or_else(|_| parse_timestamp(text))
}

pub fn show_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        seconds @ 1..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Formats a cost. One above zero never shows as $0.00.
pub fn show_dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.005 { format!("${:.4}", usd.max(0.0001)) } else { format!("${usd:.2}") }
}

/// Parses TOML, with the file and line in any error.
pub fn parse_toml<T: serde::de::DeserializeOwned>(text: &str, name: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        bad_input!("{name}:{line}: {}", error.message())
    })
}

/// The 1-based number of the line that holds a byte offset.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn byte_order_marks_and_crlf_are_dropped() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\nb", "f").unwrap(), "a\nb");
        assert_eq!(decode(b"\xff\xfea\0\r\0\n\0b\0", "f").unwrap(), "a\nb");
        assert!(decode(b"caf\xe9", "f").unwrap_err().to_string().contains("UTF-8"));
    }

    #[test]
    fn moments() {
        for text in ["2026-12-25", "2026/12/25", "2026-12-25 00:00", "2026-12-25T01:00+01:00"] {
            assert_eq!(parse_timestamp(text).unwrap().to_string(), "2026-12-25T00:00:00Z");
        }
        assert!(parse_timestamp("2h ago").unwrap() < parse_timestamp("90m").unwrap());
        assert!(parse_end_timestamp("2d").unwrap() < parse_timestamp("47h").unwrap());
        for (text, time) in [("2026-12-25", "23:59:59"), ("2026-12-25 09:30", "09:30:00")] {
            assert_eq!(
                parse_end_timestamp(text).unwrap().to_string(),
                format!("2026-12-25T{time}Z")
            );
        }
        assert!(parse_timestamp("12/11/2026").is_err());
    }

    #[test]
    fn durations() {
        for (text, seconds) in [("90s", 90), ("10m", 600), ("2H", 7200), ("1h 30m", 5400)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)));
        }
        for text in ["", "10", "0s", "-5s", "soon", "99999999h"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn one_line_is_short_and_inert(text in any::<Vec<char>>(), limit in 1..60usize) {
            let line = one_line(&String::from_iter(text), limit);
            prop_assert!(line.chars().count() <= limit);
            prop_assert!(!line.chars().any(char::is_control));
        }

        #[test]
        fn clip_bounds_any_text(text in ".*", limit in 0..40usize) {
            prop_assert!(clip(&text, limit).len() <= limit + 16);
        }
    }
}
