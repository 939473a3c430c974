//! Reading an inbox entry, which any Redis client may have written.

mod fields;

use jiff::Timestamp;

use self::fields::{Fields, REPLAY_FIELD};
use crate::catalog::Catalog;
use crate::chain::Chain;
use crate::config::Extras;
use crate::quote::Quote;
use crate::reuse::{Fingerprint, Reuse};
use crate::row::Row;
use crate::suggest::excerpt;
use crate::task::{self, FullTask, Policy, Task};
use crate::window::Window;
use crate::{Credits, units};

const REPLAY_MARK: &str = "~replay-";

/// What a start entry says besides the number of tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobOptions {
    pub policy: Policy,
    pub series: Option<String>,
    pub deadline: Option<Timestamp>,
    pub max_credits: Option<Credits>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The entry's id in the stream.
    pub id: String,
    /// Empty for a task with no job.
    pub job: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// `named`: the producer gave the task's id, so it may be a repeat.
    Task {
        task: Task,
        named: bool,
        class: String,
    },
    /// `task` has as much as could be read. A malformed start entry does not count in its job.
    Malformed {
        task: Task,
        named: bool,
        why: String,
        counts: bool,
    },
    Start {
        count: u64,
        options: JobOptions,
    },
}

/// An entry with all that the coordinator reads of it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Arrival {
    pub entry: Entry,
    pub replay: Option<Replay>,
    /// It is malformed, by being over a limit.
    pub is_too_large: bool,
    /// The entry's own setting: a task's, or on a start entry the job's.
    pub reuse: Option<Reuse>,
    /// What a task says that its job's start entry will have.
    pub job_reuse: Option<Reuse>,
    pub answering: Answering,
    pub chain: Option<Box<Chain>>,
    pub row: Row,
    /// Of a task that is not malformed. Its class is in the entry.
    pub quote: Quote,
    /// The same for tasks that fall under the same allowances, and 0 for those under none.
    pub circle: u32,
}

/// Where a task's answer is to come from.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Answering {
    /// Its own call.
    #[default]
    Own,
    /// Its own call or a twin's.
    Shared(Fingerprint),
    /// The ledger.
    Stored(Fingerprint),
}

impl Answering {
    pub fn request(self) -> Option<Fingerprint> {
        match self {
            Self::Own => None,
            Self::Shared(request) | Self::Stored(request) => Some(request),
        }
    }
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    pub job: String,
    pub round: u32,
    /// `None` stands for the latest job of that name.
    pub id: Option<u64>,
}

impl Replay {
    /// The replay that has this name, if it is a replay's.
    pub fn named(name: &str) -> Option<Self> {
        let job = replayed_job(name)?;
        let round = name[job.len() + REPLAY_MARK.len()..].parse().ok().filter(|&round| round > 0)?;
        Some(Self { job: job.into(), round, id: None })
    }
}

/// The job under which `job`'s tasks are replayed for the `round`th time.
pub fn replay_name(job: &str, round: u32) -> String {
    format!("{job}{REPLAY_MARK}{round}")
}

/// The job that `name` replays, if it is a replay.
pub fn replayed_job(name: &str) -> Option<&str> {
    let (job, round) = name.rsplit_once(REPLAY_MARK)?;
    (!round.is_empty() && round.bytes().all(|byte| byte.is_ascii_digit())).then_some(job)
}

/// The tasks that share a price: an endpoint's, or those of its tasks whose payloads cost the same.
pub fn price_class(catalog: &Catalog, endpoint: &str, payload: &str) -> Result<String, String> {
    Ok(Quote::of(catalog, endpoint, payload, None)?.class)
}

/// A time (RFC 3339, Unix seconds or Unix milliseconds), or a duration from `now`.
pub fn parse_deadline(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let text = text.trim();
    let parsed = match text.parse::<i64>() {
        Ok(number @ 100_000_000_000..) => Timestamp::from_millisecond(number).ok(),
        Ok(number @ 1_000_000_000..) => Timestamp::from_second(number).ok(),
        Ok(_) => None,
        Err(_) => text.parse().ok().or_else(|| now.checked_add(units::parse_duration(text).ok()?).ok()),
    };
    // Scripts count microseconds exactly until the year 2255.
    parsed.filter(|at: &Timestamp| (1..1 << 53).contains(&at.as_microsecond())).ok_or_else(|| {
        format!(
            "deadline `{}` is neither a duration such as 2h nor a time such as 2030-04-12T06:00:00Z",
            excerpt(text)
        )
    })
}

impl Entry {
    /// `fields` has names and values by turns. What is wrong with an entry becomes its content.
    pub fn read(id: String, fields: &[Vec<u8>], catalog: &Catalog) -> Self {
        Arrival::read(id, fields, catalog).entry
    }
}

impl Arrival {
    pub fn read(id: String, fields: &[Vec<u8>], catalog: &Catalog) -> Self {
        let fields = Fields(fields);
        let is_start = fields.bytes("start").is_some();
        let job = fields.job();
        let (mut chain, mut quote) = (None, Quote::default());
        let content = job.clone().and_then(|job| match is_start {
            true => fields.start(&job, &id),
            false => {
                let (mut task, named) = fields.task(&id)?;
                chain = fields.chain(&mut task, catalog)?.map(Box::new);
                quote = Quote::of(catalog, &task.endpoint, &task.payload, chain.as_deref())?;
                Ok(Content::Task { task, named, class: std::mem::take(&mut quote.class) })
            }
        });
        let (reuse, job_reuse) = (fields.parsed("reuse"), fields.parsed("job_reuse"));
        let content = content.and_then(|content| reuse.clone().and(job_reuse.clone()).map(|_| content));
        let row = if is_start { Ok(Row::default()) } else { fields.row(&id) };
        let content = content.and_then(|content| row.as_ref().map(|_| content).map_err(String::clone));
        let content = content.unwrap_or_else(|why| fields.malformed(&id, why, !is_start));
        let job = job.unwrap_or_default();
        // Only the mark makes a replay, so that a user's job may have any name.
        let replay = fields.bytes(REPLAY_FIELD).and_then(|_| Replay::named(&job));
        Self {
            replay: replay.map(|replay| Replay { id: fields.parsed(REPLAY_FIELD).ok().flatten(), ..replay }),
            is_too_large: fields
                .bytes("payload")
                .is_some_and(|payload| payload.len() > task::MAX_PAYLOAD_BYTES),
            reuse: reuse.unwrap_or_default(),
            job_reuse: job_reuse.unwrap_or_default().filter(|_| !job.is_empty()),
            answering: Answering::Own,
            entry: Entry { id, job, content },
            chain,
            row: row.unwrap_or_default(),
            quote,
            circle: 0,
        }
    }

    /// A task that an answer has led to, which waits as the entry `id` of a lane.
    pub fn made(id: String, job: &str, job_reuse: Option<Reuse>, full: FullTask, catalog: &Catalog) -> Self {
        let FullTask { task, reuse, chain, row } = full;
        let (content, quote) = match Quote::of(catalog, &task.endpoint, &task.payload, chain.as_ref()) {
            Ok(quote) => (Content::Task { task, named: false, class: quote.class.clone() }, quote),
            Err(why) => (Content::Malformed { task, named: false, why, counts: true }, Quote::default()),
        };
        let entry = Entry { id, job: job.into(), content };
        Self { reuse, job_reuse, chain: chain.map(Box::new), row, quote, ..entry.into() }
    }

    /// Holds a task against the config's windows and allowances.
    pub fn under(mut self, extras: &Extras) -> Self {
        let Content::Task { task, named, .. } = &self.entry.content else { return self };
        self.circle = extras.allowances.circle_of(task.tags.as_deref());
        if let Err(why) = Window::check_all(&extras.windows, &self.quote) {
            self.entry.content = Content::Malformed { task: task.clone(), named: *named, why, counts: true };
            self.is_too_large = true;
        }
        self
    }

    /// Whether it has a ticket from an earlier round, which it polls first.
    pub fn ticket(&self) -> Option<&str> {
        self.quote.guide.as_ref()?.collect.as_ref().and(self.chain.as_ref()?.ticket.as_deref())
    }
}

/// An entry alone has no mark, so its name says whether it is of a replay.
impl From<Entry> for Arrival {
    fn from(entry: Entry) -> Self {
        Self {
            replay: Replay::named(&entry.job),
            is_too_large: false,
            reuse: None,
            job_reuse: None,
            answering: Answering::Own,
            chain: None,
            row: Row::default(),
            quote: Quote { later: Some(Credits::ZERO), ..Quote::default() },
            circle: 0,
            entry,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Priority;

    fn read(fields: &[&str]) -> Entry {
        let fields: Vec<_> = fields.iter().map(|field| field.as_bytes().to_vec()).collect();
        Entry::read("1900000000000-0".into(), &fields, &Catalog::parse("google/search: 1").unwrap())
    }

    fn why(fields: &[&str]) -> String {
        match read(fields).content {
            Content::Malformed { why, .. } => why,
            other => panic!("accepted as {other:?}"),
        }
    }

    #[test]
    fn a_task_without_an_id_takes_the_entrys() {
        let Content::Task { task, named, .. } = read(&["endpoint", "google/search", "payload", "{}"]).content
        else {
            panic!("not a task");
        };
        assert_eq!((&task.id[..], task.priority, named), ("1900000000000-0", Priority::P1, false));
    }

    #[test]
    fn each_fault_is_named() {
        assert!(why(&["endpoint", "google/serch", "payload", "{}"]).contains("`google/search`"));
        assert!(
            why(&["endpoint", "google/search", "payload", "{}", "jobb", "x"]).contains("did you mean `job`")
        );
        assert!(why(&["endpoint", "google/search"]).contains("no `payload`"));
        assert!(why(&["job", "a", "start", "many"]).contains("`many`"));
        assert!(why(&["job", "a", "start", "3", "policy", "degrad"]).contains("`degrade`"));
        assert!(why(&["start", "3"]).contains("needs a `job`"));
    }

    #[test]
    fn a_deadline_is_a_time_or_counts_from_the_entry() {
        for deadline in ["1h", "1900003600", "1900003600000", "2030-03-17T18:46:40Z"] {
            let Content::Start { options, .. } =
                read(&["job", "a", "start", "3", "deadline", deadline]).content
            else {
                panic!("{deadline} was refused");
            };
            assert_eq!(options.deadline.unwrap().as_second(), 1_900_003_600);
        }
        assert!(why(&["job", "a", "start", "3", "deadline", "60"]).contains("`60`"));
    }
}
