use serde_json::{Value, json};

use super::*;
use crate::Reason;
use crate::api::StorageDriver;

fn manifest(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

#[test]
fn a_fault_that_needs_no_server_is_named_with_its_object() {
    let map = manifest("v1", "ConfigMap", "early");
    let mut controller = manifest("apps/v1", "Deployment", "controller");
    let container = json!({"name": "driver", "env": [{"name": "A"}, {"name": "A"}]});
    controller["spec"] = json!({"template": {"spec": {"containers": [container]}}});
    let mut secret = manifest("v1", "Secret", "s");
    secret["stringData"] = json!({"password": "hunter2"});

    let cases: [(Value, &[&str]); 5] = [
        (manifest("storage.k8s.io/v1", "CSIDriver", "other"), &["holds CSIDriver other"]),
        (json!({"kind": "Service"}), &["spec.manifests[1]", "apiVersion is missing"]),
        (map.clone(), &["ConfigMap ns/early is given twice"]),
        (controller, &["Deployment ns/controller", "env A twice"]),
        (secret, &["Secret ns/s", "create it separately"]),
    ];
    for (faulty, words) in cases {
        let mut resource = manifest("csikeeper.io/v1alpha1", "StorageDriver", "disk.example.com");
        resource["spec"] = json!({"manifests": [map, faulty]});
        let resource: StorageDriver = serde_json::from_value(resource).unwrap();
        let problem = render(&resource, &Context::new("ns")).unwrap_err();
        assert_eq!(problem.reason(), Reason::InvalidSpec);
        assert!(words.iter().all(|words| problem.message().contains(words)), "{problem}");
        assert!(!problem.message().contains("hunter2"));
    }
}
