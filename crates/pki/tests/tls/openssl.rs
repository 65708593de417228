//! Keys and certificates as a user would make them.

use std::fs;
use std::process::Command;

use csikeeper_pki::SecretData;
use tempfile::TempDir;

pub(crate) const P256: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256";
pub(crate) const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign";

/// A folder in which `NAME.key` and `NAME.crt` are made.
pub(crate) struct Openssl(TempDir);

impl Openssl {
    /// A folder with the CA `ca`.
    pub(crate) fn new() -> Self {
        let openssl = Self(TempDir::new().unwrap());
        openssl.authority("ca", 7300);
        openssl
    }

    pub(crate) fn run(&self, arguments: &str) -> String {
        let mut command = Command::new("openssl");
        let output = command.args(arguments.split(' ')).current_dir(&self.0).output().expect("install openssl");
        assert!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn authority(&self, name: &str, days: u32) {
        self.key(name, P256);
        self.certify(name, name, days, AUTHORITY);
    }

    pub(crate) fn key(&self, name: &str, command: &str) {
        self.write(&format!("{name}.key"), self.run(command));
    }

    /// Certifies the key `name` under that common name.
    pub(crate) fn certify(&self, name: &str, issuer: &str, days: u32, extensions: &str) {
        self.write("extensions", extensions);
        self.run(&format!("req -new -key {name}.key -subj /CN={name} -out request"));
        let signer = if issuer == name {
            format!("-signkey {name}.key")
        } else {
            format!("-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial")
        };
        self.run(&format!("x509 -req -in request {signer} -days {days} -extfile extensions -out {name}.crt"));
    }

    /// A new key and a certificate for the DNS name `name`.
    pub(crate) fn leaf(&self, name: &str, issuer: &str, days: u32) -> SecretData {
        self.leaf_with(name, issuer, days, &format!("subjectAltName=DNS:{name}"))
    }

    pub(crate) fn leaf_with(&self, name: &str, issuer: &str, days: u32, extensions: &str) -> SecretData {
        self.key(name, P256);
        self.certify(name, issuer, days, extensions);
        self.secret(name, issuer)
    }

    pub(crate) fn secret(&self, name: &str, root: &str) -> SecretData {
        let files = [("tls.key", name, "key"), ("tls.crt", name, "crt"), ("ca.crt", root, "crt")];
        files.into_iter().map(|(key, name, ending)| (key, self.read(&format!("{name}.{ending}")))).collect()
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    pub(crate) fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(file), content).unwrap();
    }

    /// Fails unless `openssl verify` accepts the Secret for both roles and for `name`, and the key is the certified
    /// one.
    pub(crate) fn verify(&self, secret: &SecretData, name: &str) {
        for file in ["tls.key", "tls.crt", "ca.crt"] {
            self.write(&format!("out.{file}"), secret.get(file).unwrap());
        }
        for purpose in ["sslserver", "sslclient"] {
            self.run(&format!("verify -x509_strict -CAfile out.ca.crt -purpose {purpose} {name} out.tls.crt"));
        }
        assert_eq!(self.run("pkey -in out.tls.key -pubout"), self.run("x509 -in out.tls.crt -noout -pubkey"));
    }
}

pub(crate) fn with(mut secret: SecretData, key: &str, value: impl Into<Vec<u8>>) -> SecretData {
    secret.insert(key, value);
    secret
}
