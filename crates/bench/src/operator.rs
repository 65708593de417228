//! A running operator, seen from outside.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use csikeeper_testkit::{tools, wait};
use tempfile::NamedTempFile;

/// The metric that counts reconciles.
const RECONCILES: &str = "csikeeper_reconciles_total";
/// `USER_HZ`, the unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) struct Operator {
    child: Child,
    log: NamedTempFile,
}

impl Operator {
    /// Runs it as its Deployment does, and waits until it is ready.
    pub(crate) fn start(binary: &Path, kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let mut command = Command::new(binary);
        command.args(["run", "--listen=127.0.0.1:0"]).args(flags).env_clear().env("KUBECONFIG", kubeconfig);
        command.env("CSIKEEPER_HELM", tools::helm_program()?);
        let operator = Self { child: command.stderr(log.reopen()?).spawn()?, log };
        operator.says(" ready\n")?;
        Ok(operator)
    }

    /// In MiB, the binary's own pages included.
    pub(crate) fn resident(&self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    /// The part of [`resident`](Self::resident) that is not the binary's pages.
    pub(crate) fn heap(&self) -> Result<f64> {
        self.memory("RssAnon:")
    }

    /// The most that [`resident`](Self::resident) has been.
    pub(crate) fn peak(&self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    /// Seconds so far, in user and kernel mode.
    pub(crate) fn cpu(&self) -> Result<f64> {
        let stat = self.read("stat")?;
        // The fields are counted from the end of the program's name, which may hold spaces.
        let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
        let ticks = fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / TICKS_PER_SECOND)
    }

    /// Reconciles so far, by its own metrics.
    pub(crate) fn reconciles(&self) -> Result<f64> {
        let mut connection = TcpStream::connect(self.says("listening on ")?)?;
        connection.write_all(b"GET /metrics HTTP/1.1\r\nHost: operator\r\nConnection: close\r\n\r\n")?;
        let mut page = String::new();
        connection.read_to_string(&mut page)?;
        let samples = page.lines().filter(|line| line.starts_with(RECONCILES));
        let total: f64 = samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum();
        ensure!(total > 0.0, "the operator's /metrics has no {RECONCILES}");
        Ok(total)
    }

    /// Ends it as the kubelet would, so that it gives up its Lease.
    pub(crate) fn stop(mut self) -> Result<()> {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), rustix::process::Signal::TERM)?;
        let status = self.child.wait()?;
        ensure!(status.success(), "the operator ended with {status}:\n{}", fs::read_to_string(&self.log)?);
        Ok(())
    }

    /// Waits for some words in the log, and returns the rest of their line.
    fn says(&self, words: &str) -> Result<String> {
        wait::until("the operator to start", Duration::from_mins(1), || {
            let log = fs::read_to_string(&self.log)?;
            let (_, rest) = log.split_once(words).with_context(|| log.clone())?;
            Ok(rest.lines().next().unwrap_or_default().to_owned())
        })
    }

    fn memory(&self, field: &str) -> Result<f64> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(field)).context("the operator has ended")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?)
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
