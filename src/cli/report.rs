//! `report`: the audit as a document, or one finding as a disclosure.

use std::io::Write;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::context::Context;
use super::{Exit, console};
use crate::base::error::bad_input;
use crate::base::files;
use crate::record::resolve;
use crate::report::{self, Format};

#[derive(Args)]
pub struct ReportArgs {
    /// md, html, sarif, json or csv [default: as the name of --output ends, or else md]
    #[arg(long, value_parser = parse_format)]
    format: Option<Format>,
    /// Write it to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Draft a disclosure of this finding, in Markdown, for you to send
    #[arg(long, value_name = "ID")]
    finding: Option<String>,
    /// For SARIF: the target's folder in its repository
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    source_root: String,
}

fn parse_format(name: &str) -> Result<Format, String> {
    match name.to_lowercase().as_str() {
        "markdown" => Ok(Format::Markdown),
        "htm" => Ok(Format::Html),
        _ => Format::from_str(name),
    }
}

impl ReportArgs {
    fn format(&self, wants_json: bool) -> Format {
        let name = self
            .output
            .as_ref()
            .map(|file| file.to_string_lossy().replace(".sarif.json", ".sarif"));
        let by_name = name.and_then(|name| parse_format(name.rsplit_once('.')?.1).ok());
        self.format.or(by_name).unwrap_or(if wants_json { Format::Json } else { Format::Markdown })
    }
}

pub fn report(context: &Context, args: &ReportArgs) -> Result<Exit> {
    let format = args.format(context.json);
    let mut hub = context.open_hub()?;
    hub.with_snapshot()?;
    let plan = hub.view().plan();
    let draft = match &args.finding {
        None => None,
        Some(prefix) => {
            let standing =
                &plan.findings[&resolve(prefix, "finding", plan.findings.keys().copied())?];
            let draft = report::disclosure(&hub, &plan, standing)?;
            let draft = match format {
                Format::Markdown => draft,
                Format::Json => format!("{:#}\n", json!({"id": standing.id, "draft": draft})),
                _ => {
                    return Err(bad_input!(
                        "a disclosure is md or json; leave out --finding for {format}"
                    ));
                }
            };
            if !(standing.state.counts() && standing.passed_gate()) {
                console::say(&format!(
                    "warning: this finding is {}; see why before you send it",
                    standing.state
                ));
            }
            let export = context.suggest(&format!("export {} DIR", standing.id.short()));
            console::say(&format!(
                "This is a draft, and nothing was sent. For a bundle to attach: {export}"
            ));
            Some(draft)
        }
    };
    let write = |out: &mut dyn Write| match &draft {
        Some(draft) => Ok(out.write_all(draft.as_bytes())?),
        None => report::document(&hub, &plan, format, &args.source_root, out),
    };
    match args.output.as_ref().filter(|file| file.as_os_str() != "-") {
        Some(file) => {
            files::write_with(file, write)?;
            console::say(&format!("Wrote {}", file.display()));
        }
        None => console::stream(matches!(format, Format::Json | Format::Sarif), write)?,
    }
    Ok(Exit::Done)
}
