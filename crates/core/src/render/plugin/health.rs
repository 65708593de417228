//! Health checks: their ports, where they listen, and the probes that call them.

use serde_json::{Value, json};

use super::role::{Role, Workload};
use crate::object::{Digest, set};

/// Each driver gets a block of ports. They end below those that the Kubernetes project's own drivers use from 29600
/// on, and so below the NodePort and ephemeral ranges. A change to these numbers restarts every generated pod.
const FIRST_PORT: u16 = 20000;
const BLOCKS: u16 = 3200;
const BLOCK: u16 = 3;

const LOOPBACK: &str = "127.0.0.1";

/// Where a sidecar serves `/healthz`.
pub(super) struct Endpoint {
    name: &'static str,
    port: u16,
    /// On the host's network, a check must not be open to other machines. In a pod's own, the kubelet's loopback is
    /// not the pod's.
    on_loopback: bool,
}

impl Endpoint {
    /// The check of the driver, which the liveness sidecar serves.
    pub(super) fn of_driver(workload: &Workload) -> Self {
        let hash = u16::from_str_radix(&Digest::of(&workload.driver).short(4), 16).unwrap_or_default();
        let derived = FIRST_PORT + hash % BLOCKS * BLOCK + u16::from(workload.role == Role::Node);
        Self { name: "healthz", port: workload.health_port.unwrap_or(derived), on_loopback: workload.on_host_network() }
    }

    pub(super) fn of_registrar(workload: &Workload) -> Self {
        let driver = Self::of_driver(workload);
        Self { name: "registrar", port: driver.port.saturating_add(1), ..driver }
    }

    pub(super) fn flag(&self) -> String {
        format!("--http-endpoint={}:{}", if self.on_loopback { LOOPBACK } else { "" }, self.port)
    }

    /// On the host's network a declared port is a host port, so the scheduler avoids or reports a clash.
    pub(super) fn ports(&self) -> Value {
        json!([{"name": self.name, "containerPort": self.port, "protocol": "TCP"}])
    }

    /// Each probe's field in a container, and its value.
    pub(super) fn probes(&self) -> [(&'static str, Value); 3] {
        let mut get = json!({"path": "/healthz", "port": self.port});
        if self.on_loopback {
            set(&mut get, "host", LOOPBACK.into());
        }
        let probe = |period: u32, failures: u32| {
            json!({
                "httpGet": get,
                "timeoutSeconds": 5,
                "periodSeconds": period,
                "failureThreshold": failures,
            })
        };
        // The driver starts before the images of its sidecars are pulled, so nothing may answer for minutes.
        [("startupProbe", probe(2, 300)), ("readinessProbe", probe(10, 3)), ("livenessProbe", probe(20, 5))]
    }
}
