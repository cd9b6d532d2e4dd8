//! The user's package indexes and logins, from their settings of pip and uv. No file of the target counts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use serde::Deserialize;

use crate::base::{dirs, host, text};
use crate::toolchain::relay::Upstream;

const PYPI: &str = "https://pypi.org/simple";
const PYPI_FILES: &str = "https://files.pythonhosted.org/";
/// How pip chooses among several indexes, in uv's words.
const STRATEGY_OF_PIP: &str = "unsafe-best-match";

/// Each place is an address without credentials, or an absolute path.
#[derive(Default)]
pub struct Indexes {
    /// The indexes to search, with the default one last. With none, only `find_links` are searched.
    pub indexes: Vec<String>,
    pub find_links: Vec<String>,
    pub strategy: Option<String>,
    pub upstreams: Vec<Upstream>,
}

/// The settings of one tool from one source, under the names that `uv.toml` has for them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Settings {
    index: Vec<Index>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    find_links: Vec<String>,
    no_index: bool,
    index_strategy: Option<String>,
    pip: Option<Box<Settings>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Index {
    name: String,
    url: String,
    default: bool,
    /// Whether only the packages that name this index come from it.
    explicit: bool,
    format: String,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Indexes {
    pub fn of_user() -> Result<Self> {
        static LISTED: LazyLock<String> = LazyLock::new(pip_config);
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
        let mut all = vec![Settings::of_uv(&variable)];
        for path in uv_files(&variable) {
            let mut file: Settings = text::parse_toml(&read(&path), &path.to_string_lossy())?;
            all.extend(file.pip.take().map(|pip| *pip).into_iter().chain([file]));
        }
        all.push(Settings::of_pip(&LISTED, &variable));
        let netrc = dirs::named_by("NETRC", ".netrc").map(|path| read(&path));
        Self::combine(all, &netrc.unwrap_or_default(), &variable)
    }

    /// The earliest settings that name a default index decide it, and the other indexes of all are searched.
    fn combine(all: Vec<Settings>, netrc: &str, variable: Variables) -> Result<Self> {
        let (mut found, mut default) = (Self::default(), None);
        let has_index = !all.iter().any(|settings| settings.no_index);
        for settings in all {
            let unnamed = |url| Index { url, ..Index::default() };
            let main = settings.index_url.map(|url| Index { default: true, ..unnamed(url) });
            let extra = settings.extra_index_url.into_iter().map(unnamed);
            let flat = |url| Index { format: "flat".to_owned(), ..unnamed(url) };
            let links = settings.find_links.into_iter().map(flat);
            for index in settings.index.into_iter().chain(main).chain(extra).chain(links) {
                let is_flat = index.format == "flat";
                if !is_flat && (!has_index || (index.default && default.is_some())) {
                    continue;
                }
                match found.admit(&index, netrc, variable)? {
                    Some(place) if is_flat => found.find_links.push(place),
                    Some(place) if index.default => default = Some(place),
                    Some(place) if !index.explicit => found.indexes.push(place),
                    _ => {}
                }
            }
            found.strategy = found.strategy.or(settings.index_strategy);
        }
        if has_index && default.is_none() {
            found.upstreams.push(Upstream::parse(PYPI)?);
        }
        found.indexes.extend(has_index.then(|| default.unwrap_or(PYPI.to_owned())));
        if found.indexes.iter().any(|index| index.starts_with("https://pypi.org/")) {
            found.upstreams.push(Upstream::parse(PYPI_FILES)?);
        }
        Ok(found)
    }

    /// Lets the relay reach an index, and returns its place. Like pip, it skips a folder that is not there.
    fn admit(&mut self, index: &Index, netrc: &str, variable: Variables) -> Result<Option<String>> {
        let url = Url::parse(&index.url).ok();
        let Some(host) = url.as_ref().filter(|url| url.scheme() != "file").and_then(Url::host_str)
        else {
            let path = url.and_then(|url| url.to_file_path().ok());
            let path = path.unwrap_or_else(|| PathBuf::from(&index.url));
            return Ok((path.is_absolute() && path.exists()).then(|| path.display().to_string()));
        };
        let name = index.name.to_uppercase().replace(|one: char| !one.is_alphanumeric(), "_");
        let part = |part: &str| variable(&format!("UV_INDEX_{name}_{part}"));
        let named = part("PASSWORD").map(|word| (part("USERNAME").unwrap_or_default(), word));
        let login = named.or_else(|| netrc_login(netrc, host)).map(|(user, password)| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        // An address with only a user name leaves the password to be looked up.
        let has_password = url.as_ref().is_some_and(|url| url.password().is_some());
        let Upstream { url, authorization } = Upstream::parse(&index.url)?;
        let authorization = login.filter(|_| !has_password).or(authorization);
        self.upstreams.push(Upstream { url: url.clone(), authorization });
        Ok(Some(url))
    }

    /// The places that are on this machine.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.indexes.iter().chain(&self.find_links).map(Path::new).filter(|one| one.is_absolute())
    }
}

impl Settings {
    fn of_uv(variable: Variables) -> Self {
        let index = |word: &String| match word.split_once('=') {
            Some((name, url)) if !name.contains(':') => {
                Index { name: name.to_owned(), url: url.to_owned(), ..Index::default() }
            }
            _ => Index { url: word.clone(), ..Index::default() },
        };
        let main = variable("UV_DEFAULT_INDEX").map(|word| Index { default: true, ..index(&word) });
        Self {
            index: words(variable("UV_INDEX")).iter().map(index).chain(main).collect(),
            index_url: variable("UV_INDEX_URL"),
            extra_index_url: words(variable("UV_EXTRA_INDEX_URL")),
            find_links: words(variable("UV_FIND_LINKS").map(|list| list.replace(',', " "))),
            index_strategy: variable("UV_INDEX_STRATEGY"),
            ..Self::default()
        }
    }

    /// `listed` is what `pip config list` printed. The variables count even where there is no pip.
    fn of_pip(listed: &str, variable: Variables) -> Self {
        let listed: BTreeMap<_, _> = listed.lines().filter_map(|one| one.split_once('=')).collect();
        let setting = |name: &str| {
            let in_file = |section| listed.get(&*format!("{section}.{name}"));
            let in_file = || in_file("install").or_else(|| in_file("global"));
            variable(&format!("PIP_{}", name.to_uppercase().replace('-', "_")))
                .or_else(|| Some(in_file()?.trim_matches(['\'', '"']).replace("\\n", " ")))
        };
        let is_true = |word: String| ["1", "true", "yes", "on"].contains(&&*word.to_lowercase());
        let (extra, links) = (words(setting("extra-index-url")), words(setting("find-links")));
        Self {
            index_url: words(setting("index-url")).pop(),
            index_strategy: (!extra.is_empty()).then(|| STRATEGY_OF_PIP.to_owned()),
            extra_index_url: extra,
            find_links: links,
            no_index: setting("no-index").is_some_and(is_true),
            ..Self::default()
        }
    }
}

fn words(text: Option<String>) -> Vec<String> {
    text.unwrap_or_default().split_whitespace().map(String::from).collect()
}

/// What the user's pip says of its settings, or nothing if there is no pip.
fn pip_config() -> String {
    // pip runs from `/`, where no module of the target can shadow it.
    let mut pip = Command::new("python3");
    let listed = host::output(pip.args(["-E", "-m", "pip", "config", "list"]).current_dir("/"));
    String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned()
}

/// uv hides passwords when it shows its settings, so its files are read instead.
fn uv_files(variable: Variables) -> Vec<PathBuf> {
    if let Some(file) = variable("UV_CONFIG_FILE") {
        return vec![file.into()];
    }
    let folders = dirs::named_by("XDG_CONFIG_HOME", ".config").into_iter().chain(["/etc".into()]);
    let folders = folders.filter(|_| variable("UV_NO_CONFIG").is_none());
    folders.map(|folder| folder.join("uv/uv.toml")).collect()
}

/// The user name and password that a netrc file has for a host.
fn netrc_login(netrc: &str, host: &str) -> Option<(String, String)> {
    let lines = netrc.lines().filter(|line| !line.trim_start().starts_with('#'));
    let word = text::pattern(r#""([^"]*)"|(\S+)"#);
    let mut words =
        lines.flat_map(|line| word.captures_iter(line)).map(|one| one.extract::<1>().1[0]);
    let (mut logins, mut machine) = (BTreeMap::<_, (&str, &str)>::new(), None);
    while let Some(word) = words.next() {
        match word {
            "machine" => machine = words.next(),
            "default" => machine = None,
            "login" | "user" => logins.entry(machine).or_default().0 = words.next()?,
            "password" => logins.entry(machine).or_default().1 = words.next()?,
            _ => {}
        }
    }
    let (user, password) = logins.get(&Some(host)).or(logins.get(&None))?;
    Some((user.to_string(), password.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn logins(found: &Indexes) -> Vec<String> {
        let show = |Upstream { url, authorization }: &Upstream| {
            let login = authorization.as_ref().map_or("", |header| &header["Basic ".len()..]);
            format!("{url} {}", String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap())
        };
        found.upstreams.iter().map(show).collect()
    }

    #[test]
    fn the_settings_of_both_tools_are_combined_and_logins_stay_out_of_the_addresses() {
        let variables = BTreeMap::from([
            ("UV_INDEX", "my-own=https://a.test/simple"),
            ("UV_INDEX_MY_OWN_USERNAME", "ann"),
            ("UV_INDEX_MY_OWN_PASSWORD", "one"),
            ("PIP_FIND_LINKS", "/ /no/such/folder relative"),
        ]);
        let variable = |name: &str| variables.get(name).map(|value| value.to_string());
        let file = "[[index]]\nurl = 'https://b.test/simple'\ndefault = true\n\
            [[index]]\nurl = 'https://only.test/'\nexplicit = true";
        let listed = "global.index-url='https://unused.test/'\n\
            global.extra-index-url='https://hidden.test/'\n\
            install.extra-index-url='\\nhttps://cy:t%40o@c.test/'";
        let netrc = "# machine b.test\nmachine b.test\n  login bo password \"a b\"\nmachine c.test password x";
        let all = vec![
            Settings::of_uv(&variable),
            toml::from_str(file).unwrap(),
            Settings::of_pip(listed, &variable),
        ];
        let found = Indexes::combine(all, netrc, &variable).unwrap();
        assert_eq!(
            found.indexes,
            ["https://a.test/simple", "https://c.test/", "https://b.test/simple"]
        );
        assert_eq!(found.find_links, ["/"]);
        assert_eq!(
            logins(&found),
            [
                "https://a.test/simple ann:one",
                "https://b.test/simple bo:a b",
                "https://only.test/ ",
                "https://c.test/ cy:t@o"
            ]
        );
    }

    #[test]
    fn pypi_is_reached_unless_the_user_has_turned_indexes_off() {
        let of =
            |listed| Indexes::combine(vec![Settings::of_pip(listed, &|_| None)], "", &|_| None);
        assert_eq!(logins(&of("").unwrap()), [format!("{PYPI} "), format!("{PYPI_FILES} ")]);
        let none = of("global.no-index='true'\nglobal.index-url='https://a.test/'").unwrap();
        assert!(none.indexes.is_empty() && none.upstreams.is_empty());
    }
}
