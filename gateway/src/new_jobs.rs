//! `POST jobs`: a job within what its key allows.

use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use creditfleet_config::{Config, Reading, Target};
use creditfleet_files::tasks::{TaskFile, write_task};
use creditfleet_jobs::{Error, Fleet, Order, Submission, Submitted, apart};
use creditfleet_ledger::{FleetKey, JobKey};
use creditfleet_model::json::one_line;
use creditfleet_model::suggest::excerpt;
use creditfleet_model::tag::parse_tags;
use creditfleet_provider::profile::serving::{MAX_DEPTH, depth};

use crate::Shared;
use crate::access::Caller;
use crate::body::Limits;
use crate::refusal::{Code, Refusal, Refused};
use crate::terms::{priority_for, tags_for};

const BODY: Limits = Limits { bytes: 16 << 20, time: Duration::from_secs(60) };
const MAX_TASKS: usize = 100_000;
/// What the tasks may come to once `set`, `vary` and `then` have been given to each.
const MAX_EXPANDED_BYTES: usize = 256 << 20;
const AS_A_FILE: &str = "tasks.jsonl";

/// What Redis keeps beside the name of a job that this key has sent.
pub fn mark_of(key: &FleetKey) -> String {
    format!("key {}", key.id())
}

/// Send a job, or with `dry_run` only price it
#[utoipa::path(post, path = "/jobs", request_body = Order, responses(
    (status = 201, description = "The job has been started", body = Submitted),
    (status = 200, description = "A dry run, whatever its verdict", body = Submitted),
    (status = 400, description = "Something in it is wrong; the message has the place and the cause", body = Refused),
    (status = 402, description = "It was refused for want of credits", body = Refused),
    (status = 403, description = "It asks for what this key may not", body = Refused),
    (status = 409, description = "The name is taken", body = Refused),
    (status = 413, description = "It is over 16 MB or 100,000 tasks", body = Refused),
))]
pub async fn create_job(
    caller: Caller,
    State(shared): State<Arc<Shared>>,
    body: Body,
) -> Result<(StatusCode, Json<Submitted>), Refusal> {
    let (body, held) = shared.room.read(body, BODY).await?;
    let work = async move || {
        let (in_force, key, _held) = (shared.configs.current(), &caller.key, held);
        let order = parse(body)?;
        let file = within_terms(&read_tasks(&order, key, &in_force.config)?, key, &in_force.config)?;
        let fleet = Fleet { store: &shared.store, ledger: &shared.ledger, config: &in_force.config };
        let submitted = Submission {
            order: &order,
            file: &file,
            stem: &key.terms.name,
            mark: &mark_of(key),
            is_an_admins: key.terms.is_admin,
        }
        .make(fleet)
        .await?;
        if submitted.started {
            let job = JobKey { name: submitted.job.clone(), id: shared.store.job(&submitted.job).await?.id };
            // Redis says whose the job is for now, so the caller need not hear of this.
            if let Err(error) = shared.ledger.note_owner(&job, key).await {
                tracing::warn!("the owner of job {} could not be stored: {error}", job.name);
            }
            return Ok((StatusCode::CREATED, Json(submitted)));
        }
        if order.dry_run {
            Ok((StatusCode::OK, Json(submitted)))
        } else {
            Err(Code::Budget.because(submitted.message))
        }
    };
    apart(work)?.await
}

fn parse(body: Vec<u8>) -> Result<Order, Refusal> {
    let text = str::from_utf8(&body).map_err(|_| Code::BadRequest.because("the body is not UTF-8 text"))?;
    if depth(text) > MAX_DEPTH {
        return Err(Code::BadRequest.because(format!("the JSON is nested more than {MAX_DEPTH} deep")));
    }
    serde_json::from_str(text)
        .map_err(|error| Code::BadRequest.because(format!("the body is not a job: {}", excerpt_of(&error))))
}

/// The error may quote a name of any length.
fn excerpt_of(error: &serde_json::Error) -> String {
    error.to_string().chars().take(400).collect()
}

fn read_tasks(order: &Order, key: &FleetKey, config: &Config) -> Result<TaskFile, Refusal> {
    let mut reading =
        order.reading().and_then(|reading| reading.check().map(|()| reading)).map_err(Error::BadInput)?;
    check_size(order, &reading)?;
    if let Some(series) =
        order.series.as_ref().filter(|name| config.schedules.contains_key(*name) && !key.terms.is_admin)
    {
        return Err(Code::Forbidden.because(format!("the series `{series}` belongs to a schedule")));
    }
    // So that `until` finds the key's tags, and a task that names no priority has the key's.
    let tags = key.terms.tags.iter().map(|(name, value)| (Target::Tag(name.clone()), value.clone()));
    for (target, value) in tags.chain([(Target::Priority, key.terms.priority.to_string())]) {
        if !reading
            .set
            .iter()
            .map(|set| &set.0)
            .chain(reading.vary.iter().map(|vary| &vary.0))
            .any(|given| *given == target)
        {
            reading.set.push((target, value));
        }
    }
    let mut lines = String::new();
    for (task, number) in order.tasks.iter().zip(1..) {
        if !task.get().starts_with('{') {
            return Err(Code::BadRequest
                .because(format!("task {number}: `{}` is not a JSON object", excerpt(task.get()))));
        }
        lines.extend([&one_line(task.get()), "\n"]);
    }
    TaskFile::read_from(lines.as_bytes(), Path::new(AS_A_FILE), config, &reading).map_err(|error| {
        Code::BadRequest.because(match (error.line, error.file) {
            (Some(number), _) => format!("task {number}: {}", error.cause),
            (None, Some(_)) => format!("`tasks`: {}", error.cause),
            (None, None) => error.cause,
        })
    })
}

fn check_size(order: &Order, reading: &Reading) -> Result<(), Refusal> {
    let variants: usize = reading.vary.iter().map(|(_, values)| values.len()).product();
    let (count, own_bytes) =
        (order.tasks.len() * variants, order.tasks.iter().map(|task| task.get().len()).sum::<usize>());
    let longest = |values: &Vec<String>| values.iter().map(String::len).max().unwrap_or_default();
    let given = reading.set.iter().map(|(target, value)| target.to_string().len() + value.len());
    let given =
        given.chain(reading.vary.iter().map(|(target, values)| target.to_string().len() + longest(values)));
    let asked = reading.asked.then.iter().map(|then| then.to_json().len());
    if count > MAX_TASKS {
        Err(Code::TooLarge
            .because(format!("the job has {count} tasks, over the limit of {MAX_TASKS}; split it")))
    } else if own_bytes * variants + count * given.chain(asked).sum::<usize>() > MAX_EXPANDED_BYTES {
        Err(Code::TooLarge
            .because("with `set`, `vary` and `then`, the tasks come to over 256 MB; split the job"))
    } else {
        Ok(())
    }
}

/// The same tasks, with the key's tags and no higher priority than the key's.
fn within_terms(file: &TaskFile, key: &FleetKey, config: &Config) -> Result<TaskFile, Refusal> {
    let mut out = BufWriter::new(tempfile::tempfile().map_err(Error::Io)?);
    for task in file.tasks() {
        let mut task = task.map_err(Error::from)?;
        if !key.terms.is_admin && task.chain.as_ref().is_some_and(|chain| chain.ticket.is_some()) {
            return Err(
                Code::Forbidden.because("only an admin key may name a ticket, since it may be another's")
            );
        }
        let asked = task.tags.as_deref().map(parse_tags).transpose().map_err(Error::BadInput)?;
        task.tags = tags_for(key, asked.unwrap_or_default(), &config.budget.by_tag)?;
        task.priority = priority_for(key, Some(task.priority));
        write_task(&mut out, &task).map_err(Error::Io)?;
    }
    out.flush().and_then(|()| out.get_mut().rewind()).map_err(Error::Io)?;
    Ok(TaskFile::read_from(out.get_ref(), Path::new(AS_A_FILE), config, &Reading::default())
        .map_err(Error::from)?)
}
