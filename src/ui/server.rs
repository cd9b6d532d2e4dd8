//! The dashboard's HTTP side.

use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::Result;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::timeout;

use super::message::{Address, Message, Reply, TEXT};
use super::{Guard, Rerun};
use crate::report::STYLE;

const LARGEST_BODY: usize = 1 << 20;
const MOST_CONNECTIONS: usize = 128;
const LONGEST_WAIT: Duration = Duration::from_secs(25);
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLESHEET: &str = "text/css; charset=utf-8";

const ASSETS: [(&str, &str, &str); 9] = [
    ("/style.css", STYLESHEET, STYLE),
    ("/ui.css", STYLESHEET, include_str!("../../web/ui/ui.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../../web/ui/icon.svg")),
    ("/theme.js", SCRIPT, include_str!("../../web/ui/theme.js")),
    ("/enter.js", SCRIPT, include_str!("../../web/ui/enter.js")),
    ("/page.js", SCRIPT, include_str!("../../web/ui/page.js")),
    ("/live.js", SCRIPT, include_str!("../../web/ui/live.js")),
    ("/triage.js", SCRIPT, include_str!("../../web/ui/triage.js")),
    ("/editor.js", SCRIPT, include_str!("../../web/ui/editor.js")),
];

/// Security headers. Even if some text escaped as markup, it could not run a script or load anything.
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Server {
    pub guard: Guard,
    pub rerun: Rerun,
    pub to_handler: mpsc::Sender<Message>,
    /// A counter that changes whenever any page may have changed.
    pub pulses: watch::Receiver<u64>,
}

pub fn start(listener: std::net::TcpListener, server: Server) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    std::thread::spawn(move || runtime.block_on(accept(listener, Arc::new(server))));
    Ok(())
}

async fn accept(listener: TcpListener, server: Arc<Server>) {
    let seats = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else { continue };
        stream.set_nodelay(true).ok();
        let server = server.clone();
        let service = hyper::service::service_fn(move |request| {
            let server = server.clone();
            async move { Ok::<_, Infallible>(response(server.answer(request).await)) }
        });
        tokio::spawn(async move {
            // The timer ends connections that stay silent.
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service)
                .await
                .ok();
            drop(seat);
        });
    }
}

fn response(reply: Reply) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(reply.body));
    *response.status_mut() = reply.status;
    let own = reply.headers.iter().map(|(name, value)| (*name, value.as_str()));
    for (name, value) in HEADERS.into_iter().chain(own) {
        response.headers_mut().extend(
            value.parse().ok().map(|value| (hyper::header::HeaderName::from_static(name), value)),
        );
    }
    response
}

impl Server {
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (head, body) = request.into_parts();
        let address = Address::of(&head.uri);
        // Assets need no token: they hold no audit data, and the page that asks for the token uses them.
        if let Some((_, kind, text)) = ASSETS.iter().find(|(path, ..)| *path == address.path) {
            return Reply::new(StatusCode::OK, kind, *text);
        }
        if let Some(reply) = self.guard.stop(&head, &address) {
            return reply;
        }
        match head.method {
            Method::GET if address.path == "/api/pulse" => {
                self.next_pulse(address.get("after")).await
            }
            Method::GET => self.ask(|reply| Message::Read(address, reply)).await,
            Method::POST => {
                match Limited::new(body, LARGEST_BODY).collect().await.map(|body| body.to_bytes()) {
                    Ok(body) if address.path == "/api/reproduce" => {
                        Reply::outcome(self.rerun.run(&body).await)
                    }
                    Ok(body) => self.ask(|reply| Message::Write(address.path, body, reply)).await,
                    Err(_) => Reply::new(
                        StatusCode::PAYLOAD_TOO_LARGE,
                        TEXT,
                        "The request is over the limit of 1 MiB.\n",
                    ),
                }
            }
            _ => Reply::new(StatusCode::METHOD_NOT_ALLOWED, TEXT, "Use GET or POST.\n"),
        }
    }

    async fn next_pulse(&self, after: &str) -> Reply {
        let mut pulses = self.pulses.clone();
        timeout(LONGEST_WAIT, pulses.wait_for(|pulse| pulse.to_string() != after)).await.ok();
        Reply::json(&json!({"pulse": *self.pulses.borrow()}))
    }

    async fn ask(&self, message: impl FnOnce(oneshot::Sender<Reply>) -> Message) -> Reply {
        let (reply, replied) = oneshot::channel();
        self.to_handler.send(message(reply)).ok();
        replied.await.unwrap_or_else(|_| {
            Reply::new(StatusCode::SERVICE_UNAVAILABLE, TEXT, "The dashboard is ending.\n")
        })
    }
}
