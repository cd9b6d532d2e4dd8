//! Decides which requests of an installer are sent on, and sends them with the user's credentials.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderMap};
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use reqwest::{Body, Client, Url};

use crate::base::error::bad_input;
use crate::base::{text, url};

const SENT_HEADERS: &str = "accept accept-encoding range if-range user-agent";
const RETURNED_HEADERS: &str = "accept-ranges content-encoding content-length content-range content-type \
    last-modified retry-after";
const MOST_REFUSALS: usize = 10;

pub type Response = hyper::Response<Body>;

/// One of the user's registries. Any address of the same scheme, host and port can be read.
#[derive(Clone)]
pub struct Upstream {
    pub url: String,
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
}

impl Upstream {
    /// Takes an address that may hold a user name and a password, and moves those to `authorization`.
    pub fn parse(address: &str) -> Result<Self> {
        let mut url = parse(address)?;
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let login =
            Some(percent_decode_str(&login).collect::<Vec<u8>>()).filter(|login| login != b":");
        url.set_username("").and(url.set_password(None)).ok();
        let authorization = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        Ok(Self { url: url.into(), authorization })
    }
}

fn parse(address: &str) -> Result<Url> {
    let url = Url::parse(address).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| {
        bad_input!(
            "the registry `{}` is not an HTTP or HTTPS address",
            url::without_credentials(address)
        )
    })
}

pub struct Forwarder {
    client: Client,
    upstreams: Vec<(Url, Option<String>)>,
    problems: Mutex<Problems>,
}

#[derive(Default)]
struct Problems {
    /// Why the latest request for each address failed, if it did.
    failures: BTreeMap<Url, String>,
    refused: BTreeSet<String>,
}

pub fn plain(status: StatusCode, message: &str) -> Response {
    let mut response = Response::new(message.to_owned().into());
    *response.status_mut() = status;
    response
}

fn keep(headers: &HeaderMap, names: &str) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.split_whitespace().any(|one| one == *name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl Forwarder {
    pub fn new(upstreams: Vec<Upstream>) -> Result<Self> {
        let upstreams = upstreams.into_iter().map(|one| Ok((parse(&one.url)?, one.authorization)));
        // The client follows a registry's redirects, and drops the credentials when one leads to another host.
        let client = Client::builder().connect_timeout(Duration::from_secs(30));
        Ok(Self {
            client: client.read_timeout(Duration::from_mins(3)).referer(false).build()?,
            upstreams: upstreams.collect::<Result<_>>()?,
            problems: Mutex::default(),
        })
    }

    pub fn hosts(&self) -> Vec<String> {
        let hosts = self.upstreams.iter().filter_map(|(url, _)| url.host_str());
        hosts.map(|host| host.trim_matches(['[', ']']).to_owned()).collect()
    }

    pub fn allows(&self, address: &str) -> bool {
        Url::parse(address).is_ok_and(|url| self.upstream(&url).is_some())
    }

    /// The registry of the same origin whose path fits best, since one host can serve several with different logins.
    fn upstream(&self, url: &Url) -> Option<&(Url, Option<String>)> {
        let of_origin = self.upstreams.iter().filter(|(own, _)| own.origin() == url.origin());
        of_origin.max_by_key(|(own, login)| {
            (url.path().starts_with(own.path()).then_some(own.path().len()), login.is_some())
        })
    }

    fn problems(&self) -> MutexGuard<'_, Problems> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refuse(&self, host: &str) -> Response {
        let refused = &mut self.problems().refused;
        if refused.len() < MOST_REFUSALS {
            refused.insert(text::one_line(host, 100));
        }
        plain(StatusCode::FORBIDDEN, "stakeout's relay reaches only your own registries")
    }

    pub async fn forward(&self, address: &str, request: Request<Incoming>) -> Response {
        let Ok(Upstream { url, .. }) = Upstream::parse(address) else {
            return self.refuse(address);
        };
        let Ok(url) = Url::parse(&url) else { return self.refuse(address) };
        let Some((_, login)) = self.upstream(&url) else {
            return self.refuse(url.host_str().unwrap_or_default());
        };
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return plain(StatusCode::METHOD_NOT_ALLOWED, "stakeout's relay only downloads");
        }
        let outgoing = self.client.request(request.method().clone(), url.clone());
        let outgoing = outgoing.headers(keep(request.headers(), SENT_HEADERS));
        let outgoing =
            login.iter().fold(outgoing, |outgoing, login| outgoing.header(AUTHORIZATION, login));
        let answer = match outgoing.send().await {
            Ok(answer) => answer,
            Err(error) => {
                let cause = anyhow::Error::from(error.without_url());
                let why = format!("cannot be reached ({})", cause.root_cause());
                self.problems().failures.insert(url, why.clone());
                return plain(StatusCode::BAD_GATEWAY, &format!("the registry {why}"));
            }
        };
        let (status, headers) = (answer.status(), keep(answer.headers(), RETURNED_HEADERS));
        match status.as_u16() {
            401 => self
                .problems()
                .failures
                .insert(url, format!("does not accept your login ({status})")),
            429 | 500.. => self.problems().failures.insert(url, format!("answers {status}")),
            _ => self.problems().failures.remove(&url),
        };
        let mut response = Response::new(answer.into());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    pub fn outage(&self) -> Option<String> {
        let problems = self.problems();
        let (url, why) = problems.failures.first_key_value()?;
        let origin = url.origin().ascii_serialization();
        Some(format!(
            "the registry {origin} {why}; check it and your package manager's settings, and try again"
        ))
    }

    pub fn refusals(&self) -> Option<String> {
        let hosts = Vec::from_iter(self.problems().refused.clone()).join(", ");
        (!hosts.is_empty()).then(|| {
            format!(
                "the install tried to reach {hosts}, but it can reach only the registries in your package \
                 manager's settings; add the registry there, or put the dependency in the repository"
            )
        })
    }
}
