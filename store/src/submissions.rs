//! What a command keeps about the files it has sent, so that the same command can resume.

use crate::{Result, Store};

/// As long as a job's name is taken.
const KEPT_SECONDS: u64 = 30 * 86_400;

impl Store {
    /// Notes that `job` is being sent from the file with this digest. Returns the digest of an
    /// earlier file for that job, which then stands.
    pub async fn claim_job(&self, job: &str, digest: &str) -> Result<Option<String>> {
        self.ask("SET", (self.keys().file(job), digest, "NX", "GET", "EX", KEPT_SECONDS)).await
    }

    pub async fn reclaim_job(&self, job: &str, digest: &str) -> Result<()> {
        self.ask("SET", (self.keys().file(job), digest, "EX", KEPT_SECONDS)).await
    }

    /// The job of an unfinished `run` of the file with this digest.
    pub async fn run_of(&self, digest: &str) -> Result<Option<String>> {
        self.ask("GET", self.keys().run(digest)).await
    }

    pub async fn remember_run(&self, digest: &str, job: &str) -> Result<()> {
        self.ask("SET", (self.keys().run(digest), job, "EX", KEPT_SECONDS)).await
    }

    pub async fn forget_run(&self, digest: &str) -> Result<()> {
        self.ask("DEL", self.keys().run(digest)).await
    }

    /// A held job keeps its reservation and sends nothing.
    pub async fn hold(&self, job: &str, held: bool) -> Result<()> {
        self.script("hold").with((job, held)).run().await
    }
}
