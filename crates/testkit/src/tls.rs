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

    pub fn start() -> TlsRedis {
        let certificates = certificates();
        TlsRedis { server: launch(certificates.path(), ""), certificates }
    }

    /// Another server with the same certificate and user, and these further arguments.
    pub fn beside(&self, options: &str) -> Redis {
        launch(self.certificates.path(), options)
    }

    pub fn port(&self) -> u16 {
        self.server.port()
    }

    pub fn url(&self) -> String {
        let (user, password, port) = (Self::USER, Self::PASSWORD, self.port());
        format!("rediss://{user}:{password}@127.0.0.1:{port}?ca={}", self.ca_file().display())
    }

    pub fn ca_file(&self) -> PathBuf {
        self.certificates.path().join("ca.pem")
    }
}

fn launch(certificates: &Path, options: &str) -> Redis {
    let (at, user, password) = (certificates.display(), TlsRedis::USER, TlsRedis::PASSWORD);
    let config = format!(
        "save \"\"\ntls-cert-file \"{at}/server.pem\"\ntls-key-file \"{at}/server.key\"\n\
         tls-ca-cert-file \"{at}/ca.pem\"\ntls-auth-clients no\ntls-cluster yes\ntls-replication yes\n\
         user default off\nuser {user} on >{password} ~* &* +@all\n"
    );
    Redis::launch(|port, folder| {
        fs::write(folder.join("redis.conf"), &config).expect("a config file");
        words(&format!("--port 0 --tls-port {port} {options}"))
    })
}

/// A folder with an authority's `ca.pem`, and a `server.pem` and `server.key` for 127.0.0.1 and provider.test.
pub fn certificates() -> TempDir {
    let folder = TempDir::new().expect("a temporary folder");
    let at = folder.path();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    openssl(at, &format!("req -x509 {key} -subj /CN=authority -keyout ca.key -out ca.pem"));
    openssl(at, &format!("req {key} -subj /CN=server -keyout server.key -out server.csr"));
    fs::write(at.join("names"), "subjectAltName=IP:127.0.0.1,DNS:provider.test").expect("a file of names");
    openssl(
        at,
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out server.pem",
    );
    folder
}

fn openssl(folder: &Path, arguments: &str) {
    let output = Command::new("openssl").args(words(arguments)).current_dir(folder).output();
    let output = output.expect("openssl, which `make test` installs");
    assert!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}
