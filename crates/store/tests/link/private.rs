use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use creditfleet_store::private::{PrivateRedis, PrivateRedisError};
use creditfleet_testkit::eventually;
use redis::InfoDict;
use tempfile::TempDir;

use crate::{ask, link};

const OWNER_FOLDER: &str = "OWNER_FOLDER";

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn socket(url: &str) -> &Path {
    Path::new(url.strip_prefix("redis+unix://").unwrap())
}

#[tokio::test]
async fn data_outlive_the_server_in_a_folder_of_any_name() {
    let temp = TempDir::new().unwrap();
    let folder = temp.path().join("a long name with \"quotes\", $signs and spaces ".repeat(4));
    let redis = PrivateRedis::start(&folder).await.unwrap();
    let (url, first) = (redis.url().to_owned(), link(redis.url()));
    ask::<()>(&first, "SET kept 7").await.unwrap();

    assert_eq!(ask::<InfoDict>(&first, "INFO").await.unwrap().get("tcp_port"), Some(0));
    assert_eq!([&folder, socket(&url).parent().unwrap(), socket(&url)].map(mode), [0o700, 0o700, 0o600]);
    assert!(first.warnings("k").await.is_empty());
    assert_eq!(PrivateRedis::running(&folder), Some(url.clone()));

    redis.stop().await;
    assert!(ask::<()>(&first, "PING").await.is_err());
    assert_eq!(PrivateRedis::running(&folder), None);
    assert!(!socket(&url).parent().unwrap().exists());

    let redis = PrivateRedis::start(&folder).await.unwrap();
    assert_eq!(ask::<u64>(&link(redis.url()), "GET kept").await.unwrap(), 7);
}

#[tokio::test]
async fn a_second_owner_is_refused_and_harms_nothing() {
    let folder = TempDir::new().unwrap();
    let redis = PrivateRedis::start(folder.path()).await.unwrap();
    assert!(matches!(PrivateRedis::start(folder.path()).await, Err(PrivateRedisError::InUse(_))));
    assert_eq!(PrivateRedis::running(folder.path()).unwrap(), redis.url());
    assert_eq!(ask::<String>(&link(redis.url()), "PING").await.unwrap(), "PONG");
}

#[tokio::test]
async fn a_server_that_cannot_load_its_data_says_why() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("appendonly.aof"), "not an append-only file\n").unwrap();
    let error = PrivateRedis::start(folder.path()).await.unwrap_err().to_string();
    assert!(error.contains("redis.log") && error.contains("Bad file format"), "{error}");
}

#[tokio::test]
#[ignore = "the process that other tests start and kill"]
async fn owner() {
    let Some(folder) = env::var_os(OWNER_FOLDER) else { return };
    match PrivateRedis::start(Path::new(&folder)).await {
        Ok(redis) => {
            eprintln!("{}", redis.url());
            std::io::read_to_string(std::io::stdin()).unwrap();
        }
        Err(error) => eprintln!("{error}"),
    }
}

/// Starts `owner` in a process of its own, and returns it with its URL or error.
fn start_owner(folder: &Path, variables: &[(&str, &str)]) -> (Child, String) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "private::owner", "--ignored", "--nocapture"]);
    command.env(OWNER_FOLDER, folder).envs(variables.iter().copied());
    let mut owner =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(owner.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    (owner, said)
}

#[tokio::test]
async fn after_kill_9_the_next_start_has_everything() {
    let folder = TempDir::new().unwrap();
    for round in 1..=3 {
        let (mut owner, url) = start_owner(folder.path(), &[]);
        assert_eq!(ask::<u64>(&link(&url), "INCR rounds").await.unwrap(), round);
        owner.kill().unwrap();
        owner.wait().unwrap();
    }
}

#[tokio::test]
async fn after_kill_9_the_server_goes_by_itself() {
    let folder = TempDir::new().unwrap();
    let (mut owner, url) = start_owner(folder.path(), &[]);
    let link = link(&url);
    ask::<()>(&link, "PING").await.unwrap();
    owner.kill().unwrap();
    owner.wait().unwrap();
    assert_eq!(PrivateRedis::running(folder.path()), None);
    eventually("the server to go", async || ask::<()>(&link, "PING").await.is_err()).await;
    assert!(!socket(&url).parent().unwrap().exists());
}

#[tokio::test]
async fn a_server_whose_tether_did_not_act_is_shut_down_by_the_next_owner() {
    let folder = TempDir::new().unwrap();
    // The tether runs `rm` before it stops the server. This one stalls it until the server has gone.
    let slow = folder.path().join("rm");
    fs::write(&slow, "#!/bin/sh\nwhile [ -S \"$2\" ]; do sleep 0.1; done\n").unwrap();
    fs::set_permissions(&slow, fs::Permissions::from_mode(0o700)).unwrap();
    let path = format!("{}:{}", folder.path().display(), env::var("PATH").unwrap());
    let (mut owner, url) = start_owner(folder.path(), &[("PATH", &path)]);
    owner.kill().unwrap();
    owner.wait().unwrap();
    ask::<()>(&link(&url), "SET kept 7").await.unwrap();

    let redis = PrivateRedis::start(folder.path()).await.unwrap();
    assert_eq!(ask::<u64>(&link(redis.url()), "GET kept").await.unwrap(), 7);
    assert!(ask::<()>(&link(&url), "PING").await.is_err());
}

#[test]
fn a_missing_server_is_an_error_that_says_how_to_install_one() {
    let folder = TempDir::new().unwrap();
    let (mut owner, said) = start_owner(folder.path(), &[("PATH", "/no/such/folder"), ("REDIS_SERVER", "")]);
    owner.wait().unwrap();
    assert!(said.contains("apt install redis-server"), "{said}");
}
