//! What `import`, `render` and `images` say of inputs that would install, and then disappoint.

use crate::command::{DRIVER, csikeeper, import, object};

const PLUGIN: &str = "{apiVersion: csikeeper.io/v1alpha1, kind: StorageDriver, metadata: {name: a.example.com}, spec: {plugin: {image: example.com/a:v1, FIELDS}}}";

#[test]
fn what_helm_prints_about_its_pull_is_passed_over() {
    let pulled = format!("Pulled: example.com/charts/disk:1.0.0\nDigest: sha256:00\n---\n{DRIVER}");
    assert_eq!(import(pulled, &[]).resource(), import(DRIVER, &[]).resource());
    import(format!("Pulled: a\n---\n{DRIVER}"), &[]).assert_refused("apiVersion is missing");
}

#[test]
fn a_lost_snapshotter_and_a_fuse_plugin_get_a_note() {
    let role = object("ClusterRole", "snapshots", "rules: [{resources: [volumesnapshotcontents/status]}]");
    import(format!("{DRIVER}{role}"), &[]).assert_says("ClusterRole snapshots is for snapshots, but no workload has");
    let sidecar = "        - {name: s, image: csi-snapshotter}\n";
    assert_eq!(import(format!("{DRIVER}{sidecar}{role}"), &[]).stderr, "");

    let volumes =
        "      volumes: [{hostPath: {path: /dev/fuse}}, {hostPath: {path: /var/lib/kubelet/plugins_registry}}]\n";
    import(format!("{DRIVER}{volumes}"), &[]).assert_says("set spec.rollout.strategy to WhenIdle");
}

#[test]
fn a_snapshot_webhook_goes_with_the_container_that_served_it() {
    let containers =
        "[{name: d, image: d, ports: [{containerPort: 80}]}, {name: v, image: snapshot-validation-webhook}]";
    let template =
        format!("spec: {{template: {{metadata: {{labels: {{app: c}}}}, spec: {{containers: {containers}}}}}}}");
    let webhooks = "webhooks: [{clientConfig: {service: {name: s}}, rules: [{apiGroups: [snapshot.storage.k8s.io]}]}]";
    for (ports, kept) in
        [("{port: 443}", &["Deployment/c"][..]), ("{port: 443}, {port: 80}", &["Deployment/c", "Service/s"])]
    {
        let service = object("Service", "s", &format!("spec: {{selector: {{app: c}}, ports: [{ports}]}}"));
        let input = [
            DRIVER,
            &object("Deployment", "c", &template),
            &service,
            &object("ValidatingWebhookConfiguration", "w", webhooks),
        ];
        assert_eq!(import(input.concat(), &[]).extras(), kept);
    }
}

#[test]
fn a_misspelt_field_of_a_fragment_is_refused() {
    let render = |fields: &str| csikeeper(&["render", "-"], PLUGIN.replace("FIELDS", fields));
    for (fields, path) in [
        ("node: {container: {arg: [a]}}", "node.container.arg"),
        ("node: {pod: {nodeSelector: {a: null}, volumes: [{name: v, hostpath: {}}]}}", "node.pod.volumes.0.hostpath"),
        ("csiDriver: {podInfoOnmount: true}", "csiDriver.podInfoOnmount"),
        ("sidecars: {registrar: {resources: {limit: {cpu: 1}}}}", "sidecars.registrar.resources.limit"),
    ] {
        render(fields).assert_refused(&format!("spec.plugin.{path} is not a known field"));
    }
    let directive = render(
        "node: {container: {resources: {limits: {cpu: 1}}, securityContext: {$patch: replace, privileged: true}}}",
    );
    assert_eq!(directive.code, Some(0), "{}", directive.stderr);

    let typed = render("capabilities: [Provision], fsType: ext4").stdout;
    assert!(typed.contains("--default-fstype=ext4") && typed.contains("volumeattachments"));
    render("fsType: ext4").assert_refused("spec.plugin.fsType");
}

#[test]
fn an_image_in_a_flag_or_a_variable_is_named() {
    let container = "node: {container: {args: ['--engine=example.com/engine:v1', '--server=example.com:80', '--url=https://a.b/c:d'], \
        env: [{name: MOUNT_IMAGE, value: 'mounter:v1'}, {name: IMAGE_PULL_POLICY, value: Always}]}}";
    let config = "{apiVersion: csikeeper.io/v1alpha1, kind: StorageConfig, metadata: {name: cluster}, \
        spec: {imageMirrors: [{source: example.com, mirror: mirror.example.com}]}}";
    let input = format!("{}\n---\n{config}", PLUGIN.replace("FIELDS", container));
    let listed = csikeeper(&["images", "-"], &input);
    listed.assert_says(
        "MOUNT_IMAGE of container driver in DaemonSet csikeeper/a-example-com-node names the image mounter:v1",
    );
    assert_eq!(listed.stderr.matches("names the image").count(), 2, "{}", listed.stderr);
    csikeeper(&["render", "-"], &input).assert_says("patch it to mirror.example.com/engine:v1");
}

#[test]
fn a_driver_whose_mounts_die_with_its_plugin_gets_when_idle_and_an_existing_file_only_a_warning() {
    let volumes =
        "      volumes: [{hostPath: {path: /dev/fuse}}, {hostPath: {path: /var/lib/kubelet/plugins_registry}}]\n";
    let named = |name: &str| format!("{DRIVER}{volumes}").replace("disk.example.com", name);
    let fragile = import(named("seaweedfs-csi-driver"), &[]);
    fragile
        .assert_says("set spec.rollout.strategy to WhenIdle: the mounts of seaweedfs-csi-driver end with the pods of");
    assert_eq!(fragile.resource()["spec"]["rollout"]["strategy"], "WhenIdle");
    assert_eq!(import(named("gcsfuse.csi.storage.gke.io"), &[]).stderr, "");

    let file = tempfile::NamedTempFile::new().unwrap();
    let earlier = import(DRIVER.replace("disk.example.com", "seaweedfs-csi-driver"), &[]).stdout;
    std::fs::write(&file, earlier).unwrap();
    import(named("seaweedfs-csi-driver"), &["--into", file.path().to_str().unwrap()])
        .assert_says("warning: the mounts of");
    assert!(!std::fs::read_to_string(file.path()).unwrap().contains("WhenIdle"));
}
