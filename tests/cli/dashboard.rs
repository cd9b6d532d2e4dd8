//! `ui`: its guards over plain HTTP, and its pages in Chromium, driven by the scripts in `tests/browser/`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::documents::HOSTILE;
use crate::world::{Background, HUB, NOTHING, Ran, World, hunter, in_project, text, wait_until};

struct Dashboard<'a> {
    world: &'a World,
    url: String,
    token: String,
    host: String,
    _process: Background,
}

impl<'a> Dashboard<'a> {
    fn start(world: &'a World, flags: &[&str]) -> Self {
        let mut shell = world.program("sh");
        shell.args(["-c", r#"exec "$@" > ui.json"#, "sh", env!("CARGO_BIN_EXE_stakeout")]);
        world.write("ui.json", "");
        let process = Background::start(
            shell.args(["ui", "--json", "--port", "0", "--poll", "100ms"]).args(flags),
        );
        wait_until("the dashboard", || world.read("ui.json").ends_with("}\n"));
        let said: Value = serde_json::from_str(&world.read("ui.json")).unwrap();
        let url = text(&said["url"]);
        Self {
            world,
            host: url.split('/').nth(2).unwrap().to_owned(),
            url,
            token: text(&said["token"]),
            _process: process,
        }
    }

    /// The whole response.
    fn request(&self, line: &str, headers: &[String], body: &str) -> String {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let (headers, length) = (headers.join("\r\n"), body.len());
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}").ok();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).ok();
        String::from_utf8_lossy(&response).into_owned()
    }

    fn as_owner(&self, line: &str, body: &str) -> String {
        self.request(
            line,
            &[format!("Host: {}", self.host), format!("Authorization: Bearer {}", self.token)],
            body,
        )
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let response = self.as_owner(&format!("POST {path}"), &body.to_string());
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    fn browse(&self, script: &str, given: &Value) {
        let mut node = self.world.program("node");
        node.args([
            &in_project(&format!("tests/browser/{script}.cjs")),
            &self.url,
            &given.to_string(),
        ]);
        node.env("NODE_PATH", in_project("target/tools/node/node_modules"))
            .env("STAKEOUT", env!("CARGO_BIN_EXE_stakeout"));
        Ran::of(&mut node).exits(0).says("every step passed");
    }
}

#[test]
fn only_the_token_from_this_machines_own_pages_gets_in() {
    let world = World::with_findings();
    let ui = Dashboard::start(&world, &[]);
    assert!(ui.host.starts_with("127.0.0.1:"));
    let (host, port) = (format!("Host: {}", ui.host), ui.host.split(':').nth(1).unwrap());
    let bearer = format!("Authorization: Bearer {}", ui.token);
    let cookie = format!("Cookie: stakeout-{port}={}", ui.token);
    let origin = |name: &str| format!("Origin: {name}");
    let accept = json!({"id": world.id("zero"), "call": "accept"}).to_string();
    for (line, headers, status) in [
        ("GET /findings", vec![host.clone()], 401),
        ("GET /api/pulse", vec![host.clone(), "Authorization: Bearer ".into()], 401),
        ("GET /report?format=json&token=wrong", vec![host.clone()], 401),
        ("POST /api/decide", vec![host.clone(), origin(&format!("http://{}", ui.host))], 401),
        ("GET /findings", vec![format!("Host: rebound.invalid:{port}"), bearer.clone()], 403),
        ("GET /findings", vec!["Host: localhost.rebound.invalid".into(), bearer.clone()], 403),
        ("GET /findings", vec![host.clone(), cookie], 401),
        ("POST /api/decide", vec![host.clone(), bearer.clone(), origin("null")], 403),
        ("POST /api/decide", vec![host.clone(), bearer.clone(), origin("http://127.0.0.1:1")], 403),
        ("GET /findings", vec![host.clone(), bearer.clone(), origin("http://site.invalid")], 403),
        ("GET /findings", vec!["Host: localhost:9000".into(), bearer.clone()], 200),
    ] {
        let response = ui.request(line, &headers, &accept);
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{line} {headers:?}: {response}"
        );
        assert_eq!(response.contains("divisor"), status == 200);
        assert!(response.contains("content-security-policy: default-src 'none'"));
    }
    assert_eq!(world.states_of(["zero"]), ["reproduced"]);

    let welcome = ui.request("GET /findings", &[host, "Sec-Fetch-Mode: navigate".into()], "");
    assert!(welcome.contains("/enter.js") && !welcome.contains("divisor"), "{welcome}");
    assert!(
        ui.as_owner("POST /api/decide", &" ".repeat((1 << 20) + 1)).starts_with("HTTP/1.1 413")
    );
    for (path, phrase) in [
        ("/findings/zz", "zz"),
        ("/findings?state=odd", "is not one of"),
        ("/campaign/nodes/absent", "has no node"),
        ("/tasks/0000000000", "task"),
        ("/report?format=pdf", "md, html"),
        ("/../Cargo.toml", "no page"),
    ] {
        let response = ui.as_owner(&format!("GET {path}"), "");
        assert!(
            response.starts_with("HTTP/1.1 404") && response.contains(phrase),
            "{path}: {response}"
        );
    }
    for path in [
        "/findings?page=18446744073709551615",
        "/history?page=18446744073709551615",
        "/campaign/nodes/hunt?page=0",
    ] {
        assert!(ui.as_owner(&format!("GET {path}"), "").starts_with("HTTP/1.1 200"), "{path}");
    }
    for name in [
        "../outside.md",
        "prompts/../../outside.md",
        "prompts/.hidden.md",
        "hub.git/config",
        "prompts/hunt.md/a.md",
        "scope.md",
    ] {
        assert_eq!(
            ui.post("/api/campaign/commit", &json!({"name": name, "contents": "x"}))["ok"],
            false,
            "{name}"
        );
    }
    world.run(&["ui", "--port", port]).exits(3).says("give another --port");
}

#[test]
fn a_remote_hub_is_followed_and_written_and_its_loss_is_shown() {
    let world = World::with_findings();
    let remote = format!("file://{}", world.absolute(HUB));
    let ui = Dashboard::start(&world, &["--hub", &remote]);
    let shows = |path: &str, phrase: &str| {
        wait_until(phrase, || ui.as_owner(&format!("GET {path}"), "").contains(phrase))
    };
    shows(&format!("/findings/{}", world.id("zero")), "class=\"line marked\"");
    world.run(&["pause", "--why", "for lunch"]).exits(0);
    shows("/", "for lunch");
    assert_eq!(
        ui.post("/api/decide", &json!({"id": world.id("zero"), "call": "accept"}))["ok"],
        true
    );
    assert_eq!(world.states_of(["zero"]), ["accepted"]);

    std::fs::rename(world.path(HUB), world.path("away")).unwrap();
    shows("/findings", "This may be out of date");
    std::fs::rename(world.path("away"), world.path(HUB)).unwrap();
    wait_until("the hub", || !ui.as_owner("GET /", "").contains("out of date"));
}

#[test]
fn findings_are_triaged_by_keyboard() {
    let world = World::with_findings();
    world.prepare_crash("blank", "no words", "tally.first_word(' ' if bad else 'a')");
    world.prepare_crash("count", "len of None", "tally.count_words('' if bad else 'a')");
    world.report(&["blank", "count"]);
    let ids = Value::Object(
        ["slash", "zero", "blank", "count"]
            .map(|name| (name.to_owned(), json!(world.id(name))))
            .into_iter()
            .collect(),
    );
    Dashboard::start(&world, &[]).browse("triage", &ids);
    assert_eq!(
        world.states_of(["slash", "zero", "blank", "count"]),
        ["accepted", "dismissed", "reproduced", "duplicate"]
    );
    assert_eq!(world.finding("zero")["decisions"][0]["why"], "callers add a guard");
    world.assert_sound();
}

#[test]
fn a_call_is_made_once_and_on_purpose_and_the_token_stays_on_its_port() {
    let world = World::with_findings();
    world.prepare_crash("blank", "no words", "tally.first_word(' ' if bad else 'a')");
    world.prepare_crash("count", "len of None", "tally.count_words('' if bad else 'a')");
    world.report(&["blank", "count"]);
    Dashboard::start(&world, &[]).browse("calls", &json!({}));
    world.assert_sound();
}

#[test]
fn an_edited_prompt_is_the_one_that_the_next_task_gets() {
    let world = World::with_hypotheses(1);
    Dashboard::start(&world, &[]).browse("editor", &json!({}));
    world.run(&hunter(&format!(r#"cat > "$STAKEOUT_OUT/prompt.md"; {NOTHING}"#), &[])).exits(0);
    assert!(
        world
            .hub_file(&world.hub_files("/prompt.md")[0])
            .contains("Mind the last byte of a frame.")
    );
    world.run(&["campaign", "check"]).exits(0).says("the same as the hub's");
    world.assert_sound();
}

#[test]
fn a_live_run_and_a_take_over_show_with_no_reload() {
    let world = World::with_hypotheses(2);
    world.write("signals/keep", "");
    Dashboard::start(&world, &[]).browse("live", &json!({"signals": world.absolute("signals")}));
}

#[test]
fn hostile_text_stays_text_on_every_page() {
    let world = World::with_hostile_finding();
    world.run(&["pause", "--why", HOSTILE]).exits(0);
    world.write(".stakeout/scope.md", HOSTILE);
    world.run(&["campaign", "apply"]).exits(0);
    world.run(&["report", "-o", "report.html"]).exits(0);
    let task = &world.finding(HOSTILE)["provenance"]["task"];
    Dashboard::start(&world, &[]).browse(
        "hostile",
        &json!({"text": HOSTILE, "task": task, "report": world.absolute("report.html")}),
    );
}
