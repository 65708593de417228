//! The API server's record of what ServiceAccounts asked of it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use serde_json::{Value, json};

pub(super) const FILE: &str = "audit.log";

/// One request to the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEvent {
    /// Such as `system:serviceaccount:csikeeper:csikeeper`.
    pub user: String,
    /// The verb of RBAC: `get`, `list`, `watch`, `patch` and so on.
    pub verb: String,
    /// The path and the query.
    pub uri: String,
    /// The HTTP status of the response.
    pub code: u16,
}

impl AuditEvent {
    /// Whether it reads or renews a Lease.
    pub fn is_lease(&self) -> bool {
        self.uri.contains("/leases")
    }

    /// Whether it renews a Lease, which an operator does every few seconds.
    pub fn is_renewal(&self) -> bool {
        self.is_lease() && self.verb != "get"
    }

    /// Whether an operator at rest may send it.
    pub fn is_idle(&self) -> bool {
        self.verb == "watch" || self.is_lease()
    }

    /// Whether it asks to change something other than a Lease.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str()) && !self.uri.contains("dryRun") && !self.is_lease()
    }
}

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        ],
    })
}

/// Parses each line of the log once, however often it is read.
#[derive(Debug)]
pub(super) struct AuditLog {
    path: PathBuf,
    progress: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    offset: u64,
    events: Vec<AuditEvent>,
    /// Long requests are logged when they start and again when they end.
    open: HashSet<String>,
}

impl AuditLog {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, progress: Mutex::default() }
    }

    pub(super) fn read(&self) -> Result<Vec<AuditEvent>> {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let mut file = BufReader::new(File::open(&self.path)?);
        file.seek(SeekFrom::Start(progress.offset))?;
        let mut line = Vec::new();
        // A line with no end is still being written.
        while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            progress.record(&serde_json::from_slice(&line)?);
            progress.offset += line.len() as u64;
            line.clear();
        }
        Ok(progress.events.clone())
    }
}

impl Progress {
    fn record(&mut self, entry: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let id = text(&entry["auditID"]);
        if entry["stage"] == "ResponseStarted" {
            self.open.insert(id);
        } else if self.open.remove(&id) {
            return;
        }
        self.events.push(AuditEvent {
            user: text(&entry["user"]["username"]),
            verb: text(&entry["verb"]),
            uri: text(&entry["requestURI"]),
            code: entry["responseStatus"]["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or_default(),
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_request_is_listed_once_and_only_when_its_line_is_whole() {
        let line = |id, stage, verb| format!("{}\n", json!({"auditID": id, "stage": stage, "verb": verb}));
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let log = AuditLog::new(file.path().into());
        let verbs = || log.read().unwrap().into_iter().map(|event| event.verb).collect::<Vec<_>>();

        let get = line("b", "ResponseComplete", "get");
        write!(file, "{}{}", line("a", "ResponseStarted", "watch"), &get[..9]).unwrap();
        assert_eq!(verbs(), ["watch"]);
        write!(file, "{}{}", &get[9..], line("a", "ResponseComplete", "watch")).unwrap();
        assert_eq!(verbs(), ["watch", "get"]);
    }
}
