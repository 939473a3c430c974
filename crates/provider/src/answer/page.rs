//! What one page shows: how many hits, whether one is what is sought, and how many cannot be told.

use creditfleet_model::chain::site::{Address, Site, destination};
use creditfleet_model::chain::{Operator, Until};
use creditfleet_model::json;
use creditfleet_model::json::Pointer;
use sha2::{Digest, Sha256};

use crate::catalog::hits::{Hits, Listed, contents};
use crate::catalog::paging::Paging;

const MAX_FOUND_CHARS: usize = 2048;

#[derive(Debug, Default)]
pub struct Page {
    pub count: u64,
    /// Two pages with the same links have the same.
    pub hash: u64,
    /// The hit's position on this page, from 1, and its link or value.
    pub found: Option<(u64, String)>,
    /// The hits that cannot be told: those above the one that was found, or else all.
    pub unread: u64,
}

/// A search of pages for one hit.
pub struct Search<'a> {
    pub until: &'a Until,
    pub hits: &'a Hits,
    pub paging: Option<&'a Paging>,
}

/// One hit, as far as it can be read.
struct Hit<'a> {
    json: &'a str,
    /// Whether it has anything at the pointer.
    has_value: bool,
    /// That value, unless it is a redirect that hides its target.
    value: Option<String>,
}

impl Page {
    /// A page in which nothing is sought.
    pub fn of_items(items: &[&str]) -> Self {
        Self { count: items.len() as u64, hash: hash(items), ..Self::default() }
    }
}

impl Search<'_> {
    /// `is_whole` unless the profile knows the reply to be flawed. The error says why the page proves nothing.
    pub fn read(&self, body: &str, is_whole: bool) -> Result<Page, String> {
        let Listed::Hits(items) = self.hits.listed(self.paging, body)? else {
            return Ok(Page::of_items(&[]));
        };
        let hits: Vec<_> = items.iter().map(|item| self.hit(item, self.pointers())).collect();
        let site = Site::parse(&self.until.value).ok();
        let verdicts: Vec<_> = hits.iter().map(|hit| self.judge(hit, site.as_ref())).collect();
        let unread = |verdicts: &[Option<bool>]| verdicts.iter().filter(|verdict| verdict.is_none()).count();
        let found = verdicts.iter().position(|verdict| *verdict == Some(true));

        let can_go_by_shown = self.until.is_a_rank() && hits.iter().any(|hit| self.shown(hit).is_some());
        if !hits.is_empty() && !hits.iter().any(|hit| hit.has_value) && !can_go_by_shown {
            let pointers: Vec<_> = self.pointers().iter().map(Pointer::to_string).collect();
            return Err(format!(
                "no item has {}. The first has {}",
                pointers.join(" or "),
                contents(items[0])
            ));
        } else if let Some(first) = verdicts.iter().position(Option::is_none)
            && 2 * unread(&verdicts) > hits.len()
        {
            return Err(format!(
                "the site of {} of its {} hits cannot be told, by their links or by `hits.shown` in the catalog. \
                 The first of them has {}",
                unread(&verdicts),
                hits.len(),
                contents(items[first])
            ));
        } else if !is_whole && found.is_none() {
            return Err(
                "the provider sent only part of the results, and that part lacks what is sought".into()
            );
        }
        let links: Vec<_> = items.iter().map(|item| self.identity(item)).collect();
        Ok(Page {
            found: found.map(|index| {
                let text = hits[index].value.clone().or_else(|| self.shown(&hits[index])).unwrap_or_default();
                (index as u64 + 1, text.chars().take(MAX_FOUND_CHARS).collect())
            }),
            unread: unread(&verdicts[..found.unwrap_or(verdicts.len())]) as u64,
            ..Page::of_items(&Vec::from_iter(links.iter().map(String::as_str)))
        })
    }

    fn pointers(&self) -> &[Pointer] {
        self.until.at.as_ref().map_or(&self.hits.link, std::slice::from_ref)
    }

    /// Whether what is compared is the hit's link, so that a hit without one might be what is sought.
    fn goes_by_link(&self) -> bool {
        self.until.operator == Operator::Host || self.pointers().iter().any(|at| self.hits.link.contains(at))
    }

    fn hit<'a>(&self, json: &'a str, pointers: &[Pointer]) -> Hit<'a> {
        let text = pointers.iter().find_map(|at| text_at(at, json));
        Hit { json, has_value: text.is_some(), value: text.and_then(|text| destination(&text)) }
    }

    fn shown(&self, hit: &Hit) -> Option<String> {
        text_at(self.hits.shown.as_ref()?, hit.json)
    }

    /// Whether the hit is what is sought, if that can be told. `site` is the value of `until`, if that reads as one.
    fn judge(&self, hit: &Hit, site: Option<&Site>) -> Option<bool> {
        let Until { operator, value: sought, .. } = self.until;
        if !hit.has_value && (self.hits.link_optional || !self.goes_by_link()) {
            return Some(false);
        }
        let shown = || Address::of_shown(&self.shown(hit)?);
        let matches = |text: &str| match operator {
            Operator::Is => text.trim().to_lowercase() == *sought,
            _ => text.to_lowercase().contains(sought),
        };
        match (operator, &hit.value) {
            (Operator::Host, link) => site?.has(&link.as_deref().and_then(Address::of_link).or_else(shown)?),
            (_, Some(value)) => Some(matches(value)),
            (_, None) if matches(&self.shown(hit)?.replace(" › ", "/")) => Some(true),
            // What is not shown is in the path, so only its host can rule a hit out.
            (_, None) => {
                let is_elsewhere =
                    shown().map(|shown| site.is_some_and(|site| !site.is_on_the_host_of(&shown)))?;
                (is_elsewhere || !sought.contains('/')).then_some(false)
            }
        }
    }

    /// What tells a hit from another. A redirect is made anew for each reply, so it does not.
    fn identity(&self, item: &str) -> String {
        let links = match self.hits.link.is_empty() && self.until.operator == Operator::Host {
            true => self.pointers(),
            false => &self.hits.link,
        };
        let hit = self.hit(item, links);
        let title = || text_at(self.hits.title.as_ref()?, item);
        let as_shown = || title().into_iter().chain(self.shown(&hit)).reduce(|title, shown| title + &shown);
        hit.value.clone().or_else(as_shown).unwrap_or_else(|| item.into())
    }
}

fn text_at(at: &Pointer, json: &str) -> Option<String> {
    Some(json::unquote(at.find(json)?).into_owned()).filter(|text| !text.trim().is_empty())
}

pub fn hash(texts: &[&str]) -> u64 {
    let hash =
        texts.iter().fold(Sha256::new(), |hash, text| hash.chain_update(text).chain_update([0])).finalize();
    u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}
