//! An operator process.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::Context;
use csikeeper_testkit::metrics::Scrape;
use csikeeper_testkit::{Cluster, tools, wait};
use tempfile::NamedTempFile;

pub(crate) struct Operator {
    child: Child,
    log: NamedTempFile,
}

impl Operator {
    /// Runs `csikeeper run` as the ServiceAccount that `install` made, and waits until it is ready.
    #[track_caller]
    pub(crate) fn start(cluster: &Cluster, flags: &[&str]) -> Self {
        let operator = Self::spawn(&cluster.kubeconfig_for("csikeeper", "csikeeper").unwrap(), flags);
        operator.says(" ready\n");
        operator
    }

    pub(crate) fn spawn(kubeconfig: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
        command.args(["run", "--listen=127.0.0.1:0"]).args(flags).env("CSIKEEPER_HELM", tools::helm_program().unwrap());
        Self::of(command, kubeconfig)
    }

    pub(crate) fn of(mut command: Command, kubeconfig: &Path) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.env("KUBECONFIG", kubeconfig).env_remove("KUBERNETES_SERVICE_HOST").env_remove("POD_NAME");
        Self { child: command.stderr(log.reopen().unwrap()).spawn().unwrap(), log }
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// Waits for some words in the log, and returns the rest of their line.
    #[track_caller]
    pub(crate) fn says(&self, words: &str) -> String {
        let rest = wait::until(words, Duration::from_mins(1), || {
            let log = self.log();
            let (_, rest) = log.split_once(words).with_context(|| log.clone())?;
            Ok(rest.lines().next().unwrap_or_default().to_owned())
        });
        rest.unwrap()
    }

    /// The status code of a GET.
    #[track_caller]
    pub(crate) fn probe(&self, path: &str) -> u16 {
        self.get(path).split(' ').nth(1).unwrap().parse().unwrap()
    }

    #[track_caller]
    pub(crate) fn scrape(&self) -> Scrape {
        Scrape(self.get("/metrics").split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    #[track_caller]
    fn get(&self, path: &str) -> String {
        // In a JSON log, a quote follows the address.
        let mut connection = TcpStream::connect(self.says("listening on ").split('"').next().unwrap()).unwrap();
        write!(connection, "GET {path} HTTP/1.1\r\nHost: operator\r\n\r\n").unwrap();
        let mut response = String::new();
        connection.read_to_string(&mut response).unwrap();
        response
    }

    /// Sends SIGTERM, and requires a clean exit.
    #[track_caller]
    pub(crate) fn terminate(mut self) {
        assert!(Command::new("kill").arg(self.child.id().to_string()).status().unwrap().success());
        assert!(self.exit().success(), "{}", self.log());
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub(crate) fn exit(&mut self) -> ExitStatus {
        wait::until("the exit", Duration::from_mins(1), || self.child.try_wait()?.context("it is running")).unwrap()
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
