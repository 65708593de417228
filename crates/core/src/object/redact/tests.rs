use k8s_openapi::ByteString;
use proptest::prelude::*;
use serde_json::json;

use super::*;

#[test]
fn secret_looking_values_in_text_are_masked() {
    let cases = [
        ("--password=hunter2, or so", "--password=<redacted>"),
        ("mount --api-key hunter2 --v=2", "mount --api-key <redacted> --v=2"),
        ("  user_pass = hunter2 two", "  user_pass = <redacted>"),
        ("I01 login userKey=hunter2 ok", "I01 login userKey=<redacted> ok"),
        (r#"{"clientSecret": "hun\"ter2", "id": 1}"#, r#"{"clientSecret": "<redacted>", "id": 1}"#),
        (r#"msg="{\"token\":\"hunter2\"}""#, r#"msg="{\"token\":\"<redacted>\"}""#),
        (r#"req {"secrets":{"a":"hunter2"},"b":1}"#, r#"req {"secrets":<redacted>,"b":1}"#),
        ("got Secrets:map[a:hunter2 b:c] done", "got Secrets:<redacted> done"),
        ("http://me:hun@ter2@proxy:3128/a", "http://<redacted>@proxy:3128/a"),
        ("s3://me:hun/ter2@store/a", "s3://<redacted>@store/a"),
        ("GET https://a/b?sv=1&sig=hunter2", "GET https://a/b?sv=1&sig=<redacted>"),
        ("sent Authorization: Basic hunter2 to", "sent Authorization: Basic <redacted> to"),
        ("as Bearer hunter2 or eyJa.eyJb.c", "as Bearer <redacted> or <redacted>"),
        ("key = AQBs0123456789abcdefghij==", "key = <redacted>"),
        (
            "- name: DB_PASSWORD\n  value: hunter2\n- name: A\n  value: b",
            "- name: DB_PASSWORD\n  value: <redacted>\n- name: A\n  value: b",
        ),
        ("[{name: TOKEN, value: 'hunter2'}]", "[{name: TOKEN, value: '<redacted>'}]"),
        (
            "<a><password id='1'>hunter2</password><user>me</user>",
            "<a><password id='1'><redacted></password><user>me</user>",
        ),
        ("<token>\n  hunter2\n</token>", "<token>\n  <redacted>\n</token>"),
        ("{\"password\":\n  \"hunter2\",\n\"user\":\n  \"me\"}", "{\"password\":\n  <redacted>\n\"user\":\n  \"me\"}"),
        ("password: |\n  hunter2\nuser: me", "password: |\n  <redacted>\nuser: me"),
        (
            "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----\nb",
            "<redacted>\n<redacted>\n<redacted>\nb",
        ),
    ];
    for (given, expected) in cases {
        assert_eq!(text(given), expected);
    }
}

#[test]
fn what_only_speaks_of_secrets_stays() {
    let cases = [
        "--token=$(ACCESS_TOKEN)",
        "--enable-secret-rotation=false",
        "--tls-key=/certs/tls.key",
        "secret \"cloud\" not found",
        "secretName: cloud",
        "topologyKey: kubernetes.io/hostname",
        "key: CriticalAddonsOnly",
        "unix:///csi/csi.sock",
        "docker://registry:5000/driver@sha256:ab",
        "registry.k8s.io/csi-secrets-store/driver:v1.6.0",
        "passes=3 bypass: on",
    ];
    for given in cases {
        assert_eq!(text(given), given);
    }
}

#[test]
fn an_object_is_masked_at_any_depth_and_keeps_the_rest() {
    let resource = |secret: &str| {
        let container = json!({
            "args": ["--password", secret, format!("--token={secret}"), "--v=2"],
            "env": [
                {"name": "AWS_SECRET_ACCESS_KEY", "value": secret},
                {"name": "HTTPS_PROXY", "value": format!("http://{secret}@proxy")},
                {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "cloud", "key": "password"}}},
            ],
        });
        json!({"metadata": {"annotations": {LAST_APPLIED: secret}}, "spec": {"manifests": [
            {"kind": "Pod", "spec": {"containers": [container]}},
            {"kind": "StorageClass", "parameters": {"restuserkey": "x", "adminKey": secret, "csi.storage.k8s.io/node-stage-secret-name": "cloud"}},
            {"kind": "ConfigMap", "data": {"token": secret, "a.conf": format!("[a]\npassword = {secret}\nb = c")}, "binaryData": {"a": secret}},
            {"kind": "Secret", "data": {"a": secret}, "stringData": {"b": secret}},
        ]}})
    };
    let mut expected = resource(MASK);
    expected["spec"]["manifests"][1]["parameters"]["restuserkey"] = MASK.into();
    assert_eq!(object(&resource("hunter2")), expected);
}

#[test]
fn a_proxys_password_is_masked_however_malformed_its_address() {
    for address in [
        "me:hunter2@proxy",
        "http://me:hunter2/x@proxy",
        "http://me:hunter2 x@proxy",
        "me:hunter2://x@proxy",
        "http:/me:hunter2@proxy",
        "http://me:x@hunter2 y@proxy",
    ] {
        let masked = object(&json!({"httpsProxy": address, "env": [{"name": "HTTP_PROXY", "value": address}]}));
        assert!(!masked.to_string().contains("hunter2"), "{masked}");
    }
}

#[test]
fn a_pair_shows_that_a_masked_value_changed() {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let before = json!([variable("TOKEN", "a"), variable("PASSWORD", "b")]);
    let after = json!([variable("NEW", "c"), variable("TOKEN", "a"), variable("PASSWORD", "d")]);
    let expected = json!([variable("NEW", "c"), variable("TOKEN", MASK), variable("PASSWORD", "<redacted> (changed)")]);
    assert_eq!(pair(&before, &after), (object(&before), expected));
}

#[test]
fn known_values_are_masked_whatever_they_are_called() {
    let bytes = |text: &str| ByteString(text.into());
    let mut known = Known::default();
    let file = bytes("[Global]\nregion = europe\npassword = \"correct horse\"\n");
    known.learn(
        &json!({"data": {"a": bytes("hunter2\n"), "b": bytes("ter2-and-more"), "c": bytes("admin"), "d": file}}),
    );
    known.learn(&json!({"data": {"a": bytes("password")}}));
    assert_eq!(text(&known.text("password=other")), "password=<redacted>");
    let masked = known.text("admin of europe: hunter2-and-more, aHVudGVyMgo=, correct horse.");
    assert_eq!(masked, "admin of europe: <redacted>, <redacted>, <redacted>.");
}

proptest! {
    #[test]
    fn any_text_keeps_its_lines(given in "(token|name|value|key|Bearer|--|://|map|[ =:\"'\\\\{}\\[\\]@/|\né\u{3000}a]){0,24}") {
        prop_assert_eq!(text(&given).matches('\n').count(), given.matches('\n').count());
    }
}

#[test]
fn a_changed_secret_is_marked_on_its_own_line() {
    let (_, new) = pair(
        &json!({"conf": "password=one\ntoken=same\nsize=1"}),
        &json!({"conf": "password=two\ntoken=same\nsize=2"}),
    );
    assert_eq!(new["conf"], "password=<redacted> (changed)\ntoken=<redacted>\nsize=2");
}
