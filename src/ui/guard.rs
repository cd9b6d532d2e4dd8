//! Keeps other users of this machine, and other sites in the browser, away from the dashboard.

use anyhow::{Result, anyhow};
use hyper::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};

use super::message::{Address, HTML, Reply, TEXT};

/// The allowed host names, which DNS rebinding cannot produce. Any port is accepted, so that tunnels work.
const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub struct Guard {
    port: u16,
    token: String,
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|cause| anyhow!("cannot make a token: {cause}"))?;
        Ok(Self { port, token: format!("{:032x}", u128::from_le_bytes(bytes)) })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// Returns the reply for a request that is not authorised, or `None` if it may proceed.
    pub fn stop(&self, request: &Parts, address: &Address) -> Option<Reply> {
        let header =
            |name: HeaderName| request.headers.get(name).and_then(|value| value.to_str().ok());
        let refuse = |why: &'static str| Some(Reply::new(StatusCode::FORBIDDEN, TEXT, why));
        let host = header(HOST).unwrap_or_default();
        if !host
            .parse::<Authority>()
            .is_ok_and(|own| !host.contains('@') && LOOPBACK.contains(&own.host()))
        {
            return refuse("The dashboard answers only as 127.0.0.1 or localhost.\n");
        }
        let bearer = header(AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let has_bearer = bearer.is_some_and(|token| self.is_token(token));
        let is_own_origin = match request.headers.get(ORIGIN) {
            Some(origin) => *origin == format!("http://{host}"),
            None => request.method == Method::GET || has_bearer,
        };
        if !is_own_origin {
            return refuse("The dashboard takes requests only from its own pages.\n");
        }
        let is_read = request.method == Method::GET;
        // A browser sends a cookie to every port of a host, so the page's script holds the token instead.
        let is_navigation =
            request.headers.get("sec-fetch-mode").is_some_and(|mode| mode == "navigate");
        if is_read && is_navigation && !has_bearer {
            return Some(Reply::new(StatusCode::OK, HTML, include_str!("../../web/ui/enter.html")));
        }
        let is_known = has_bearer || (is_read && self.is_token(address.get("token")));
        (!is_known).then(|| {
            Reply::new(StatusCode::UNAUTHORIZED, HTML, include_str!("../../web/ui/locked.html"))
        })
    }

    /// Checks a token. BLAKE3 hashes are compared, since that takes constant time.
    fn is_token(&self, shown: &str) -> bool {
        blake3::hash(shown.as_bytes()) == blake3::hash(self.token.as_bytes())
    }
}
