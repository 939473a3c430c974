//! Which site a hit belongs to, by its link or by what the search page shows of it.

use url::{Host, Url};

use crate::suggest::excerpt;

/// Search engines' own addresses that stand for another site's: how the host begins, and how the path does.
const REDIRECTS: [(&str, &[&str]); 7] = [
    ("google.", &["goto", "url", "aclk", "interstitial", "imgres", "search", "shopping"]),
    ("news.google.", &["articles", "read", "rss"]),
    ("translate.google.", &["translate"]),
    ("bing.com", &["ck", "aclick"]),
    ("duckduckgo.com", &["l"]),
    ("baidu.com", &["link"]),
    ("r.search.yahoo.com", &[]),
];
/// The parameters in which a redirect may spell out its target.
const TARGETS: [&str; 6] = ["url", "q", "u", "uddg", "adurl", "imgrefurl"];
/// A link with no host is on the search page's own.
const SEARCH_PAGE: &str = "https://www.google.com";
const MOST_HOPS: usize = 3;

/// What is looked for: a domain with all that is below it, or one folder of a host.
#[derive(Debug, PartialEq, Eq)]
pub struct Site {
    host: String,
    folder: Vec<String>,
}

/// What is known of a hit's address.
#[derive(Debug)]
pub struct Address {
    host: String,
    /// The start of its path.
    path: Vec<String>,
    is_whole: bool,
}

impl Site {
    pub fn parse(typed: &str) -> Result<Self, String> {
        let url = url_of(typed.trim().trim_start_matches("sc-domain:").trim_start_matches(['*', '.']));
        let address = url.as_ref().and_then(Address::of).filter(|address| address.host.contains('.'));
        match address {
            None => Err(format!("`{}` is not a domain; write it like example.com", excerpt(typed))),
            Some(address) if !address.path.is_empty() && url.is_some_and(|url| url.query().is_some()) => Err(
                format!("`{}` has a query; name a site or a folder, like example.com/shop", excerpt(typed)),
            ),
            Some(Address { host, path, .. }) => Ok(Self { host, folder: path }),
        }
    }

    /// `None` if too little is known of the address.
    pub fn has(&self, address: &Address) -> Option<bool> {
        if self.folder.is_empty() || address.host != self.host {
            let below = address.host.strip_suffix(&self.host).filter(|_| self.folder.is_empty());
            return Some(below.is_some_and(|sub| sub.is_empty() || sub.ends_with('.')));
        }
        let agrees = self.folder.iter().zip(&address.path).all(|(ours, its)| ours == its);
        match address.path.len() >= self.folder.len() {
            false if agrees && !address.is_whole => None,
            reaches => Some(agrees && reaches),
        }
    }

    pub fn is_on_the_host_of(&self, address: &Address) -> bool {
        address.host.ends_with(&self.host)
    }
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.host)?;
        self.folder.iter().try_for_each(|step| write!(f, "/{step}"))
    }
}

impl Address {
    /// Of a URL, with or without its scheme.
    pub fn of_link(link: &str) -> Option<Self> {
        Self::of(&url_of(link)?).filter(|address| address.host.contains('.'))
    }

    /// Of a domain, or of a breadcrumb such as `https://www.example.com › shop › …`. A search page shows other things
    /// there too, such as `10K+ followers`. It shortens a path, and may put titles in place of its steps.
    pub fn of_shown(shown: &str) -> Option<Self> {
        let is_as_written = |step: &&str| !step.contains(['…', ' ']) && !step.contains("...");
        let (_, bare) = shown.split_once("://").unwrap_or(("", shown));
        let steps: Vec<_> = bare.split(['›', '>', '/']).map(str::trim).take_while(is_as_written).collect();
        let url = url_of(&steps.join("/"))?;
        let Host::Domain(host) = url.host()? else { return None };
        let (_, ending) = host.trim_end_matches('.').rsplit_once('.')?;
        let is_a_domain = ending.len() > 1 && ending.starts_with(|letter: char| letter.is_ascii_alphabetic());
        Some(Self { is_whole: false, ..Self::of(&url).filter(|_| is_a_domain)? })
    }

    fn of(url: &Url) -> Option<Self> {
        let host = url.host_str()?.trim_end_matches('.').to_lowercase();
        let path = url.path().split('/').filter(|step| !step.is_empty()).map(str::to_lowercase).collect();
        Some(Self { host: host.strip_prefix("www.").unwrap_or(&host).into(), path, is_whole: true })
    }

    fn is_a_redirect(&self) -> bool {
        let leads_on =
            |starts: &[&str]| self.path.first().is_some_and(|first| starts.contains(&first.as_str()));
        REDIRECTS
            .iter()
            .any(|(host, starts)| self.host.starts_with(host) && (starts.is_empty() || leads_on(starts)))
    }
}

/// The text itself, unless it is a search engine's redirect. Then it is the target, if the redirect spells that out.
pub fn destination(text: &str) -> Option<String> {
    let mut link = text.to_owned();
    for _ in 0..MOST_HOPS {
        let url = url_of(&link).or_else(|| Url::parse(&format!("{SEARCH_PAGE}{link}")).ok());
        let Some(url) = url.filter(|url| Address::of(url).is_some_and(|at| at.is_a_redirect())) else {
            return Some(link);
        };
        let mut targets = url.query_pairs().filter(|(name, _)| TARGETS.contains(&&name[..]));
        link = targets
            .find(|(_, value)| value.starts_with("http://") || value.starts_with("https://"))?
            .1
            .into();
    }
    None
}

fn url_of(text: &str) -> Option<Url> {
    let text = text.trim();
    let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '.']));
    match text.strip_prefix("//") {
        _ if has_scheme => Url::parse(text).ok(),
        None if text.starts_with('/') => None,
        rest => Url::parse(&format!("https://{}", rest.unwrap_or(text))).ok(),
    }
}
