//! `import --chart` and `render` with the real Helm and no cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use csikeeper_core::manifest;
use csikeeper_testkit::repository::{PASSWORD, Repository, USERNAME};
use csikeeper_testkit::{Tier, sample, tools};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::{self, DRIVER, Outcome, object};

/// A working folder with `./1.0.0` and `./1.1.0` of the sample chart, and a repository that has both.
struct Site {
    folder: TempDir,
    repository: Repository,
    helm: PathBuf,
}

impl Site {
    fn new() -> Option<Self> {
        Tier::ControlPlane.available().then_some(())?;
        let (folder, repository) = (tempfile::tempdir().unwrap(), Repository::start().unwrap());
        for (version, image) in [("1.0.0", sample::DRIVER_IMAGE), ("1.1.0", sample::NEXT_DRIVER_IMAGE)] {
            sample::chart(&sample::Options::default(), version, image, &folder.path().join(version)).unwrap();
            repository.push(&folder.path().join(version)).unwrap();
        }
        Some(Self { folder, repository, helm: tools::helm_program().unwrap() })
    }

    /// `line` is split at spaces, and URL stands for the repository.
    fn run(&self, line: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
        command.args(line.replace("URL", &self.repository.url).split(' ')).current_dir(self.folder.path());
        command
            .env("CSIKEEPER_HELM", &self.helm)
            .env("CSIKEEPER_CHART_PASSWORD", PASSWORD)
            .env("KUBECONFIG", "/dev/null");
        // Helm must see none of the user's settings.
        let output = command.env("HELM_REPOSITORY_CONFIG", "/dev/null/none").output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code(), stdout, stderr }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    #[track_caller]
    fn upgrade(&self, flags: &str) -> Value {
        let outcome = self.run(&format!("import --into d.yaml {flags}"));
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        manifest::read("d.yaml", self.read("d.yaml").as_bytes()).unwrap()[0].object.json()["spec"].clone()
    }
}

fn named<'a>(manifests: &'a Value, kind: &str, name: &str) -> &'a Value {
    manifests
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == kind && it["metadata"]["name"] == name)
        .unwrap_or(&Value::Null)
}

#[test]
fn a_file_records_its_chart_and_no_password_so_that_a_version_is_the_whole_upgrade() {
    let Some(mut site) = Site::new().filter(|_| Tier::Helm3.available()) else { return };
    // With Helm 3, a folder of the chart's name would win over the repository.
    fs::rename(site.folder.path().join("1.1.0"), site.folder.path().join("sample")).unwrap();
    site.write("values.yaml", "\u{feff}greeting: hi\r\npassword: file-hunter2\r\n");
    for helm in [tools::helm3().unwrap(), site.helm.clone()] {
        site.helm = helm;
        let flags = format!("--username {USERNAME} -f values.yaml --offline --exclude sc/sample");
        let first = site.run(&format!("import --chart sample --repo URL/private --version 1.0.0 {flags}"));
        for words in
            ["pass --kube-version", "gadgets.sample.example.com/v1/Gadget", "Job sample-cleanup", "withheld password"]
        {
            first.assert_says(words);
        }
        let before = first.resource()["spec"].clone();
        assert!(named(&before["manifests"], "ConfigMap", "sample-hooked").is_object());
        assert!(named(&before["manifests"], "CustomResourceDefinition", "pools.sample.example.com").is_object());
        assert!(!first.stdout.contains("sample-test") && !(first.stdout.clone() + &first.stderr).contains("hunter2"));

        let text = format!("# Ours.\n{}  logLevel: Debug # Ours too.\n", first.stdout);
        site.write("d.yaml", &text);
        site.upgrade("--version 1.0.0");
        assert_eq!(site.read("d.yaml"), text);

        let after = site.upgrade("--version 1.1.0");
        let template =
            |spec: &Value| named(&spec["manifests"], "Deployment", "sample-controller")["spec"]["template"].clone();
        assert_eq!(template(&after)["spec"]["containers"][0]["image"], sample::NEXT_DRIVER_IMAGE);
        assert_eq!(template(&after)["metadata"], template(&before)["metadata"]);
        assert_eq!(named(&after["manifests"], "ConfigMap", "sample-settings")["data"]["greeting"], "hi");
        assert!(named(&after["manifests"], "StorageClass", "sample").is_null());
        assert!(site.read("d.yaml").starts_with("# Ours.\n") && site.read("d.yaml").contains("Debug # Ours too."));
    }
}

#[test]
fn a_withheld_value_that_the_manifests_depend_on_is_asked_for() {
    let Some(site) = Site::new() else { return };
    site.write("values.yaml", "password: letmein\ntemplate: '{{ eq .Values.password (print \"let\" \"mein\") }}'\n");
    let first = site.run("import --chart sample --repo URL --version 1.0.0 -f values.yaml --offline");
    first.assert_says("an upgrade needs it again");
    site.write("d.yaml", &first.stdout);
    site.run("import --into d.yaml --version 1.1.0").assert_refused("withholds password");
    let spec = site.upgrade("--version 1.1.0 --set password=letmein");
    assert_eq!(named(&spec["manifests"], "ConfigMap", "sample-settings")["data"]["extra"], "true");
    assert!(!site.read("d.yaml").contains("letmein"));
}

#[test]
fn an_upgrade_of_spec_chart_keeps_the_values_that_it_holds_and_refuses_one_that_it_would_drop() {
    let Some(site) = Site::new() else { return };
    let chart = json!({"repository": site.repository.url, "name": "sample", "version": "1.0.0", "values": {"password": "by-hand"}});
    let (metadata, spec) = (json!({"name": "sample.csikeeper.io"}), json!({"namespace": "storage", "chart": chart}));
    site.write(
        "d.yaml",
        &json!({"apiVersion": "csikeeper.io/v1alpha1", "kind": "StorageDriver", "metadata": metadata, "spec": spec})
            .to_string(),
    );
    assert_eq!(site.upgrade("--version 1.1.0 --offline")["chart"]["values"], chart["values"]);
    site.run("import --into d.yaml --offline --set password=another").assert_refused("put the new value there first");
}

#[test]
fn a_file_moves_to_spec_chart_in_yaml_and_in_json_and_render_shows_it() {
    let Some(site) = Site::new() else { return };
    for format in ["yaml", "json"] {
        let flags = format!("--set greeting=hi,password=set-hunter2 --offline -n storage -o {format}");
        site.write("d.yaml", &site.run(&format!("import --chart sample --repo URL --version 1.0.0 {flags}")).stdout);
        let spec = site.upgrade("--as-chart");
        assert_eq!(spec.as_object().unwrap().keys().collect::<Vec<_>>(), ["chart", "namespace"]);
        assert_eq!(spec["chart"]["values"], json!({"greeting": "hi"}));
        let next = site.upgrade("--version 1.1.0 --offline");
        assert_eq!(next["chart"]["version"], "1.1.0");
        assert_eq!(next["chart"]["valuesFrom"], json!([{"kind": "Secret", "name": "csikeeper-values-sample"}]));
        assert_ne!(next["chart"]["digest"], spec["chart"]["digest"]);
    }
    site.run("render d.yaml").assert_refused("Secret storage/csikeeper-values-sample, which does not exist");
    let secret = object("Secret", "csikeeper-values-sample", "stringData: {values.yaml: 'password: set-hunter2'}");
    site.write("both.yaml", &(site.read("d.yaml") + &secret));
    let rendered = site.run("render both.yaml");
    let shown = rendered.stdout.replace('"', "");
    assert!(shown.contains("password: <redacted>") && shown.contains("driver:v2"), "{shown}{}", rendered.stderr);
}

#[test]
fn what_cannot_be_fetched_or_trusted_is_refused_with_the_remedy() {
    let Some(site) = Site::new() else { return };
    let archive = site.repository.file("sample-1.0.0.tgz");
    for source in ["./1.0.0", archive.to_str().unwrap()] {
        assert_eq!(
            site.run(&format!("import --offline --chart {source}")).resource()["metadata"]["name"],
            "sample.csikeeper.io"
        );
    }
    site.write("d.yaml", &site.run("import --offline --chart sample --repo URL --version 1.0.0").stdout);
    site.write("bad.yaml", "a: 1\npassword: [hunter2\n");
    for (flags, words) in [
        ("sample --repo URL --version 1.0", "is not exact"),
        ("sample --repo URL --version 9.9.9", "9.9.9"),
        ("sample --repo URL/private", "401"),
        ("sample --repo http://me:hunter2@localhost", "holds a login"),
        ("sample", "pass --repo"),
        ("bad.yaml", "not a chart's .tgz archive"),
        ("./1.0.0 -f bad.yaml", "bad.yaml:2: invalid YAML"),
        ("./1.0.0 --set password=a,hunter2", "--set number 1"),
        ("./1.0.0 --set password=hunter2,template=\\{{fail(.Values.password)}}", "cannot be rendered"),
        ("./1.0.0 --as-chart", "push the chart to a repository"),
        ("./1.0.0 --version 1.1.0", "has the version 1.0.0"),
    ] {
        let outcome = site.run(&format!("import --offline --chart {flags}"));
        outcome.assert_refused(words);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
    site.run("import --chart ./1.0.0").assert_refused("pass --offline");

    let index = fs::read(site.repository.file("index.yaml")).unwrap();
    site.write("1.0.0/values.yaml", "password: other\n");
    site.repository.push(&site.folder.path().join("1.0.0")).unwrap();
    site.run("import --into d.yaml").assert_refused("its content has changed");
    fs::write(site.repository.file("index.yaml"), index).unwrap();
    site.run("import --offline --chart sample --repo URL --version 1.0.0").assert_refused("index lists another");

    let mut bare = Command::new(env!("CARGO_BIN_EXE_csikeeper"));
    let output = bare.args(["import", "--offline", "--chart", "x"]).env_clear().output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("helm.sh/docs/intro/install"));
}

#[test]
fn the_operators_render_does_not_follow_a_schema_out_of_the_chart() {
    let Some(site) = Site::new() else { return };
    site.write(
        "1.0.0/values.schema.json",
        &json!({"$ref": format!("{}/schema.json", site.repository.url)}).to_string(),
    );
    site.write("1.1.0/values.schema.json", r#"{"properties": {"greeting": {"type": "integer"}}}"#);
    for version in ["1.0.0", "1.1.0"] {
        site.repository.push(&site.folder.path().join(version)).unwrap();
        let spec = format!("{{chart: {{repository: '{}', name: sample, version: {version}}}}}", site.repository.url);
        site.write(&format!("{version}.yaml"), &format!("apiVersion: csikeeper.io/v1alpha1\nkind: StorageDriver\nmetadata: {{name: sample.csikeeper.io}}\nspec: {spec}"));
    }
    assert_eq!(site.run("render --offline 1.0.0.yaml").code, Some(0));
    assert_eq!(site.repository.requests(), 2, "only the index and the archive");
    site.run("render --offline 1.1.0.yaml").assert_refused("greeting");
}

#[test]
fn keep_and_exclude_are_remembered_until_a_flag_says_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let (file, extra) = (folder.path().join("d.yaml"), object("ConfigMap", "extra", "data: {a: b}"));
    fs::write(&file, command::import(DRIVER.to_owned() + &extra, &["--exclude", "cm/extra"]).stdout).unwrap();
    let upgrade =
        |input: &str, flags: &[&str]| command::import(input, &[&["--into", file.to_str().unwrap()], flags].concat());
    let count =
        |file: &Path| manifest::read("d", &fs::read(file).unwrap()).unwrap()[0].object.items("/spec/manifests").len();
    upgrade(&(DRIVER.to_owned() + &extra), &[]).assert_says("is up to date");
    upgrade(DRIVER, &[]).assert_says("the remembered --exclude cm/extra matches no object");
    assert_eq!(count(&file), 2);
    upgrade(&(DRIVER.to_owned() + &extra), &["--keep", "ConfigMap/extra"]).assert_says("added ConfigMap");
    assert_eq!(count(&file), 3);
}
