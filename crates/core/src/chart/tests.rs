use serde_json::{Value, json};

use super::*;
use crate::object::base64;
use crate::{Object, ObjectId};

fn map(value: &Value) -> values::Values {
    value.as_object().unwrap().clone()
}

fn object(kind: &str, data: &Value) -> Object {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "it"}, "data": data}).try_into().unwrap()
}

/// What is kept of a text that two renders give as `first` and `second`.
fn steadied(first: &str, second: &str, old: &str) -> String {
    let [first, second, old] = [first, second, old].map(|text| object("Secret", &json!({"key": base64::encode(text)})));
    let mut objects = [first];
    generated::keep(&mut objects, &[second], |_| Some(&old));
    base64::decode_text(objects[0].text("/data/key").unwrap()).unwrap()
}

#[test]
fn what_is_generated_stays_and_what_is_around_it_changes() {
    let pem = |body: &str| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----");
    assert_eq!(steadied("aaaa", "bbbb", "old p@ss"), "old p@ss");
    assert_eq!(steadied("a!a a", "bb#\nbb", "old"), "old");
    assert_eq!(steadied("YQ==", "YmI=", "Y2Nj"), "Y2Nj");
    assert_eq!(
        steadied("host: new\npass: aa\n", "host: new\npass: bb\n", "pass: o@ld\nhost: old\n"),
        "host: new\npass: o@ld\n"
    );
    assert_eq!(steadied("db://u:aa@new:2", "db://u:bb@new:2", "db://u:old@old:1"), "db://u:old@new:2");
    assert_eq!(
        steadied(r#"[{"k":"x"},{"k":"a"}]"#, r#"[{"k":"x"},{"k":"b"}]"#, r#"[{"k":"y"},{"k":"o"}]"#),
        r#"[{"k":"x"},{"k":"o"}]"#
    );
    assert_eq!(steadied("p=aa\nq=cc", "p=bb\nq=dd", "q=old"), "p=aa\nq=old");
    assert_eq!(steadied("at: new\nkey: a!a\n", "at: new\nkey: #b b\n", "at: old\nkey: o?d\n"), "at: new\nkey: o?d\n");
    let [first, second, old] = ["a.", "bb.", "."].map(|start| format!("$2a$10${start:x<53}"));
    assert_eq!(
        steadied(&format!("new:{first}"), &format!("new:{second}"), &format!("new:{old}")),
        format!("new:{old}")
    );
    assert_eq!(steadied(&(pem("a\na") + "\n"), &(pem("b") + "\n"), &(pem("o\nl\nd") + "\n")), pem("o\nl\nd") + "\n");
}

#[test]
fn a_new_place_for_a_generated_value_gets_the_one_that_is_kept() {
    let render = |ca: &str| {
        let encoded = base64::encode(ca);
        [object("ConfigMap", &json!({"caBundle": encoded})), object("Secret", &json!({"ca.crt": encoded}))]
    };
    let (mut objects, [_, old]) = (render("first"), render("old"));
    generated::keep(&mut objects, &render("second"), |object| Some(&old).filter(|old| old.id() == object.id()));
    assert_eq!(objects, render("old"));
}

#[test]
fn set_reads_what_helm_reads() {
    let mut values = map(&json!({"list": [{"a": 1}, "kept"], "gone": 1}));
    let text = r"list[0].b=true,a\.b.c=x\,y,ports={80,http},gone=null,zip=007,n=-3,empty=,url=a=b,grid[1][0]=0";
    values::set(&mut values, text, true).unwrap();
    values::set(&mut values, "text=true", false).unwrap();
    let expected = json!({
        "list": [{"a": 1, "b": true}, "kept"], "a.b": {"c": "x,y"}, "ports": [80, "http"], "gone": null, "zip": "007",
        "n": -3, "empty": "", "url": "a=b", "grid": [null, [0]], "text": "true",
    });
    assert_eq!(json!(values), expected);
    for bad in ["a", "=1", "a.=1", "a[x]=1", "a[99999]=1", "a[0]b=1", "a={1", "a=1,b", &"a.".repeat(99)] {
        assert!(values::set(&mut values.clone(), bad, true).is_err(), "{bad}");
    }
    let large = map(&json!({"a.b": [10_000_000], "small": 5, "password": 12_345_678, "pin": 87_654_321}));
    assert_eq!(values::large_numbers(&large, &["87654321".into()]), [r"a\.b[0]=10000000"]);
}

#[test]
fn values_are_merged_in_order_with_nulls_kept_and_only_those_of_secrets_are_masked() {
    let mut spec = ChartSpec::new("oci://example.com", "disk", "1.0.0");
    spec.values_from =
        serde_json::from_value(json!([{"kind": "ConfigMap", "name": "it"}, {"kind": "Secret", "name": "it"}])).unwrap();
    spec.values = map(&json!({"a": {"z": null}}));
    let found = [
        object("ConfigMap", &json!({"values.yaml": "a: {x: public, w: 1, z: 1}"})),
        object("Secret", &json!({"values.yaml": base64::encode("a: {w: pw}\nlong: hunter22")})),
    ];
    let found: Referenced = found.into_iter().map(|it| (ObjectId::new("", it.kind(), Some("ns"), "it"), it)).collect();
    let inputs = Inputs::of(&spec, "ns", &found).unwrap();
    assert_eq!(json!(inputs.values), json!({"a": {"x": "public", "w": "pw", "z": null}, "long": "hunter22"}));
    assert_eq!(
        inputs.mask("public 'pw' pwd xhunter22x aHVudGVyMjI="),
        "public '<redacted>' pwd x<redacted>x <redacted>"
    );
}

#[test]
fn a_pull_secret_gives_the_login_of_the_repositorys_host() {
    let config = json!({"auths": {"other.com": {"auth": base64::encode("no:no")}, "https://example.com": {"auth": base64::encode("me:a:b")}}});
    let secret = object("Secret", &json!({".dockerconfigjson": base64::encode(config.to_string())}));
    let found = [(ObjectId::new("", "Secret", Some("ns"), "it"), secret)].into();
    let mut spec = ChartSpec::new("oci://example.com/charts", "disk", "1.0.0");
    spec.secret_ref = Some(crate::api::SecretName::new("it"));
    let login = Access::of(&spec, "ns", &found).unwrap().login.unwrap();
    assert_eq!([login.username, login.password], ["me", "a:b"]);
    spec.repository = "oci://third.com".into();
    assert!(Access::of(&spec, "ns", &found).err().unwrap().message().contains("no login for third.com"));
}

#[test]
fn a_value_is_withheld_by_its_name_or_by_where_it_goes_and_a_reference_is_not() {
    let values =
        json!({"dsm": [{"host": "nas.local", "pw": "zzz"}], "token": "abc", "existingSecret": "it", "region": "north"});
    let secret = object("Secret", &json!({"config": base64::encode("nas.local zzz north")}));
    let withheld = Withheld::of(&map(&values), &[secret], &[object("ConfigMap", &json!({"region": "north"}))]);
    assert_eq!(withheld.keys(), "dsm[0].host, dsm[0].pw, token");
    let (public, private) = withheld.split(&map(&values));
    assert_eq!(json!(public), json!({"existingSecret": "it", "region": "north"}));
    let mut filled = withheld.clone();
    filled.fill(&private);
    assert_eq!(json!(filled.values()), values);
}

#[test]
fn nothing_that_helm_would_take_for_a_flag_or_a_range_is_a_location() {
    for (name, version) in
        [("-x", "1.0.0"), ("a/b", "1.0.0"), ("x", "-1.0.0"), ("x", "1.0"), ("x", "1.x.0"), ("x", "1.0.0 || 2")]
    {
        assert!(Location::remote("https://example.com", name, Some(version)).is_err(), "{name} {version}");
    }
    let tagged = Location::parse("oci://example.com:5000/charts/disk:v1.0.0-rc.1_b2", None, None).unwrap();
    assert_eq!(tagged.to_string(), "chart disk v1.0.0-rc.1+b2 of oci://example.com:5000/charts");
    assert!(tagged.check_version("1.0.0-rc.1+b2").is_ok() && tagged.check_version("1.0.0-rc.1").is_err());
}

#[test]
fn a_chart_tests_the_apis_that_it_quotes_and_a_clouds_suffix_is_dropped() {
    let mut contents = Contents::default();
    contents.add(
        "c/charts/sub/templates/a.yaml",
        br#"{{ include "has" "a.io/v1beta1/Kind" }} "b.io/v1" "not/this" c.io/v1"#,
    );
    assert!(contents.tested_apis().is_empty());
    contents.add("c/templates/_has.tpl", b"{{ .Capabilities.APIVersions.Has . }}");
    assert_eq!(contents.tested_apis(), ["a.io/v1beta1/Kind", "b.io/v1"]);
    let mut capabilities = Capabilities::default();
    capabilities.set_version("v1.33.5-eks-1");
    assert_eq!(capabilities.kube_version.unwrap(), "v1.33.5");
}

#[test]
fn a_snapshot_controller_stays_in_a_pod_that_must_not_restart() {
    let containers =
        json!([{"name": "driver", "image": "disk"}, {"name": "bundled", "image": "r/snapshot-controller:v8"}]);
    let spec = json!({"template": {"spec": {"containers": containers}}});
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "d"}, "spec": spec});
    let mut input = crate::manifest::Bundle::default();
    input.add("release", workload.to_string().as_bytes()).unwrap();
    let (name, namespace) = (Some("disk.example.com".into()), Some("ns".into()));
    let options = crate::import::Options { name, namespace, is_running: true, ..Default::default() };
    let imported = crate::import::import(input, &options).unwrap();
    assert_eq!(imported.objects()[0].json()["spec"], spec);
    assert!(imported.notes[0].contains("bundled of Deployment d stays until the next upgrade"), "{:?}", imported.notes);
}

#[test]
fn a_file_of_values_may_have_several_documents_and_its_fault_is_named_without_a_quote() {
    assert_eq!(json!(values::read("f", b"a: {b: 1}\n---\na: {c: 2}\n").unwrap()), json!({"a": {"b": 1, "c": 2}}));
    for (text, words) in
        [(&b"a: b\nhunter2: c: d"[..], "f:2: invalid YAML"), (b"# caf\xe9 hunter2\n", "save the file as UTF-8")]
    {
        let error = values::read("f", text).unwrap_err();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_password_is_masked_in_gos_json_too() {
    let mut known = crate::object::redact::Known::default();
    known.learn_value("Tr0ub&dor<3");
    assert_eq!(known.text(r#"{"p":"Tr0ub\u0026dor\u003c3"}"#), r#"{"p":"<redacted>"}"#);
}

#[test]
fn only_a_revision_of_the_same_release_replaces_a_takeover() {
    let origin = |name: &str| format!("ns/sh.helm.release.v1.{name}");
    assert!(release::is_same_release(&origin("disk.v9"), &origin("disk.v10")));
    assert!(!release::is_same_release(&origin("disk.v1"), &origin("disk.v1.v1")));
}
