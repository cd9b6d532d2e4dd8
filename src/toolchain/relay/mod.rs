//! The proxy through which an installer in the sandbox reaches the user's package registries, and nothing else.
//!
//! It is the only port in the installer's network. It ends TLS itself, with a certificate authority that only
//! the installer trusts, so that it can allow downloads alone and add the user's credentials outside the
//! sandbox. Addresses stay as they are, so lockfiles need no rewriting.

mod authority;
mod forward;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

pub use forward::Upstream;

use super::Blocked;
use crate::base::files::{self, Scratch};
use crate::sandbox::{Job, Network, Sandbox};
use authority::Authority;
use forward::{Forwarder, Response, plain};

const MOST_CONNECTIONS: usize = 256;
const AUTHORITY_FILE: &str = "relay.pem";
const PROXY_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY http_proxy https_proxy";
const AUTHORITY_VARIABLES: &str =
    "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS";

/// A running relay. It shuts down when it is dropped.
pub struct Relay {
    network: Arc<Network>,
    port: u16,
    /// Holds the authority's certificate.
    folder: Scratch,
    forwarder: Arc<Forwarder>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Relay {
    pub fn start(sandbox: &Sandbox, upstreams: Vec<Upstream>) -> Result<Self> {
        let (network, folder) = (sandbox.network()?, sandbox.scratch()?);
        let forwarder = Arc::new(Forwarder::new(upstreams)?);
        let authority = Authority::new(forwarder.hosts())?;
        files::write(&folder.path().join(AUTHORITY_FILE), &authority.certificate)?;
        let listener = network.listen()?;
        let port = listener.local_addr()?.port();
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            TcpListener::from_std(listener)?
        };
        runtime.spawn(serve(listener, forwarder.clone(), Arc::new(authority)));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            runtime.block_on(stopped).ok();
            runtime.shutdown_background();
        });
        Ok(Self { network, port, folder, forwarder, running: Some((stop, thread)) })
    }

    /// The proxy's address, for a tool that does not read the usual variables.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The file of the certificate that a tool must trust, for one that does not read the usual variables.
    pub fn certificate(&self) -> std::path::PathBuf {
        self.folder.path().join(AUTHORITY_FILE)
    }

    /// Puts a job in the relay's network, and points the usual proxy and certificate variables at the relay.
    pub fn equip(&self, job: Job) -> Job {
        let job = job.network(&self.network).read(self.folder.path());
        let job = PROXY_VARIABLES.split(' ').fold(job, |job, name| job.env(name, self.url()));
        AUTHORITY_VARIABLES.split(' ').fold(job, |job, name| job.env(name, self.certificate()))
    }

    /// Names a registry that failed. Ask this when an installer has failed, since its own error may blame the project.
    pub fn outage(&self) -> Option<anyhow::Error> {
        self.forwarder.outage().map(Blocked::toolchain_missing)
    }

    /// Names a registry that failed, or else the hosts that were refused.
    /// A refused host may not be why an installer failed, so show this beside the installer's output.
    pub fn trouble(&self) -> Option<anyhow::Error> {
        self.outage().or_else(|| self.forwarder.refusals().map(Blocked::does_not_build))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

async fn serve(listener: TcpListener, forwarder: Arc<Forwarder>, authority: Arc<Authority>) {
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else { continue };
        stream.set_nodelay(true).ok();
        let (forwarder, authority, permit) =
            (forwarder.clone(), authority.clone(), Arc::new(permit));
        let service = service_fn(move |request: Request<Incoming>| {
            let (forwarder, authority, permit) =
                (forwarder.clone(), authority.clone(), permit.clone());
            async move {
                Ok::<_, Infallible>(match *request.method() {
                    Method::CONNECT => tunnel(request, forwarder, authority, permit),
                    _ => forwarder.forward(&request.uri().to_string(), request).await,
                })
            }
        });
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades(),
        );
    }
}

/// Answers `CONNECT` by serving the requests inside the tunnel itself. `permit` is held until the tunnel closes.
fn tunnel(
    request: Request<Incoming>,
    forwarder: Arc<Forwarder>,
    authority: Arc<Authority>,
    permit: impl Send + 'static,
) -> Response {
    let place = request.uri().to_string();
    // Some clients also tunnel plain HTTP.
    let mut origins = ["https", "http"].into_iter().map(|scheme| format!("{scheme}://{place}"));
    let Some(origin) = origins.find(|origin| forwarder.allows(origin)) else {
        return forwarder.refuse(request.uri().host().unwrap_or_default());
    };
    tokio::spawn(async move {
        let _permit = permit;
        let stream = hyper::upgrade::on(request).await?;
        let is_secure = origin.starts_with("https:");
        let service = service_fn(move |request: Request<Incoming>| {
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            let (url, forwarder) = (format!("{origin}{path}"), forwarder.clone());
            async move { Ok::<_, Infallible>(forwarder.forward(&url, request).await) }
        });
        if is_secure {
            let stream = authority.acceptor.accept(TokioIo::new(stream)).await?;
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?;
        } else {
            http1::Builder::new().serve_connection(stream, service).await?;
        }
        anyhow::Ok(())
    });
    plain(StatusCode::OK, "")
}
