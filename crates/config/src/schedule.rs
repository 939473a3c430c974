//! Jobs that recur.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use creditfleet_model::reuse::Reuse;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::task::Policy;
use creditfleet_model::{Credits, braces};
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::{FileFormat, Reading, Template, Writing};

/// A task file that is submitted at set times, as runs of one series.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub cron: Cron,
    pub timezone: TimeZone,
    pub file: PathBuf,
    pub reading: Reading,
    /// What its jobs' names begin with.
    pub job: String,
    pub series: String,
    pub policy: Policy,
    pub deadline: Option<Duration>,
    pub max_credits: Option<Credits>,
    pub reuse: Option<Reuse>,
    pub dry_run: bool,
    pub output: Option<Output>,
}

impl Schedule {
    /// Makes its paths relative to `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        self.file = folder.join(&self.file);
        if let Some(Template::File(path)) = &mut self.reading.template {
            *path = folder.join(&path);
        }
        self.output.iter_mut().for_each(|output| output.folder = folder.into());
    }

    /// The first run strictly after `time`. A set time that the clocks skip runs once they have
    /// changed, and one that they repeat runs once.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron.next_after(time, &self.timezone)
    }
}

/// Where each run's results go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// What `name` is relative to.
    folder: PathBuf,
    /// It may hold `{date}` and `{job}`.
    name: String,
    pub writing: Writing,
}

impl Output {
    /// The format is the one that `name` promises.
    pub(crate) fn new(name: &str, writing: Writing) -> Result<Self, String> {
        if filled(name, "", "").contains(['{', '}']) || name.ends_with('/') {
            let form = "a file's name, in which only {date} and {job} are filled in, such as out/{date}.csv";
            return Err(format!("`{}` must be {form}", excerpt(name)));
        }
        Ok(Self {
            folder: PathBuf::new(),
            name: name.into(),
            writing: Writing { format: FileFormat::of_path(Path::new(name))?, ..writing },
        })
    }

    pub(crate) fn collides_with(&self, other: &Self) -> bool {
        self.name == other.name && !self.name.contains("{job}")
    }

    /// The file of the run that was due `at`.
    pub fn path(&self, job: &str, at: Timestamp, timezone: &TimeZone) -> PathBuf {
        let date = timezone.to_datetime(at).date().to_string();
        self.folder.join(filled(&self.name, &date, &job.replace('/', "_")))
    }
}

fn filled(name: &str, date: &str, job: &str) -> String {
    /// No path is longer.
    const MAX_BYTES: usize = 4096;
    let filled = braces::fill(name, MAX_BYTES, |slot| {
        let found = [("date", date), ("job", job)].into_iter().find(|(name, _)| *name == slot.name);
        Ok(found.map(|(_, value)| value.into()))
    });
    filled.unwrap_or_else(|_| name.into())
}

/// A cron expression: five fields, or six with seconds first.
#[derive(Clone, PartialEq, Eq)]
pub struct Cron(Box<croner::Cron>);

impl Cron {
    fn next_after(&self, time: Timestamp, timezone: &TimeZone) -> Option<Timestamp> {
        // Runs fall on whole seconds, so that every coordinator names the same instant.
        let start = Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(timezone.clone());
        self.0.find_next_occurrence(&start, false).ok().map(|next| next.timestamp())
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `NoWildcard` keeps `30 2,14 * * *` from being paid for twice when the clocks go back.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.build().parse(text).map(|cron| Self(Box::new(cron))).map_err(|error| {
            format!("`{}` is not a cron expression such as `0 6 * * *`: {error}", excerpt(text))
        })?;
        match cron.next_after(Timestamp::UNIX_EPOCH, &TimeZone::UTC) {
            Some(_) => Ok(cron),
            None => Err(format!("`{}` names a day that never comes", excerpt(text))),
        }
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.as_str())
    }
}

impl fmt::Debug for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cron({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_runs_in_berlin(cron: &str, after: &str) -> [String; 2] {
        let (cron, berlin) = (cron.parse::<Cron>().unwrap(), TimeZone::get("Europe/Berlin").unwrap());
        let first = cron.next_after(after.parse().unwrap(), &berlin).unwrap();
        [first, cron.next_after(first, &berlin).unwrap()].map(|time| time.to_string())
    }

    #[test]
    fn a_skipped_time_runs_when_the_clocks_have_changed() {
        let runs = two_runs_in_berlin("30 2 * * *", "2026-03-28T12:00:00Z");
        assert_eq!(runs, ["2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]);
    }

    #[test]
    fn a_repeated_time_runs_once() {
        let runs = two_runs_in_berlin("30 2,14 * * *", "2026-10-24T20:00:00Z");
        assert_eq!(runs, ["2026-10-25T00:30:00Z", "2026-10-25T13:30:00Z"]);
    }

    #[test]
    fn seconds_are_optional_and_runs_fall_on_whole_ones() {
        let runs = two_runs_in_berlin("*/2 * * * * *", "2026-01-01T00:00:01.7Z");
        assert_eq!(runs, ["2026-01-01T00:00:02Z", "2026-01-01T00:00:04Z"]);
    }

    #[test]
    fn a_day_that_never_comes_is_refused() {
        assert!("0 0 30 2 *".parse::<Cron>().unwrap_err().contains("never"));
    }
}
