//! Hooks and templates, through the library's public interface.

use csikeeper_core::api::StorageDriver;
use csikeeper_core::hook::{self, Hook, Role};
use csikeeper_core::{Context, Input, Object, Operand, Problem, Reason, Template, decode, manifest, render};
use k8s_openapi::api::core::v1::Container;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

const WORKLOADS: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller}
spec:
  future: kept
  template:
    spec:
      containers:
        - {name: driver, image: driver, future: kept, args: [--mode, old, -v=5], resources: {limits: {cpu: 0.5}}}
        - {name: provisioner, image: csi-provisioner, args: [--timeout=1m]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node}
spec:
  template:
    spec:
      volumes: [{name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}]
      containers:
        - {name: driver, image: driver, command: [driver, --v, '3'], env: [{name: LOG_LEVEL, value: '3'}]}
        - {name: tool, image: tool, args: [-v, '0'], env: [{name: LOG_LEVEL, value: info}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec: {template: {spec: {containers: [{name: driver, image: driver}]}}}
";

/// A resource whose objects are [`WORKLOADS`].
#[derive(Default, serde::Deserialize, kube::Resource)]
#[resource(inherit = StorageDriver)]
struct Hooked {
    metadata: ObjectMeta,
    #[serde(skip)]
    hooks: Vec<Hook>,
}

impl Operand for Hooked {
    fn objects(&self, context: &Context) -> Result<Vec<Object>, Problem> {
        Template::new("workloads.yaml", WORKLOADS).objects(context)
    }

    fn hooks(&self) -> Vec<Hook> {
        self.hooks.clone()
    }
}

/// The Deployment, the StatefulSet and the DaemonSet.
fn run_in(context: &Context, hooks: Vec<Hook>) -> Result<Vec<Value>, Problem> {
    Ok(render(&Hooked { hooks, ..Hooked::default() }, context)?.into_iter().map(Value::from).collect())
}

fn run(hooks: Vec<Hook>) -> Result<Vec<Value>, Problem> {
    run_in(&Context::new("storage"), hooks)
}

fn containers(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"]
}

fn flag(value: &'static str) -> Hook {
    Hook::pod_template(value, move |template, _| {
        hook::set_flag(hook::container(template, "driver")?, "mode", value);
        Ok(())
    })
}

fn driver(spec: &Value) -> Result<Vec<Value>, Problem> {
    let mut spec = spec.clone();
    spec["manifests"] =
        manifest::read("", WORKLOADS.as_bytes()).unwrap().into_iter().map(|d| Value::from(d.object)).collect();
    let resource = json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": {"name": "d"}, "spec": spec});
    let driver: StorageDriver = decode(&resource.try_into().unwrap())?;
    Ok(render(&driver, &Context::new("storage"))?.into_iter().map(Value::from).collect())
}

#[test]
fn only_a_hooks_difference_is_written_back() {
    let plain = run(Vec::new()).unwrap();
    assert_eq!(run(vec![Hook::pod_template("nothing", |_, _| Ok(()))]).unwrap(), plain);

    let insert = Hook::deployment("insert", |deployment, _| {
        let pod = deployment.spec.as_mut().and_then(|spec| spec.template.spec.as_mut()).ok_or("no pod")?;
        if pod.containers[0].name != "first" {
            pod.containers.insert(0, Container { name: "first".into(), ..Container::default() });
        }
        pod.containers[1].image = Some("changed".into());
        Ok(())
    });
    let mut expected = plain.clone();
    let list = expected[0]["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    list[0]["image"] = json!("changed");
    list.insert(0, json!({"name": "first"}));
    assert_eq!(run(vec![insert]).unwrap(), expected);
}

#[test]
fn hooks_run_in_order_on_their_own_kind_and_role() {
    let replicas = Hook::stateful_set("replicas", |set, _| {
        set.spec.get_or_insert_default().replicas = Some(3);
        Ok(())
    });
    let objects = run(vec![flag("all"), flag("controller").on(Role::Controller), replicas]).unwrap();
    assert_eq!(containers(&objects[0])[0]["args"], json!(["--mode=controller", "-v=5"]));
    assert_eq!(containers(&objects[2])[0]["args"], json!(["--mode=all"]));
    assert_eq!([&objects[0]["spec"]["replicas"], &objects[1]["spec"]["replicas"]], [&Value::Null, &json!(3)]);
}

#[test]
fn a_failure_gives_the_position_the_name_and_the_cause() {
    let absent = Hook::pod_template("tune", |template, _| hook::container(template, "nfs").map(drop)).on(Role::Node);
    let appending = Hook::pod_template("append", |template, _| {
        hook::container(template, "driver")?.args.get_or_insert_default().push("--again".into());
        Ok(())
    });
    let renaming = Hook::daemon_set("rename", |set, _| {
        set.metadata.name = Some("other".into());
        Ok(())
    });
    let cases = [
        (
            absent,
            r#"hook 2 (tune): DaemonSet storage/node: it has no container "nfs"; its containers are driver, tool"#,
        ),
        (appending, "hook 2 (append): Deployment storage/controller: the hook is not idempotent"),
        (renaming, "hook 2 (rename): DaemonSet storage/node: a hook cannot change an object's name"),
    ];
    for (hook, message) in cases {
        let problem = run(vec![flag("fine"), hook]).unwrap_err();
        assert_eq!(problem.reason(), Reason::HookFailed);
        assert!(problem.message().starts_with(message), "{problem}");
    }
}

#[test]
fn a_hook_can_read_only_what_it_declares() {
    let site = || Input::object("v1", "ConfigMap", "site");
    let reader = Hook::pod_template("site", move |template, context| {
        hook::set_env(hook::container(template, "driver")?, "SITE", context.get(&site())?.map_or("none", Object::name));
        Ok(())
    });
    let mut context = Context::new("storage");
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "site"}});
    context.provide(site(), vec![map.try_into().unwrap()]);

    let problem = run_in(&context, vec![reader.clone()]).unwrap_err();
    assert!(problem.message().ends_with("ConfigMap site is read, but not declared as an input"), "{problem}");
    let objects = run_in(&context, vec![reader.reads(site())]).unwrap();
    assert_eq!(containers(&objects[0])[0]["env"], json!([{"name": "SITE", "value": "site"}]));
}

#[test]
fn the_log_level_rewrites_levels_and_nothing_else() {
    assert_eq!(driver(&json!({})).unwrap(), run(Vec::new()).unwrap());
    let objects = driver(&json!({"logLevel": "TraceAll"})).unwrap();
    let (controller, node) = (containers(&objects[0]), containers(&objects[2]));
    assert_eq!(controller[0]["args"], json!(["--mode", "old", "-v=8"]));
    assert_eq!(controller[1]["args"], json!(["--timeout=1m", "--v=8"]));
    assert_eq!((&node[0]["command"], &node[0]["env"][0]["value"]), (&json!(["driver", "--v", "8"]), &json!("8")));
    assert_eq!((&node[1]["args"], &node[1]["env"][0]["value"]), (&json!(["-v", "0"]), &json!("info")));
    assert_eq!(containers(&objects[1])[0]["args"], Value::Null);
}

#[test]
fn patches_have_the_last_word() {
    let patches = json!([
        {"target": {"group": "apps", "version": "v1", "kind": "StatefulSet"}, "patch": "$patch: delete"},
        {"target": {"name": "controller"}, "patch": "[{op: replace, path: /spec/template/spec/containers/0/args, value: [-v=1]}]"},
    ]);
    let objects = driver(&json!({"logLevel": "Debug", "patches": patches})).unwrap();
    assert_eq!((objects.len(), &containers(&objects[0])[0]["args"]), (2, &json!(["-v=1"])));

    let everything = json!([{"target": {"group": "apps"}, "patch": "$patch: delete"}]);
    assert!(driver(&json!({"patches": everything})).unwrap_err().message().contains("gives no objects"));
}

#[test]
fn a_placeholders_value_is_never_read_as_yaml() {
    let text = "
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${NAME}-settings
  namespace: ${NAMESPACE}
count: ${COUNT}
data:
  ${NAME}: ${TEXT}
  script: echo $${HOME} ${SHELL:-sh} $$ $(X) ${COUNT}";
    let hostile = "a\"\n---\nkind: ${NAME} # yes";
    let template = Template::new("map.yaml", text).set("NAME", "acme").set("COUNT", 3);
    let map = template.clone().set("TEXT", hostile).objects(&Context::new("storage")).unwrap().remove(0);
    assert_eq!((map.id().to_string().as_str(), &map.json()["count"]), ("ConfigMap storage/acme-settings", &json!(3)));
    assert_eq!(map.json()["data"], json!({"acme": hostile, "script": "echo ${HOME} ${SHELL:-sh} $$ $(X) 3"}));

    let problem = template.objects(&Context::new("storage")).unwrap_err();
    assert!(problem.message().starts_with("map.yaml:2: "), "{problem}");
    assert!(
        problem.message().ends_with("${TEXT} has no value; those that have are COUNT, NAME, NAMESPACE"),
        "{problem}"
    );
}

#[test]
fn a_hook_adds_a_typed_object_that_later_hooks_see_and_must_give_the_same_one_twice() {
    use k8s_openapi::api::core::v1::ConfigMap;
    let map = |name: String| ConfigMap {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        ..ConfigMap::default()
    };
    let with = |hooks| render(&Hooked { hooks, ..Hooked::default() }, &Context::new("ns"));
    let patch = json!({"target": {"namespace": "ns", "name": "added"}, "patch": "data: {key: value}"});
    let add = Hook::add("map", move |_| Ok(vec![Object::from_typed(&map("added".into()))?]));
    let objects = with(vec![add, Hook::patches(&[serde_json::from_value(patch).unwrap()])]).unwrap();
    assert_eq!(objects.iter().find(|it| it.kind() == "ConfigMap").unwrap().text("/data/key"), Some("value"));

    let calls = std::sync::atomic::AtomicU8::new(0);
    let name = move || format!("n{}", calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    let problem = with(vec![Hook::add("count", move |_| Ok(vec![Object::from_typed(&map(name()))?]))]).unwrap_err();
    assert!(problem.reason() == Reason::HookFailed && problem.message().contains("run again"), "{problem}");
}

#[test]
fn a_kind_without_storage_drivers_fields_is_not_told_to_set_them() {
    let remove_all = json!({"target": {"group": "apps"}, "patch": "$patch: delete"});
    let hooks = vec![Hook::patches(&[serde_json::from_value(remove_all).unwrap()])];
    let problem = render(&Hooked { hooks, ..Hooked::default() }, &Context::new("ns")).unwrap_err();
    assert_eq!(problem.message(), "the spec gives no objects");
}
