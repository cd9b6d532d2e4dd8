//! Reads the user's GOPROXY, and the logins that Go would send to it.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Url;

use crate::toolchain::relay::Upstream;

#[derive(Default)]
pub struct Proxies {
    /// The folders that `file://` entries name.
    pub folders: Vec<PathBuf>,
    pub upstreams: Vec<Upstream>,
    /// The GOPROXY for a job behind the relay. It has no logins.
    pub remote: String,
}

impl Proxies {
    /// `direct` is left out, since it would contact whichever hosts the target names.
    pub fn parse(setting: &str, netrc: &str) -> Result<Self> {
        let mut proxies = Self::default();
        for entry in setting.split_inclusive([',', '|']) {
            let address = entry.trim_end_matches([',', '|']).trim();
            if ["off", "direct"].contains(&address) {
                break;
            }
            let scheme = if address.contains("://") { "" } else { "https://" };
            let Ok(mut url) = Url::parse(&format!("{scheme}{address}")) else { continue };
            if url.scheme() == "file" {
                proxies.folders.extend(url.to_file_path().ok());
                continue;
            }
            if let Some((name, password)) = login(netrc, &url) {
                url.set_username(name).and(url.set_password(Some(password))).ok();
            }
            if matches!(url.host_str(), Some("127.0.0.1" | "[::1]")) {
                url.set_host(Some("localhost"))?;
            }
            let upstream = Upstream::parse(url.as_str())?;
            // Go never uses an HTTP proxy for a loopback address or for `localhost` in lower case.
            proxies.remote += &upstream.url.replacen("://localhost", "://LOCALHOST", 1);
            proxies.remote.push(if entry.ends_with('|') { '|' } else { ',' });
            proxies.upstreams.push(upstream);
        }
        proxies.remote.pop();
        Ok(proxies)
    }
}

/// The user's `.netrc`, or nothing.
pub fn netrc() -> String {
    let path = crate::base::dirs::named_by("NETRC", ".netrc");
    path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default()
}

/// Finds the name and password for an HTTPS address that has none of its own.
fn login<'a>(netrc: &'a str, url: &Url) -> Option<(&'a str, &'a str)> {
    let host = url.host_str().filter(|_| url.scheme() == "https" && url.username().is_empty())?;
    let words: Vec<&str> = netrc.split_whitespace().collect();
    let is_host = |name: &&str| [host, url.authority()].contains(name);
    let mut machines = words.split(|word| ["machine", "default"].contains(word));
    let machine = machines.find(|machine| machine.first().is_some_and(is_host))?;
    let value = |key| machine[1..].chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1]);
    value("login").zip(value("password"))
}

#[test]
fn logins_stay_outside_and_nothing_follows_direct() {
    let netrc =
        "machine other.invalid login x password y\nmachine b.invalid\n login me password pw\n";
    let setting = "https://u:p@a.invalid/go|b.invalid,file:///some%20where,http://127.0.0.1:9,direct,c.invalid";
    let proxies = Proxies::parse(setting, netrc).unwrap();
    assert_eq!(proxies.remote, "https://a.invalid/go|https://b.invalid/,http://LOCALHOST:9/");
    assert_eq!(proxies.folders, [PathBuf::from("/some where")]);
    let logins = Vec::from_iter(proxies.upstreams.iter().map(|one| one.authorization.as_deref()));
    assert_eq!(logins, [Some("Basic dTpw"), Some("Basic bWU6cHc="), None]);
    assert!(Proxies::parse("off", netrc).unwrap().upstreams.is_empty());
}
