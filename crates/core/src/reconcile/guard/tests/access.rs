//! Accounts, roles and bindings.

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn account(name: &str) -> Object {
    namespaced("v1", "ServiceAccount", name)
}

fn role(name: &str, verbs: &[&str]) -> Object {
    with(
        &cluster_scoped(RBAC, "ClusterRole", name),
        &json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]}),
    )
}

fn binding(name: &str, accounts: &[&str]) -> Object {
    let subject = |name| json!({"kind": "ServiceAccount", "namespace": "ns", "name": name});
    let fields = json!({"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": accounts.iter().map(subject).collect::<Vec<_>>()});
    with(&cluster_scoped(RBAC, "ClusterRoleBinding", name), &fields)
}

fn running_as(workload: &Object, account: &str) -> Object {
    with_pod(workload, &json!({"serviceAccountName": account}))
}

/// A driver with a volume. Its controller runs as `old`, which has the roles `main` and `spare`.
fn granted() -> (Scenario, Vec<Object>) {
    let objects = vec![
        csi_driver(),
        running_as(&controller("v1"), "old"),
        account("old"),
        role("main", &["*"]),
        binding("main", &["old"]),
        role("spare", &["get"]),
        binding("spare", &["old"]),
    ];
    let mut scenario = Scenario::installed(&objects);
    scenario.put(volume("data"));
    (scenario, objects)
}

fn kept(scenario: &Scenario, binding: &Object) -> Vec<String> {
    let accounts = scenario.ask(|request, state, facts| accounts_to_keep(request, state, binding, facts));
    accounts.into_iter().map(|account| account.name).collect()
}

#[test]
fn the_specs_own_pods_keep_their_account_and_the_rights_that_they_are_known_to_need() {
    for (index, is_needed) in [(2, true), (3, true), (4, true), (5, false), (6, false)] {
        let (mut scenario, mut objects) = granted();
        let dropped = objects.remove(index);
        assert_eq!(hold_of(&scenario, &objects), None, "the rest of the change goes ahead");
        scenario.upgrade(&objects);
        assert_eq!(door(&mut scenario, &deletion(&dropped)).is_some(), is_needed, "{}", dropped.id());
    }
}

#[test]
fn a_role_may_lose_a_needed_right_only_while_nothing_needs_it_or_another_role_gains_it() {
    let (mut scenario, mut objects) = granted();
    objects[3] = role("main", &["list", "watch"]);
    assert!(
        hold_of(&scenario, &objects)
            .unwrap()
            .starts_with("leaving ServiceAccount ns/old without rights that Deployment")
    );
    let moved = [&objects[..5], &[role("spare", &["*"]), binding("spare", &["old"])]].concat();
    assert_eq!(hold_of(&scenario, &moved), None);
    scenario.remove(&volume("data").id());
    assert_eq!(hold_of(&scenario, &objects), None);

    scenario.upgrade(&objects);
    scenario.put(volume("data"));
    assert!(door(&mut scenario, &update(&role("main", &["*"]), &objects[3])).is_some());
}

#[test]
fn a_renamed_account_keeps_its_rights_until_its_last_pod_has_gone() {
    let (mut scenario, objects) = granted();
    let (renamed, rebound) = (running_as(&controller("v2"), "new"), binding("main", &["new"]));
    scenario.put(pod_of(&objects[1], "a"));
    scenario.upgrade(&[csi_driver(), renamed.clone(), account("new"), role("main", &["*"]), rebound.clone()]);
    scenario.make_live(&renamed);
    let writes = [update(&objects[4], &rebound), deletion(&account("old"))];
    assert_eq!(kept(&scenario, &rebound), ["old"]);
    assert!(writes.iter().all(|write| door(&mut scenario, write).is_some()));
    assert_eq!(door(&mut scenario, &deletion(&objects[6])), None, "another role grants as much");

    scenario.remove(&pod_of(&objects[1], "a").id());
    assert_eq!(kept(&scenario, &rebound), [""; 0]);
    assert!(writes.iter().all(|write| door(&mut scenario, write).is_none()));
}

#[test]
fn another_drivers_pods_keep_an_account_and_a_binding_while_that_driver_is_in_use() {
    let named = json!({"containers": [{"name": "driver", "image": "file", "args": ["--name=file.example.com"]}]});
    let theirs = running_as(&with_pod(&node_plugin("theirs", "v1"), &named), "shared");
    let application =
        with_pod(&running_as(&controller("v1"), "shared"), &json!({"containers": [{"name": "web", "image": "web"}]}));
    for (workload, is_held) in [(&theirs, true), (&application, false)] {
        let objects = [account("shared"), role("main", &["get"]), binding("main", &["shared"])];
        let mut scenario = Scenario::installed(&objects);
        scenario.state.reset();
        scenario.state.removing = true;
        scenario.put(with(workload, &json!({"metadata": {"uid": "theirs"}})));
        assert!(objects.iter().all(|object| door(&mut scenario, &deletion(object)).is_none()));
        scenario.put(with(&volume("data"), &json!({"spec": {"csi": {"driver": "file.example.com"}}})));
        for object in &objects {
            assert_eq!(door(&mut scenario, &deletion(object)).is_some(), is_held, "{}", object.id());
        }
    }
}

#[test]
fn a_controller_may_not_move_to_an_account_that_lacks_its_rights() {
    let (scenario, mut objects) = granted();
    for name in ["controller", "renamed"] {
        objects[1] = with(&controller("v2"), &json!({"metadata": {"name": name}}));
        let hold = hold_of(&scenario, &objects).unwrap();
        assert!(hold.starts_with("leaving ServiceAccount ns/default without rights"), "{hold}");
        assert_eq!(hold_of(&scenario, &[&objects[..], &[binding("main", &["old", "default"])]].concat()), None);
    }
}

#[test]
fn what_a_plugin_cannot_start_without_stays_while_there_are_volumes() {
    let priority = cluster_scoped("scheduling.k8s.io/v1", "PriorityClass", "high");
    let sources = json!([{"configMapRef": {"name": "needed"}}, {"configMapRef": {"name": "spare", "optional": true}}]);
    let pod = json!({"priorityClassName": "high", "initContainers": [{"envFrom": sources}]});
    let kept = [csi_driver(), with_pod(&node_plugin("node", "v1"), &pod)];
    for (dropped, is_needed) in [(priority, true), (config_map("needed"), true), (config_map("spare"), false)] {
        let mut scenario = Scenario::installed(&[&kept[..], std::slice::from_ref(&dropped)].concat());
        scenario.upgrade(&kept);
        assert_eq!(door(&mut scenario, &deletion(&dropped)), None);
        scenario.put(volume("data"));
        assert_eq!(door(&mut scenario, &deletion(&dropped)).is_some(), is_needed, "{}", dropped.id());
    }
}

#[test]
fn the_last_binding_of_a_plugin_stays_without_holding_the_change() {
    let kept = [csi_driver(), running_as(&node_plugin("node", "v1"), "old"), account("old")];
    let mut scenario = Scenario::installed(&[&kept[..], &[role("main", &["get"]), binding("main", &["old"])]].concat());
    scenario.put(volume("data"));
    assert_eq!(hold_of(&scenario, &kept), None);
    scenario.upgrade(&kept);
    let note = scenario.ask(|request, state, facts| lingers(request, state, &binding("main", &[]).id(), facts));
    assert!(note.unwrap().message().contains("stays for PersistentVolume data"));
}
