//! Faults of a driver's own parts, one after another.

use serde_json::{Value, json};

use super::{CONTROLLER, DRIVER, NODE_PLUGIN, Site, apply_driver, install, size};
use crate::world::{assert_says, list};

#[test]
fn each_fault_of_a_driver_is_the_first_problem_and_its_remedy_clears_it() {
    let mut world = world!(Nodes, 1);
    install(&mut world);
    let site = Site::new(&world, "shop");
    controller(&site);
    sidecars(&site);
    node_plugin(&site);
    world.discard();
}

fn controller(site: &Site<'_>) {
    site.world.kubectl("delete clusterrolebinding full-example-com-controller");
    site.world.kubectl(&format!("scale {CONTROLLER} --replicas=0"));
    site.world.kubectl("scale deployment snapshot-controller -n full --replicas=0");
    site.claim("data", &Value::Null);
    site.carry_out(
        &site.finds("pvc/data", "controller-down at Deployment full/full-example-com-controller"),
        "scale",
        &[],
    );
    site.finds("pvc/data", "sidecar-forbidden at ServiceAccount full/full-example-com-controller");
    let account = "--serviceaccount=full:full-example-com-controller";
    site.world.kubectl(&format!(
        "create clusterrolebinding full-example-com-controller --clusterrole=full-example-com-controller {account}"
    ));
    site.recovers("pvc/data");
}

fn sidecars(site: &Site<'_>) {
    let without = |names: &[&str]| {
        let gone = |name: &&str| json!({"name": format!("csi-{name}"), "$patch": "delete"});
        site.world.patch(
            CONTROLLER,
            &json!({"spec": {"template": {"spec": {"containers": names.iter().map(gone).collect::<Value>()}}}}),
        );
        let has_none = |pod: &Value| !pod["spec"]["containers"].to_string().contains(&format!("csi-{}", names[0]));
        site.world.wait("pods -n full", |pods| list(&pods["items"]).iter().all(has_none));
    };
    without(&["attacher", "resizer", "snapshotter"]);
    site.pod("app", &Value::Null);
    site.finds("pod/app", &format!("attacher-missing at CSIDriver {DRIVER}"));
    site.snapshot("full");
    let problem = site.finds("vs/copy", "snapshot-controller-missing at Deployment full/snapshot-controller");
    site.carry_out(&problem, "scale", &[]);
    site.finds("vs/copy", "snapshotter-missing at Deployment full/full-example-com-controller");
    site.claim("large", &Value::Null);
    site.works("pvc large");
    site.claim("large", &json!({"resources": size("4Mi")}));
    site.finds("pvc/large", "resizer-missing at Deployment full/full-example-com-controller");
    apply_driver(site.world);
    for target in ["pod/app", "volumesnapshot/copy", "pvc/large"] {
        site.recovers(target);
    }

    without(&["provisioner"]);
    site.claim("third", &Value::Null);
    site.finds("pvc/third", "provisioner-missing at StorageClass full");
    apply_driver(site.world);
    site.recovers("pvc/third");
}

fn node_plugin(site: &Site<'_>) {
    let change = |pod: Value| site.world.patch(NODE_PLUGIN, &json!({"spec": {"template": {"spec": pod}}}));
    let misbehave = |fault: &str| {
        change(json!({"containers": [{"name": "driver", "args": ["--stages", format!("--misbehave={fault}")]}]}));
        let is_current = |pod: &&Value| pod["metadata"]["name"].as_str().unwrap().starts_with("full-example-com-node");
        site.world.wait("pods -n full", |pods| {
            list(&pods["items"]).iter().filter(is_current).all(|it| it.to_string().contains(fault))
        });
    };
    misbehave("forget-volumes");
    site.kubectl("delete pod app --wait=false");
    let problem =
        crate::world::until(|| site.finds("pod/app", "unmount-stuck at Pod $/app"), |it| it["evidence"][0].is_string());
    assert_says(&problem["evidence"].to_string(), &["there is no volume pvc-"]);
    apply_driver(site.world);
    site.is_gone("pod app");

    misbehave("crash");
    site.pod("app", &Value::Null);
    let is_crashing = |it: &Value| it["evidence"].to_string().contains("crashing, as --misbehave=crash asks");
    let problem = crate::world::until(
        || site.finds("pod/app", "plugin-not-ready at Pod full/full-example-com-node-"),
        is_crashing,
    );
    site.carry_out(&problem, "rollout undo", &[]);
    site.recovers("pod/app");

    let next = |name: &str, claim: &str| {
        site.pod(name, &json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}));
    };
    misbehave("never-register");
    next("second", "large");
    site.finds("pod/second", "plugin-not-registered at Pod full/full-example-com-node-");
    apply_driver(site.world);
    change(json!({"nodeSelector": {"storage": "yes"}}));
    next("third", "third");
    let has_both = |problem: &Value| {
        ["Pod shop/second", "Pod shop/third"].iter().all(|pod| list(&problem["affects"]).contains(&json!(pod)))
    };
    let problem = crate::world::until(|| site.finds("node/node1", "no-plugin-on-node at Node node1"), has_both);
    site.carry_out(&problem, "label", &[]);
    site.recovers("pod/second");
    site.recovers("pod/third");
}
