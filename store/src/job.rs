//! A job's record.

use creditfleet_core::Credits;
use creditfleet_core::inbox::JobOptions;
use jiff::Timestamp;
use serde::Serialize;

use crate::fields::{Field, hash};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Redis knows no job of this name.
    #[default]
    Unknown,
    /// Tasks have come, but no start entry.
    Open,
    Starting,
    Refused,
    Running,
    Finished,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Open => "open",
            Self::Starting => "starting",
            Self::Refused => "refused",
            Self::Running => "running",
            Self::Finished => "finished",
        }
    }
}

impl Field for Stage {
    fn read(text: String) -> Self {
        let known = [Self::Open, Self::Starting, Self::Refused, Self::Running, Self::Finished];
        known.into_iter().find(|stage| stage.as_str() == text).unwrap_or_default()
    }
}

hash! {
    #[derive(Serialize)]
    pub struct Job {
        pub state: Stage,
        pub policy: String,
        pub series: String,
        pub deadline: Option<Timestamp>,
        #[serde(skip)]
        pub capped: bool,
        #[serde(skip)]
        pub max_credits: Credits,
        /// `admitted`, `degraded`, or why it was refused: `budget`, `count`, `malformed`, `ended`.
        pub verdict: String,
        pub verdict_text: String,
        /// The id of the latest start entry that has had its verdict.
        #[serde(skip)]
        pub decided_entry: String,
        /// `cancelled`, `deadline` or `expired`, if it was ended early.
        pub ending: String,
        /// Set aside by a `run` of another file.
        pub held: bool,
        pub created_at: Option<Timestamp>,
        pub admitted_at: Option<Timestamp>,
        pub finished_at: Option<Timestamp>,
        pub total: u64,
        /// Tasks without a result.
        pub open: u64,
        pub succeeded: u64,
        pub failed: u64,
        pub skipped: u64,
        pub rejected: u64,
        pub cancelled: u64,
        pub duplicates: u64,
        /// What its admitted tasks were planned to cost.
        pub cost: Credits,
        pub confirmed: Credits,
        pub unknown: Credits,
        #[serde(skip)]
        pub pot: Credits,
        #[serde(skip)]
        pub spare: Credits,
        #[serde(skip)]
        pub flying: Credits,
        /// The size of its largest task.
        #[serde(skip)]
        pub widest: u64,
    }
}

impl Job {
    pub fn options(&self) -> JobOptions {
        JobOptions {
            policy: self.policy.parse().unwrap_or_default(),
            series: Some(self.series.clone()).filter(|series| !series.is_empty()),
            deadline: self.deadline,
            max_credits: self.capped.then_some(self.max_credits),
        }
    }

    /// Where it stands, for people.
    pub fn stage(&self) -> &str {
        match self.state {
            _ if self.ending == "deadline" => "past its deadline",
            _ if !self.ending.is_empty() => &self.ending,
            Stage::Running if self.held => "set aside",
            stage => stage.as_str(),
        }
    }

    /// Tasks that have ended without data.
    pub fn unsuccessful(&self) -> u64 {
        self.failed + self.skipped + self.rejected + self.cancelled
    }

    pub fn done(&self) -> u64 {
        self.succeeded + self.unsuccessful()
    }

    pub fn reserved(&self) -> Credits {
        self.pot + self.spare + self.flying
    }
}
