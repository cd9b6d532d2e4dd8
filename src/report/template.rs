//! Fills the templates in `web/`. Every value is escaped for its template's format as it is written.

use std::time::Duration;

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};

use super::{Cost, highlight, markdown};
use crate::base::text::{self, printable};

pub const STYLE: &str = include_str!("../../web/style.css");
const PARTS: (&str, &str) = ("parts.html", include_str!("../../web/parts.html"));

pub struct Templates(Environment<'static>);

impl Templates {
    /// Loads templates from pairs of name and source. A name ends in `.html` or `.md`.
    pub fn new(sources: &[(&'static str, &'static str)]) -> Self {
        let mut templates = Environment::new();
        let syntax = SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .keep_trailing_newline(true)
            .build();
        templates.set_syntax(syntax.expect("the syntax is a constant"));
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        templates.set_auto_escape_callback(|name| match name.ends_with(".md") {
            true => AutoEscape::Custom("markdown".into()),
            false => AutoEscape::Html,
        });
        templates.set_formatter(|out, state, value| {
            if value.is_safe() {
                Ok(write!(out, "{value}")?)
            } else if *state.auto_escape() == AutoEscape::Html {
                minijinja::escape_formatter(out, state, &printable(&value.to_string()).into())
            } else {
                Ok(out.write_str(&markdown::inline(&value.to_string()))?)
            }
        });
        add_filters(&mut templates);
        for (name, source) in sources.iter().chain([&PARTS]) {
            templates.add_template(name, source).expect("the templates are constants");
        }
        Self(templates)
    }

    pub fn fill(&self, name: &str, values: Value) -> Result<String> {
        Ok(self.0.get_template(name)?.render(values)?)
    }
}

fn add_filters(templates: &mut Environment) {
    templates.add_filter("short", |id: &str| String::from_iter(id.chars().take(12)));
    templates.add_filter("cut", |text: &str, limit: usize| text::one_line(text, limit));
    templates
        .add_filter("count", |number: usize, one: &str, many: &str| text::count(number, one, many));
    templates.add_filter("large", super::show_large);
    templates.add_filter("dollars", text::show_dollars);
    templates.add_filter("duration", |seconds: f64| {
        text::show_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    });
    templates
        .add_filter("moment", |at: &str| at.get(..19).unwrap_or(at).replace('T', " ") + " UTC");
    templates.add_filter("cost", |cost: Serde<Cost>| cost.0.text());
    templates.add_filter("query", |text: &str| {
        String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()))
    });
    templates.add_filter("parts", |text: &str| Value::from(Serde(markdown::parts(text))));
    templates.add_filter("highlight", |text: &str, name: &str| {
        Value::from(Serde(highlight::lines(text, name)))
    });
    templates.add_filter("fenced", |text: &str, name: &str| {
        Value::from_safe_string(markdown::fenced(text, name.rsplit('.').next().unwrap_or_default()))
    });
}
