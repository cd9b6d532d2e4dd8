use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use super::*;
use crate::sandbox::SandboxKind;

/// Starts a server that answers each request with `answer`, and returns its port and the requests' heads.
fn server(answer: String) -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (seen, requests)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            seen.send(head.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")).ok();
            write!(
                stream,
                "HTTP/1.1 {answer}\r\nconnection: close\r\ncontent-length: 4\r\n\r\nbody"
            )
            .ok();
        }
    });
    (port, requests)
}

/// Runs curl behind a relay to `registry`, and returns the status that it got and the relay's trouble.
fn curl(registry: &str, args: &[&str]) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::new(SandboxKind::Bwrap, folder.path(), Vec::new()).unwrap();
    let relay = Relay::start(&sandbox, vec![Upstream::parse(registry).unwrap()]).unwrap();
    let job = Job::new("curl", folder.path(), Duration::from_secs(60));
    let job = job.args(["-s", "-o", "/dev/null", "-w", "%{http_code}"]).args(args);
    let status = sandbox.run(&relay.equip(job)).unwrap().stdout;
    (status, relay.trouble().map(|error| error.to_string()).unwrap_or_default())
}

#[test]
fn only_downloads_from_the_registry_pass_and_only_it_gets_the_login() {
    let (store, at_store) = server("200 OK".into());
    let (port, at_registry) =
        server(format!("302 Found\r\nlocation: http://127.0.0.1:{store}/file"));
    let (registry, file) =
        (format!("http://me:p%40ss@127.0.0.1:{port}/"), format!("http://127.0.0.1:{port}/a"));
    for tunnel in ["--no-proxytunnel", "--proxytunnel"] {
        assert_eq!(
            curl(&registry, &[tunnel, "-H", "x-leak: 1", &file]),
            ("200".into(), String::new())
        );
        let (first, second) = (at_registry.recv().unwrap(), at_store.recv().unwrap());
        assert!(
            first.contains("authorization: Basic bWU6cEBzcw==") && !first.contains("x-leak"),
            "{first}"
        );
        assert!(!second.contains("authorization"), "{second}");
    }
    assert_eq!(curl(&registry, &["-d", "source", &file]).0, "405");
    let (status, trouble) = curl(&registry, &[&format!("http://127.0.0.1:{store}/")]);
    assert!(status == "403" && trouble.contains("tried to reach 127.0.0.1"), "{status} {trouble}");
    assert!(at_registry.try_recv().is_err() && at_store.try_recv().is_err());
}

#[test]
fn a_registry_that_is_down_is_named_through_tls_too() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let registry = format!("https://localhost:{closed}");
    let (status, trouble) = curl(&registry, &[&registry]);
    assert!(
        status == "502" && trouble.contains(&format!("{registry} cannot be reached")),
        "{status} {trouble}"
    );
}
