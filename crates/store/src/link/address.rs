//! Reads a Redis URL.

use std::path::PathBuf;

use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};
use url::{Url, form_urlencoded};

const SCHEMES: &str = "it must start with redis://, rediss://, redis+unix://, redis+sentinel://, \
                       rediss+sentinel://, redis+cluster:// or rediss+cluster://";
const BAD_HOST: &str =
    "expected [USER:PASSWORD@]HOST[:PORT], with any / ? # or % in the password percent-encoded";
const SENTINEL_PORT: u16 = 26379;

pub(super) struct Address {
    pub topology: Topology,
    /// The authority to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The URL without password and parameters.
    pub shown: String,
}

pub(super) enum Topology {
    Single(ConnectionInfo),
    Sentinel { sentinels: Vec<ConnectionInfo>, service: String, primary_login: RedisConnectionInfo },
    Cluster(Vec<ConnectionInfo>),
}

impl Address {
    pub fn parse(url: &str) -> Result<Address, &'static str> {
        let url = url.trim();
        let (scheme, rest) = url.split_once("://").ok_or(SCHEMES)?;
        let (base, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        let tls = match (base, kind) {
            ("unix", "") | ("redis" | "valkey", "unix") => return Self::unix(url),
            ("redis" | "valkey", "" | "sentinel" | "cluster") => false,
            ("rediss" | "valkeys", "" | "sentinel" | "cluster") => true,
            _ => return Err(SCHEMES),
        };

        // A list of hosts is not a URL to the `url` crate, so each host is parsed on its own.
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        if rest.contains('#') || path.contains('@') {
            return Err(BAD_HOST);
        }
        let default_port = (kind == "sentinel").then_some(SENTINEL_PORT);
        let nodes = hosts.split(',').map(|host| node(base, login, host, default_port));
        let mut nodes = nodes.collect::<Option<Vec<_>>>().ok_or(BAD_HOST)?;

        let mut ca_file = None;
        let mut sentinel_login = RedisConnectionInfo::default();
        for (name, value) in form_urlencoded::parse(query.replace('+', "%2B").as_bytes()) {
            match (&*name, kind) {
                ("ca", _) if tls => ca_file = Some(PathBuf::from(&*value)),
                ("ca", _) => return Err("ca= needs TLS, so the URL must start with rediss"),
                ("sentinel_username", "sentinel") => sentinel_login = sentinel_login.set_username(value),
                ("sentinel_password", "sentinel") => sentinel_login = sentinel_login.set_password(value),
                _ => {
                    return Err("the only parameters are ca and, for Sentinels, sentinel_username and \
                                sentinel_password");
                }
            }
        }

        let node_login = nodes[0].redis_settings().clone();
        let topology = match (kind, path.trim_end_matches('/')) {
            ("sentinel", "") => {
                return Err("name the service after the Sentinels, as in HOST:26379/mymaster");
            }
            ("sentinel", path) => {
                let (service, number) = path.split_once('/').unwrap_or((path, ""));
                let sentinels = nodes.into_iter().map(|node| node.set_redis_settings(sentinel_login.clone()));
                Topology::Sentinel {
                    sentinels: sentinels.collect(),
                    service: service.to_owned(),
                    primary_login: node_login.set_db(database(number)?),
                }
            }
            ("cluster", "" | "0") => Topology::Cluster(nodes),
            ("cluster", _) => return Err("a Cluster has only database 0"),
            _ if nodes.len() > 1 => return Err("several hosts need redis+sentinel:// or redis+cluster://"),
            (_, number) => {
                Topology::Single(nodes.remove(0).set_redis_settings(node_login.set_db(database(number)?)))
            }
        };

        // A login without a colon is as likely a misplaced password as a user's name.
        let user = match login.split_once(':') {
            Some((user, _)) if !user.is_empty() => format!("{user}@"),
            _ => String::new(),
        };
        let shown = format!("{scheme}://{user}{hosts}/{path}").trim_end_matches('/').to_owned();
        Ok(Address { topology, ca_file, shown })
    }

    fn unix(url: &str) -> Result<Address, &'static str> {
        let info = url
            .into_connection_info()
            .map_err(|_| "expected redis+unix:///PATH, with optional parameters user, pass and db")?;
        let shown = format!("redis+unix://{}", info.addr());
        Ok(Address { topology: Topology::Single(info), ca_file: None, shown })
    }
}

fn node(scheme: &str, login: &str, host: &str, default_port: Option<u16>) -> Option<ConnectionInfo> {
    let mut url = Url::parse(&format!("{scheme}://{login}@{host}")).ok()?;
    url.set_port(url.port().or(default_port)).ok()?;
    url.into_connection_info().ok()
}

fn database(number: &str) -> Result<i64, &'static str> {
    match number {
        "" => Ok(0),
        _ => number.parse::<u32>().map(i64::from).map_err(|_| "the database must be a number, as in /0"),
    }
}

/// Another host, reached in the same way as `like`: with TLS or without.
pub(super) fn sibling(like: &ConnectionInfo, host: String, port: u16) -> ConnectionInfo {
    like.clone().set_addr(match like.addr() {
        ConnectionAddr::TcpTls { .. } => {
            ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
        }
        _ => ConnectionAddr::Tcp(host, port),
    })
}
