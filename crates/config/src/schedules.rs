//! `schedules`, as they are written. A schedule takes the flags of `run` as its keys.

mod lists;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use creditfleet_model::chain::{Asked, Until, parse_pages};
use creditfleet_model::job::TWO_CAPS;
use creditfleet_model::task::check_name;
use jiff::tz::TimeZone;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use self::lists::{FollowUp, Names, Pairs, Variants};
use super::values::{self, credits, duration};
use super::written::{Place, Value, read, section};
use super::{FileFormat, Reading, Template, Writing};
use crate::schedule::{Output, Schedule};

/// A run's job is named by this and its time, within the limit on names.
const MAX_STEM_BYTES: usize = 200;

section!(Entry {
    name, cron, timezone, file, endpoint, job, series, policy, deadline, max_credits, max_cost, reuse, dry_run, sheet, template,
    steps, pages, until, rank, each, limit, output, rows, ranks, full_every, keep, queued;
    map: Pairs, set: Pairs, vary: Variants, then: FollowUp, with: Pairs, columns: Names
});

/// Written as a map from name to entry, or as a list of entries that each have a `name`.
#[derive(Default)]
pub(super) struct Schedules(Vec<(Option<String>, Spanned<Entry>)>);

/// One schedule, with what its errors need.
struct Named {
    name: String,
    place: Place,
    entry: Entry,
}

impl Schedules {
    pub(super) fn check(self, timezone: &TimeZone) -> Result<BTreeMap<String, Schedule>, String> {
        let mut schedules = BTreeMap::<String, Schedule>::new();
        for (name, Spanned { value: entry, referenced, .. }) in self.0 {
            let at = |cause: String| format!("line {}: {cause}", referenced.line());
            let name = name.or(read("name", &entry.name, values::text)?);
            let name = name.ok_or_else(|| at("a schedule needs a `name`".into()))?;
            let place = Place { key: format!("schedules.{name}"), line: referenced.line() };
            let named = Named { name: stem("schedule", &name).map_err(at)?, place, entry };
            let schedule = named.schedule(timezone)?;
            for (other, theirs) in &schedules {
                let outputs = theirs.output.as_ref().zip(schedule.output.as_ref());
                if *other == name {
                    return Err(at(format!("two schedules are named `{name}`")));
                } else if theirs.job == schedule.job {
                    return Err(named
                        .place
                        .error(format!("its jobs would have the names of `{other}`'s; change `job`")));
                } else if outputs.is_some_and(|(theirs, ours)| theirs.collides_with(ours)) {
                    return Err(named
                        .place
                        .error(format!("it would overwrite the output of `{other}`; change `output`")));
                }
            }
            schedules.insert(name, schedule);
        }
        Ok(schedules)
    }
}

fn stem(what: &str, name: &str) -> Result<String, String> {
    check_name(what, name)?;
    match name.len() <= MAX_STEM_BYTES {
        true => Ok(name.into()),
        false => Err(format!("a {what}'s name must be at most {MAX_STEM_BYTES} bytes long")),
    }
}

impl Named {
    fn each<T>(
        &self,
        key: &str,
        list: Option<&[String]>,
        check: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let items = list.into_iter().flatten().map(|item| check(item.trim()));
        items.collect::<Result<_, _>>().map_err(|cause| self.place.error(format!("{key}: {cause}")))
    }

    fn schedule(&self, timezone: &TimeZone) -> Result<Schedule, String> {
        let entry = &self.entry;
        let needs = |key: &str| format!("line {}: schedule `{}` needs a `{key}`", self.place.line, self.name);
        let cron = self.place.read("cron", &entry.cron, str::parse)?.ok_or_else(|| needs("cron"))?;
        let file = self.place.read("file", &entry.file, values::path)?.ok_or_else(|| needs("file"))?;
        let named = |key, value| {
            Ok::<_, String>(self.place.read(key, value, |name| stem(key, name))?.unwrap_or(self.name.clone()))
        };
        Ok(Schedule {
            cron,
            timezone: self
                .place
                .read("timezone", &entry.timezone, values::timezone)?
                .unwrap_or_else(|| timezone.clone()),
            reading: self.reading()?,
            job: named("job", &entry.job)?,
            series: named("series", &entry.series)?,
            policy: self.place.read("policy", &entry.policy, str::parse)?.unwrap_or_default(),
            deadline: self.place.read("deadline", &entry.deadline, duration(1))?,
            max_credits: self.place.read("max_credits", &entry.max_credits, credits)?,
            max_cost: self.place.read("max_cost", &entry.max_cost, |text| match entry.max_credits {
                Some(_) => Err(TWO_CAPS.into()),
                None => text.parse(),
            })?,
            reuse: self.place.read("reuse", &entry.reuse, str::parse)?,
            full_every: self.place.read("full_every", &entry.full_every, duration(0))?,
            dry_run: self.place.read("dry_run", &entry.dry_run, values::switch)?.unwrap_or_default(),
            output: self.output(&file)?,
            file,
        })
    }

    fn reading(&self) -> Result<Reading, String> {
        let entry = &self.entry;
        let reading = Reading {
            endpoint: self.place.read("endpoint", &entry.endpoint, values::text)?,
            map: self.each("map", entry.map.as_deref(), Reading::parse_map)?,
            set: self.each("set", entry.set.as_deref(), Reading::parse_set)?,
            vary: self.each("vary", entry.vary.as_deref(), Reading::parse_vary)?,
            sheet: self.place.read("sheet", &entry.sheet, values::text)?,
            template: self.place.read("template", &entry.template, values::path)?.map(Template::File),
            steps: self.place.read("steps", &entry.steps, values::path)?.map(Template::File),
            sample: None,
            queued: self.place.read("queued", &entry.queued, values::switch)?.unwrap_or_default(),
            asked: self.asked()?,
            keep: self.place.read("keep", &entry.keep, values::switch)?.unwrap_or_default(),
        };
        reading.check().map_err(|cause| self.place.error(cause))?;
        Ok(reading)
    }

    fn asked(&self) -> Result<Asked, String> {
        let entry = &self.entry;
        let with = self.each("with", entry.with.as_deref(), Reading::parse_with)?;
        let (each, limit) = (
            self.place.read("each", &entry.each, values::text)?,
            self.place.read("limit", &entry.limit, values::text)?,
        );
        let then = match &entry.then {
            Some(FollowUp::Endpoint(endpoint)) => {
                Some(Reading::follow_up(endpoint, &with, each.as_deref(), limit.as_deref()))
            }
            _ if !with.is_empty() || each.or(limit).is_some() => {
                Some(Err("`with`, `each` and `limit` go with a `then` that names an endpoint".into()))
            }
            Some(FollowUp::Whole(then)) => Some(serde_json::Value::from(then.clone()).to_string().parse()),
            None => None,
        };
        let until = self.place.read("until", &entry.until, str::parse)?;
        let rank = self.place.read("rank", &entry.rank, Until::rank)?;
        Ok(Asked {
            pages: self.place.read("pages", &entry.pages, parse_pages)?,
            until: Until::one_of(until, rank).map_err(|cause| self.place.error(cause))?,
            then: then.transpose().map_err(|cause| self.place.error(cause))?,
            wants_hits: self.place.read("rows", &entry.rows, values::text)?.as_deref() == Some(Writing::HITS),
        })
    }

    fn output(&self, input: &Path) -> Result<Option<Output>, String> {
        let entry = &self.entry;
        let writing = Writing {
            format: FileFormat::default(),
            rows: self.place.read("rows", &entry.rows, values::text)?,
            columns: self.each("columns", entry.columns.as_deref(), values::text)?,
            ranks: self.place.read("ranks", &entry.ranks, values::switch)?.unwrap_or_default(),
        };
        writing.check().map_err(|cause| self.place.error(cause))?;
        let shown = writing.clone().of_a_rank_job(entry.rank.is_some());
        let check = |name: &str| match Path::new(name) == input {
            true => Err("it names the task file itself, which would be overwritten".into()),
            false => Output::new(name, shown.clone()),
        };
        match self.place.read("output", &entry.output, check)? {
            None if writing != Writing::default() => Err(self
                .place
                .error("`rows`, `ranks` and `columns` need an `output`, such as out/{date}.csv")),
            output => Ok(output),
        }
    }
}

impl<'de> Deserialize<'de> for Schedules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Schedules {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("schedules by name, or a list of them")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, entry)) = map.next_entry()? {
            self.0.push((Some(name), entry));
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(entry) = list.next_element()? {
            self.0.push((None, entry));
        }
        Ok(self)
    }
}
