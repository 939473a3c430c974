//! A server that speaks only TLS, under a private authority, to one ACL user.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::server::{Redis, words};

pub struct TlsRedis {
    server: Redis,
    certificates: TempDir,
}

impl TlsRedis {
    pub const USER: &str = "fleet";
    pub const PASSWORD: &str = "tls-secret";

    /// A server whose user may do anything.
    pub fn start() -> TlsRedis {
        TlsRedis::with_rules("~* &* +@all")
    }

    /// A server whose user has these ACL rules.
    pub fn with_rules(rules: &str) -> TlsRedis {
        let certificates = TempDir::new().expect("a temporary folder");
        let at = certificates.path();
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
        openssl(at, &format!("req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem"));
        openssl(at, &format!("req {key} -subj /CN=redis -keyout redis.key -out redis.csr"));
        fs::write(at.join("names"), "subjectAltName=IP:127.0.0.1").expect("a file of names");
        openssl(
            at,
            "x509 -req -in redis.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out redis.pem",
        );

        let server = Redis::launch(|port, folder| {
            let (at, user, password) = (at.display(), Self::USER, Self::PASSWORD);
            let config = format!(
                "save \"\"\ntls-cert-file \"{at}/redis.pem\"\ntls-key-file \"{at}/redis.key\"\n\
                 tls-auth-clients no\nuser default off\nuser {user} on >{password} {rules}\n"
            );
            fs::write(folder.join("redis.conf"), config).expect("a config file");
            words(&format!("--port 0 --tls-port {port}"))
        });
        TlsRedis { server, certificates }
    }

    pub fn url(&self) -> String {
        let (user, password, port) = (Self::USER, Self::PASSWORD, self.server.port());
        format!("rediss://{user}:{password}@127.0.0.1:{port}?ca={}", self.ca_file().display())
    }

    pub fn ca_file(&self) -> PathBuf {
        self.certificates.path().join("ca.pem")
    }
}

fn openssl(folder: &Path, arguments: &str) {
    let output = Command::new("openssl").args(words(arguments)).current_dir(folder).output();
    let output = output.expect("openssl, which `make test` installs");
    assert!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}
