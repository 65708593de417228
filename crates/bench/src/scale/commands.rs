//! The commands that read a whole cluster, each against `kubectl get` of the kinds that it reads.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::fleet::TENANTS;
use crate::report::{Report, Unit, count};
use crate::site::Site;

const ACCOUNT: &str = "system:serviceaccount:default:bench";
const WORKLOADS: &str = "daemonsets,deployments,statefulsets";
const MOST_MEBIBYTES: f64 = 200.0;

struct Run {
    seconds: f64,
    /// The most that it had resident, in MiB.
    peak: f64,
    output: String,
}

/// Runs commands on one cluster. `prefix` starts each row of the report.
pub(super) struct Commands<'a> {
    site: &'a Site,
    prefix: String,
    kubeconfig: std::path::PathBuf,
    /// How long kubectl has taken for each kind. It lists one kind after another, so these add up.
    plain: Vec<(&'static str, f64)>,
}

impl<'a> Commands<'a> {
    pub(super) fn new(site: &'a Site, prefix: String) -> Result<Self> {
        site.plain_client()?;
        let kubeconfig = site.cluster.kubeconfig_for("default", "bench")?;
        let time =
            |kinds| Ok((kinds, timed(site.cluster.kubectl().env_remove("GOGC").args(["get", kinds, "-A"]))?.seconds));
        let kinds = [WORKLOADS, "nodes", "csinodes", "pods", "pvc", "pv", "volumeattachments"];
        Ok(Self { site, prefix, kubeconfig, plain: kinds.into_iter().map(time).collect::<Result<_>>()? })
    }

    /// `changed` is the driver's resource with another node plugin.
    pub(super) fn of_a_managed_driver(&self, changed: &Value, report: &mut Report) -> Result<()> {
        let file = tempfile::Builder::new().suffix(".json").tempfile()?;
        fs::write(&file, changed.to_string())?;
        let status = self.compare(&["status"], &["pv", "volumeattachments"], report)?;
        ensure!(status["items"][0]["volumes"]["total"].is_number(), "status answered {:.2000}", status.to_string());
        let kinds = [WORKLOADS, "nodes", "csinodes", "pods", "pv"];
        let plan = self.compare(&["plan", &file.path().to_string_lossy()], &kinds, report)?;
        ensure!(
            plan["resources"][0]["restarts"][0]["volumes"][0].is_string(),
            "plan answered {:.2000}",
            plan.to_string()
        );
        let doctor = self.compare(&["doctor"], &[&kinds[..], &["volumeattachments"]].concat(), report)?;
        ensure!(doctor["drivers"][0]["volumes"].is_number(), "doctor answered {:.2000}", doctor.to_string());
        Ok(())
    }

    /// Some pods must be waiting for a controller that is scaled to zero.
    pub(super) fn of_stuck_pods(&self, report: &mut Report) -> Result<()> {
        let requests =
            || Ok::<_, anyhow::Error>(self.site.cluster.audit_log()?.iter().filter(|it| it.user == ACCOUNT).count());
        let before = requests()?;
        let one = self.run(&["why", "--stuck-after=0", "pod/application-0", "-n", TENANTS])?;
        let label = |what| format!("{}`why` for one pod, {what}", self.prefix);
        report.at_most(&label("requests"), count(requests()? - before), 30.0, Unit::Count);
        report.note(&label("time"), one.seconds, Unit::Seconds);
        report.at_most(&label("peak"), one.peak, MOST_MEBIBYTES, Unit::Mebibytes);
        let kinds = [WORKLOADS, "nodes", "pods", "pvc", "pv", "volumeattachments"];
        for answer in [one.output.parse()?, self.compare(&["why", "--stuck-after=0"], &kinds, report)?] {
            let problems = &answer["problems"];
            ensure!(
                problems[0]["cause"] == "controller-down" && problems[1].is_null(),
                "why answered {:.2000}",
                answer.to_string()
            );
        }
        Ok(())
    }

    /// Returns the command's answer.
    fn compare(&self, arguments: &[&str], kinds: &[&str], report: &mut Report) -> Result<Value> {
        let run = self.run(arguments)?;
        let plain: f64 = self.plain.iter().filter(|(kind, _)| kinds.contains(kind)).map(|(_, seconds)| seconds).sum();
        let label = |what| format!("{}`{}`, {what}", self.prefix, arguments[0]);
        report.note(&label("time"), run.seconds, Unit::Seconds);
        report.at_most(&label("against `kubectl get`"), run.seconds / plain, 1.0, Unit::Times);
        report.at_most(&label("peak"), run.peak, MOST_MEBIBYTES, Unit::Mebibytes);
        Ok(run.output.parse()?)
    }

    fn run(&self, arguments: &[&str]) -> Result<Run> {
        timed(Command::new(&self.site.binary).args(arguments).args(["-o", "json"]).env("KUBECONFIG", &self.kubeconfig))
    }
}

/// The peak is read every few milliseconds, since the kernel forgets it when the process ends.
fn timed(command: &mut Command) -> Result<Run> {
    let (file, start, mut peak) = (tempfile::NamedTempFile::new()?, Instant::now(), 0.0);
    let mut child = command.stdout(file.reopen()?).spawn()?;
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes / 1024.0);
        thread::sleep(Duration::from_millis(5));
    }
    let run = Run { seconds: start.elapsed().as_secs_f64(), peak, output: fs::read_to_string(&file)? };
    ensure!(!run.output.is_empty(), "{} printed nothing", command.get_program().display());
    Ok(run)
}
