//! What passes between the dashboard's threads.

use std::collections::BTreeMap;
use std::sync::mpsc;

use anyhow::Result;
use gix::ObjectId;
use hyper::StatusCode;
use hyper::body::Bytes;
use serde_json::json;
use tokio::sync::oneshot;

pub const HTML: &str = "text/html; charset=utf-8";
pub const TEXT: &str = "text/plain; charset=utf-8";

pub enum Message {
    Read(Address, oneshot::Sender<Reply>),
    /// A path, and the JSON that was posted to it.
    Write(String, Bytes, oneshot::Sender<Reply>),
    /// The branch's tip. The watcher waits until the sender is dropped, so that polls never pile up.
    Polled(Result<ObjectId>, mpsc::Sender<()>),
}

pub struct Address {
    pub path: String,
    query: BTreeMap<String, String>,
}

impl Address {
    pub fn of(uri: &hyper::Uri) -> Self {
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        Self { path: uri.path().to_owned(), query: query.into_owned().collect() }
    }

    /// Returns a query parameter, or an empty string if it is not given.
    pub fn get(&self, name: &str) -> &str {
        self.query.get(name).map_or("", |value| value.trim())
    }

    /// Returns the requested page number, counted from 1.
    pub fn page(&self) -> Option<usize> {
        self.get("page").parse().ok().filter(|page| *page > 0)
    }

    /// Returns the query string with only the parameters that `kept` accepts.
    pub fn query(&self, kept: impl Fn(&str) -> bool) -> String {
        let pairs = self.query.iter().filter(|(name, value)| kept(name) && !value.is_empty());
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

impl Reply {
    pub fn new(status: StatusCode, kind: &str, body: impl Into<Bytes>) -> Self {
        Self { status, headers: vec![("content-type", kind.to_owned())], body: body.into() }
    }

    pub fn json(data: &serde_json::Value) -> Self {
        Self::new(StatusCode::OK, "application/json", data.to_string())
    }

    /// Reports an action's outcome. An error is a message for the user, so it is sent with status 200.
    pub fn outcome(outcome: Result<serde_json::Value>) -> Self {
        Self::json(
            &outcome.unwrap_or_else(|error| json!({"ok": false, "message": format!("{error:#}")})),
        )
    }

    /// A file that the browser saves and does not show. The name must need no quoting.
    pub fn download(name: &str, body: impl Into<Bytes>) -> Self {
        Self::new(StatusCode::OK, "application/octet-stream", body)
            .with("content-disposition", format!("attachment; filename=\"{name}\""))
    }

    pub fn with(mut self, name: &'static str, value: String) -> Self {
        self.headers.push((name, value));
        self
    }
}
