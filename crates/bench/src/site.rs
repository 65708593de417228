//! A new control plane with csikeeper installed, and what its audit log says of the operator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use csikeeper_testkit::json::condition;
use csikeeper_testkit::{AuditEvent, Cluster, Options, command, wait};
use serde_json::{Value, json};

use crate::api::{Api, name};
use crate::operator::Operator;

pub(crate) const DRIVERS: &str = "/apis/csikeeper.io/v1alpha1/storagedrivers";
pub(crate) const PATIENCE: Duration = Duration::from_mins(15);
const SILENCE: Duration = Duration::from_secs(20);
const ACCOUNT: &str = "system:serviceaccount:csikeeper:csikeeper";

pub(crate) struct Site {
    pub(crate) cluster: Cluster,
    /// An administrator whose requests are left out of the audit log.
    pub(crate) api: Api,
    pub(crate) binary: PathBuf,
    kubeconfig: PathBuf,
}

impl Site {
    pub(crate) fn start(binary: &Path) -> Result<Self> {
        Self::on(Cluster::start(&Options::default())?, binary)
    }

    pub(crate) fn on(cluster: Cluster, binary: &Path) -> Result<Self> {
        command::output(Command::new(binary).arg("install").env("KUBECONFIG", cluster.kubeconfig()))?;
        Ok(Self {
            api: administrator(&cluster, "kube-system")?,
            binary: binary.into(),
            kubeconfig: cluster.kubeconfig_for("csikeeper", "csikeeper")?,
            cluster,
        })
    }

    /// The client to compare with. Like the operator it is a ServiceAccount, authorised by RBAC and audited.
    pub(crate) fn plain_client(&self) -> Result<Api> {
        administrator(&self.cluster, "default")
    }

    /// Starts an operator with the rights that `install` grants, and waits until it is at rest.
    pub(crate) fn operator(&self) -> Result<Operator> {
        let operator = Operator::start(&self.binary, &self.kubeconfig, &[])?;
        self.rest()?;
        Ok(operator)
    }

    /// As [`operator`](Self::operator), with no Lease to lose while the API server is down.
    pub(crate) fn lone_operator(&self) -> Result<Operator> {
        let operator = Operator::start(&self.binary, &self.kubeconfig, &["--no-leader-election"])?;
        self.silence()?;
        Ok(operator)
    }

    /// Waits until the operator has sent nothing for longer than a failed watch waits.
    pub(crate) fn silence(&self) -> Result<()> {
        let mut last = (0, Instant::now());
        wait::until("the operator to fall silent", PATIENCE, || {
            let sent = self.requests()?.len();
            if sent != last.0 {
                last = (sent, Instant::now());
            }
            ensure!(last.1.elapsed() > SILENCE, "it has sent {sent} requests");
            Ok(())
        })
    }

    /// Returns once pods can be created in it.
    pub(crate) fn namespace(&self, name: &str) -> Result<()> {
        self.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))?;
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        wait::until("a ServiceAccount", PATIENCE, || self.api.get(&account).map(drop))
    }

    /// The operator's requests so far, but for watches and its Lease.
    pub(crate) fn requests(&self) -> Result<Vec<AuditEvent>> {
        Ok(self.all_requests()?.into_iter().filter(|request| !request.is_idle()).collect())
    }

    /// Waits for the operator to renew its Lease three times with no request in between.
    pub(crate) fn rest(&self) -> Result<()> {
        let start = self.all_requests()?.len();
        wait::until("the operator to come to rest", PATIENCE, || {
            let requests = self.all_requests()?.split_off(start);
            let renewals = requests.iter().rev().take_while(|it| it.is_idle()).filter(|it| it.is_renewal());
            ensure!(renewals.count() >= 3, "its last request was {:?}", requests.last());
            Ok(())
        })
    }

    /// Waits until there are `count` drivers, each with a status that describes its spec and of which `holds` is true.
    pub(crate) fn drivers_are(&self, what: &str, count: usize, holds: impl Fn(&Value) -> bool) -> Result<()> {
        wait::until(&format!("the drivers to be {what}"), PATIENCE, || {
            let drivers = self.api.list(DRIVERS)?;
            ensure!(drivers.len() == count, "there are {} of them", drivers.len());
            for driver in &drivers {
                let status = &driver["status"];
                let current = status["observedGeneration"] == driver["metadata"]["generation"];
                ensure!(current && holds(status), "{} has {}", name(driver), status["conditions"]);
            }
            Ok(())
        })
    }

    /// Waits until the drivers are as far as they get with no node, and the operator is at rest.
    pub(crate) fn applied(&self, count: usize) -> Result<()> {
        self.drivers_are("applied", count, |status| {
            ["Unschedulable", "NoNodes"].iter().any(|reason| condition(status, "Ready")["reason"] == *reason)
        })?;
        self.rest()
    }

    fn all_requests(&self) -> Result<Vec<AuditEvent>> {
        Ok(self.cluster.audit_log()?.into_iter().filter(|request| request.user == ACCOUNT).collect())
    }
}

fn administrator(cluster: &Cluster, namespace: &str) -> Result<Api> {
    command::output(cluster.kubectl().args(["create", "serviceaccount", "bench", "--namespace", namespace]))?;
    let (binding, account) = (format!("bench-{namespace}"), format!("--serviceaccount={namespace}:bench"));
    let bind = ["create", "clusterrolebinding", &binding, "--clusterrole=cluster-admin", &account];
    command::output(cluster.kubectl().args(bind))?;
    Api::new(&cluster.kubeconfig_for(namespace, "bench")?, &cluster.dir().join("ca.crt"))
}
