//! A Redis of a run's own, for users who have configured none.
//!
//! Two file locks keep order, and the kernel frees both however their holders die. The owner holds
//! `redis.lock`, which also records the URL. The server holds `redis.log`, its standard output, so
//! the next owner can tell when the last server has finished with the data.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;
use url::Url;

use crate::link::Link;

const LOCK_FILE: &str = "redis.lock";
const LOG_FILE: &str = "redis.log";
const DATA_FOLDER: &str = "appendonlydir";
/// Where the wheel puts its server, from the folder above the program's.
const BUNDLED: &str = "libexec/creditfleet/bin/valkey-server";
const POLL_EVERY: Duration = Duration::from_millis(10);
/// `running` holds the lock for an instant, which must not pass for another owner.
const LOCK_PATIENCE: Duration = Duration::from_millis(300);
const SYNC_EVERY: Duration = Duration::from_secs(1);
const WATCH_EVERY: Duration = Duration::from_millis(100);
/// A server that has to be started again more often than this in that time will not recover, as on a full disk.
const MOST_RESTARTS: usize = 5;
const RESTART_SPELL: Duration = Duration::from_secs(600);
const STOP_PATIENCE: Duration = Duration::from_secs(30);
/// Enough to load several gigabytes.
const START_PATIENCE: Duration = Duration::from_secs(600);
/// A socket's whole path must fit in about 100 bytes.
const LONGEST_TEMP_FOLDER_BYTES: usize = 64;

/// Becomes the server, leaving behind a shell that waits for our end of its standard input to
/// close. That happens even after `kill -9`; the shell then has the server shut down in good order.
const TETHER: &str = r#"umask 077; exec 3<&0
(read -r _ <&3; rm -f "$0/redis"; rmdir "$0"; kill 0) >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-"#;

/// The owner syncs the files, and the server does as it shuts down. Under `everysec` it would put its writes off while a
/// sync is slow, and lose them if it died. This way only a crash of the machine loses any: about a second's, whose calls
/// are made again. `always` would close that gap by putting a disk flush, 10 ms or more on many laptops, before every
/// claim and every settlement, which would slow every run.
const SETTINGS: &str = "--port 0 --unixsocketperm 600 --appendonly yes --appendfsync no \
                        --maxmemory-policy noeviction --loglevel warning";

#[derive(Debug, thiserror::Error)]
pub enum PrivateRedisError {
    #[error(
        "found no redis-server or valkey-server on PATH. Install one (`sudo apt install redis-server`, \
         `sudo dnf install valkey` or `brew install redis`), or set `redis:` in the config to a server's URL"
    )]
    NotInstalled,
    #[error("another creditfleet is running in {0}; wait for it to end, or stop it")]
    InUse(PathBuf),
    #[error("the private Redis in {0} has not shut down since the last run")]
    Lingering(PathBuf),
    #[error("the private Redis did not start. The end of {log}:\n{last_lines}")]
    Failed { log: PathBuf, last_lines: String },
    #[error("cannot keep a private Redis in {folder}: {cause}")]
    Io { folder: PathBuf, cause: io::Error },
}

/// A server that only this user can reach, and that stops when this value or its process ends.
#[derive(Debug)]
pub struct PrivateRedis {
    url: String,
    data: PathBuf,
    servers: Arc<Mutex<Servers>>,
    _socket_folder: TempDir,
    lock: File,
}

/// The last is the one that serves. Each earlier one has died, and keeps its tether, which would remove the socket.
#[derive(Debug)]
struct Servers {
    command: Command,
    started: Vec<(Child, Instant)>,
    is_stopping: bool,
}

impl Servers {
    fn start_another(&mut self) -> io::Result<()> {
        self.started.push((self.command.spawn()?, Instant::now()));
        Ok(())
    }

    fn is_running(&mut self) -> bool {
        self.started.last_mut().is_some_and(|(server, _)| matches!(server.try_wait(), Ok(None)))
    }

    fn keeps_dying(&self) -> bool {
        self.started.iter().filter(|(_, at)| at.elapsed() < RESTART_SPELL).count() > MOST_RESTARTS
    }
}

fn locked(servers: &Mutex<Servers>) -> MutexGuard<'_, Servers> {
    servers.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn keep_running(servers: &Mutex<Servers>) {
    loop {
        tokio::time::sleep(WATCH_EVERY).await;
        let mut servers = locked(servers);
        if servers.is_stopping || servers.is_running() {
            continue;
        } else if servers.keeps_dying() || servers.start_another().is_err() {
            return;
        }
        tracing::warn!("the private Redis has died, and is started again");
    }
}

async fn keep_synced(data: &Path) {
    loop {
        tokio::time::sleep(SYNC_EVERY).await;
        let files = fs::read_dir(data).into_iter().flatten().flatten();
        // A rewrite may have removed one since.
        let sync = |file: fs::DirEntry| drop(File::open(file.path()).and_then(|file| file.sync_data()));
        let _ = tokio::task::spawn_blocking(move || files.for_each(sync)).await;
    }
}

impl PrivateRedis {
    /// Starts a server that keeps its data in `folder`, and returns once it has loaded them.
    pub async fn start(folder: &Path) -> Result<PrivateRedis, PrivateRedisError> {
        let mut started = Err(PrivateRedisError::NotInstalled);
        // Redis and Valkey cannot read each other's newer files, so the folder may need the one that last had it.
        for program in programs() {
            started = Self::start_with(&program, folder).await;
            if !matches!(started, Err(PrivateRedisError::Failed { .. })) {
                break;
            }
        }
        started
    }

    async fn start_with(program: &Path, folder: &Path) -> Result<PrivateRedis, PrivateRedisError> {
        let io = |cause| PrivateRedisError::Io { folder: folder.to_owned(), cause };
        fs::create_dir_all(folder).map_err(io)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700)).map_err(io)?;

        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600);
        let mut lock = options.open(folder.join(LOCK_FILE)).map_err(io)?;
        if !acquire(&lock, LOCK_PATIENCE).await.map_err(io)? {
            return Err(PrivateRedisError::InUse(folder.to_owned()));
        }

        // The last server is gone or going, unless its tether was killed too.
        let mut last_url = String::new();
        lock.read_to_string(&mut last_url).map_err(io)?;
        let log = options.open(folder.join(LOG_FILE)).map_err(io)?;
        if log.try_lock().is_err() {
            if let Ok(last_server) = Link::new(&last_url) {
                let _ = last_server.query::<()>(&redis::cmd("SHUTDOWN")).await;
            }
            if !acquire(&log, STOP_PATIENCE).await.map_err(io)? {
                return Err(PrivateRedisError::Lingering(folder.to_owned()));
            }
        }

        let redis = Self::spawn(program, folder, lock, log).map_err(io)?;
        if redis.loaded().await.map_err(io)? {
            return Ok(redis);
        }
        let log = folder.join(LOG_FILE);
        let text = String::from_utf8_lossy(&fs::read(&log).map_err(io)?).into_owned();
        let lines: Vec<_> = text.lines().collect();
        Err(PrivateRedisError::Failed { log, last_lines: lines[lines.len().saturating_sub(5)..].join("\n") })
    }

    /// The URL of the server that a live process owns in `folder`, if there is one.
    pub fn running(folder: &Path) -> Option<String> {
        let lock = File::open(folder.join(LOCK_FILE)).ok()?;
        let owned = matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        io::read_to_string(lock).ok().filter(|url| owned && !url.is_empty())
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Syncs its data, and starts the server again whenever it dies, at the same URL. Returns if that is of no use.
    pub fn keep_up(&self) -> impl Future<Output = ()> + Send + use<> {
        let (servers, data) = (self.servers.clone(), self.data.clone());
        async move {
            tokio::select! {
                () = keep_running(&servers) => {}
                () = keep_synced(&data) => {}
            }
        }
    }

    /// Returns once the server has written its data and gone.
    pub async fn stop(self) {
        let _ = tokio::task::spawn_blocking(move || drop(self)).await;
    }

    fn spawn(program: &Path, folder: &Path, lock: File, log: File) -> io::Result<PrivateRedis> {
        // Not in `folder`, whose path may be too long for a socket or on a file system without them.
        let temp = Some(env::temp_dir())
            .filter(|temp| temp.is_absolute() && temp.as_os_str().len() <= LONGEST_TEMP_FOLDER_BYTES);
        let socket_folder = tempfile::Builder::new()
            .prefix("creditfleet-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(temp.as_deref().unwrap_or(Path::new("/tmp")))?;
        let socket = socket_folder.path().join("redis");
        let as_file = Url::from_file_path(&socket).map_err(|()| io::ErrorKind::InvalidFilename)?;
        let url = format!("redis+unix://{}", as_file.path());
        lock.set_len(0)?;
        lock.write_all_at(url.as_bytes(), 0)?;
        log.set_len(0)?;

        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", TETHER])
            .args([socket_folder.path(), program])
            .args(SETTINGS.split(' '))
            .args(["--save", "", "--unixsocket"])
            .arg(&socket)
            .arg("--dir")
            .arg(std::path::absolute(folder)?)
            .env_remove("CREDITFLEET_API_KEY")
            .stdin(Stdio::piped())
            .stdout(log.try_clone()?)
            .stderr(log)
            // Ctrl-C must leave the server up while the run settles its open calls.
            .process_group(0);
        let mut servers = Servers { command, started: Vec::new(), is_stopping: false };
        servers.start_another()?;
        let data = folder.join(DATA_FOLDER);
        Ok(PrivateRedis { url, data, servers: Arc::new(servers.into()), _socket_folder: socket_folder, lock })
    }

    async fn loaded(&self) -> io::Result<bool> {
        let link = Link::new(&self.url).map_err(io::Error::other)?;
        let began = Instant::now();
        while locked(&self.servers).is_running() && began.elapsed() < START_PATIENCE {
            // Refused with LOADING until the append-only file has been read.
            if link.query::<u64>(&redis::cmd("DBSIZE")).await.is_ok() {
                return Ok(true);
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
        Ok(false)
    }
}

impl Drop for PrivateRedis {
    fn drop(&mut self) {
        let (mut servers, began) = (locked(&self.servers), Instant::now());
        servers.is_stopping = true;
        // The command holds the log too, whose lock tells the next owner that the data is free.
        servers.command.stdout(Stdio::null()).stderr(Stdio::null());
        servers.started.iter_mut().for_each(|(server, _)| drop(server.stdin.take()));
        while servers.is_running() {
            if began.elapsed() > STOP_PATIENCE {
                let _ = servers.started.last_mut().map(|(server, _)| server.kill());
                break;
            }
            thread::sleep(POLL_EVERY);
        }
        // Closing is not enough while a child that another thread has just forked shares the file.
        let _ = self.lock.unlock();
    }
}

/// The one that is chosen, or else the wheel's and then the first on the `PATH`.
fn programs() -> Vec<PathBuf> {
    if let Some(chosen) = env::var_os("REDIS_SERVER").filter(|chosen| !chosen.is_empty()) {
        return vec![chosen.into()];
    }
    let bundled = env::current_exe().ok().and_then(|own| Some(own.parent()?.parent()?.join(BUNDLED)));
    let folders: Vec<_> = env::var_os("PATH").iter().flat_map(env::split_paths).collect();
    let places = |name| folders.iter().map(move |folder| folder.join(name));
    let installed = places("redis-server").chain(places("valkey-server")).find(|place| place.is_file());
    bundled.filter(|place| place.is_file()).into_iter().chain(installed).collect()
}

/// Locks `file`, or returns false if another holds it for longer than `patience`.
async fn acquire(file: &File, patience: Duration) -> io::Result<bool> {
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if began.elapsed() > patience => return Ok(false),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL_EVERY).await,
        }
    }
}
