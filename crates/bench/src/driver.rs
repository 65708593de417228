//! The driver that is measured: a CSIDriver, a DaemonSet, a Deployment with sidecars, and a network policy.

use serde_json::{Value, json};

/// The pod label that tells a simulated kubelet which driver to register.
pub(crate) const REGISTERS: &str = "bench.example.com/registers";
pub(crate) const CONTROLLER_REPLICAS: usize = 2;
const SIDECARS: [&str; 4] = ["provisioner", "attacher", "resizer", "snapshotter"];

pub(crate) struct Driver {
    short: String,
    namespace: String,
    /// The tag of the node plugin's image.
    pub(crate) version: u32,
}

impl Driver {
    /// `count` drivers whose names are all of one length.
    pub(crate) fn many(prefix: &str, namespace: &str, count: usize) -> Vec<Self> {
        (0..count).map(|number| Self::new(&format!("{prefix}{number:03}"), namespace)).collect()
    }

    pub(crate) fn new(short: &str, namespace: &str) -> Self {
        Self { short: short.into(), namespace: namespace.into(), version: 1 }
    }

    pub(crate) fn image(version: u32) -> String {
        format!("example.com/driver:v{version}")
    }

    pub(crate) fn name(&self) -> String {
        format!("{}.example.com", self.short)
    }

    pub(crate) fn resource(&self) -> Value {
        json!({
            "apiVersion": "csikeeper.io/v1alpha1",
            "kind": "StorageDriver",
            "metadata": {"name": self.name()},
            "spec": {"namespace": self.namespace, "manifests": self.objects()},
        })
    }

    pub(crate) fn objects(&self) -> [Value; 4] {
        let driver = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSIDriver",
            "metadata": {"name": self.name()},
            "spec": {"attachRequired": true, "podInfoOnMount": true, "fsGroupPolicy": "File"},
        });
        let policy = json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "NetworkPolicy",
            "metadata": {"name": self.short, "namespace": self.namespace},
            "spec": {
                "podSelector": {"matchLabels": {"app": format!("{}-controller", self.short)}},
                "policyTypes": ["Ingress"],
                "ingress": [{"ports": [{"port": 9808, "protocol": "TCP"}]}],
            },
        });
        [driver, policy, self.controller(), self.node_plugin()]
    }

    pub(crate) fn node_plugin(&self) -> Value {
        let socket = format!("/var/lib/kubelet/plugins/{}", self.name());
        let mut plugin = self.plugin("--type=node", self.version);
        plugin["securityContext"] = json!({"privileged": true});
        plugin["volumeMounts"] = json!([
            {"name": "socket", "mountPath": "/csi"},
            {"name": "pods", "mountPath": "/var/lib/kubelet/pods", "mountPropagation": "Bidirectional"},
            {"name": "plugins", "mountPath": "/var/lib/kubelet/plugins", "mountPropagation": "Bidirectional"},
            {"name": "dev", "mountPath": "/dev"},
            {"name": "sys", "mountPath": "/sys"},
        ]);
        let mut registrar =
            sidecar("node-driver-registrar", &[&format!("--kubelet-registration-path={socket}/csi.sock")]);
        registrar["volumeMounts"] =
            json!([{"name": "socket", "mountPath": "/csi"}, {"name": "registration", "mountPath": "/registration"}]);
        let volumes = [
            ("socket", socket.as_str()),
            ("pods", "/var/lib/kubelet/pods"),
            ("plugins", "/var/lib/kubelet/plugins"),
            ("registration", "/var/lib/kubelet/plugins_registry"),
            ("dev", "/dev"),
            ("sys", "/sys"),
        ];
        let volumes = volumes.map(|(name, path)| json!({"name": name, "hostPath": {"path": path}}));
        let pod = json!({"containers": [plugin, registrar], "volumes": volumes});
        let mut set = self.workload("DaemonSet", "node", &pod);
        set["spec"]["template"]["metadata"]["labels"][REGISTERS] = self.name().into();
        set
    }

    fn controller(&self) -> Value {
        let sidecars = SIDECARS.map(|name| sidecar(&format!("csi-{name}"), &["--leader-election", "--timeout=150s"]));
        let containers = [&[self.plugin("--type=controller", 1)][..], &sidecars].concat();
        let pod = json!({"containers": containers, "volumes": [{"name": "socket", "emptyDir": {}}]});
        let mut deployment = self.workload("Deployment", "controller", &pod);
        deployment["spec"]["replicas"] = CONTROLLER_REPLICAS.into();
        deployment
    }

    fn plugin(&self, role: &str, version: u32) -> Value {
        let from = |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        json!({
            "name": "driver",
            "image": Self::image(version),
            "args": [role, format!("--drivername={}", self.name()), "--endpoint=unix:///csi/csi.sock", "--nodeid=$(NODE)"],
            "env": [from("NODE", "spec.nodeName"), from("POD_NAMESPACE", "metadata.namespace")],
            "volumeMounts": [{"name": "socket", "mountPath": "/csi"}],
        })
    }

    fn workload(&self, kind: &str, role: &str, pod: &Value) -> Value {
        let name = format!("{}-{role}", self.short);
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name, "namespace": self.namespace},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
            },
        })
    }
}

fn sidecar(name: &str, args: &[&str]) -> Value {
    let args = [&["--csi-address=/csi/csi.sock", "--v=2"], args].concat();
    json!({
        "name": name,
        "image": format!("example.com/{name}:v1"),
        "args": args,
        "volumeMounts": [{"name": "socket", "mountPath": "/csi"}],
    })
}
