//! What each release stored is read whole, and is written back byte for byte.

use std::fs;
use std::path::PathBuf;

use csikeeper_core::model::content::HashKey;
use csikeeper_core::state::{ObservedRecord, Revision, State, seal};
use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::record;

#[test]
fn each_stored_state_is_read_whole_and_written_back_unchanged() {
    for (file, text) in fixtures("state-") {
        let (text, file) = (text.trim_end(), file.display());
        assert_eq!(json!(State::parse(text).unwrap()).to_string(), text, "{file}");

        // An unknown field is written back too. Only one that is understood refuses a value of the wrong type.
        let stored: Value = serde_json::from_str(text).unwrap();
        for field in stored.as_object().unwrap().keys() {
            let mut damaged = stored.clone();
            damaged[field] = json!(0.5);
            assert!(State::parse(&damaged.to_string()).is_err(), "{file}: {field} is not read");
        }
    }
}

#[test]
fn each_stored_revision_keeps_its_id_and_is_written_back_unchanged() {
    for packed in stored("/binaryData/revision.json.gz") {
        let text = unpacked(&ByteString::deserialize(packed).unwrap().0);
        let revision: Revision = serde_json::from_str(&text).unwrap();
        assert_eq!(serde_json::to_string(&revision).unwrap(), text);
        assert_eq!(Revision::new(revision.objects.clone()).id, revision.id);
    }
}

#[test]
fn each_sealed_revision_opens_with_its_key_and_is_written_back_unchanged() {
    for (file, text) in fixtures("sealed.jsonl") {
        let objects: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let key = HashKey::of(&objects[0]).unwrap();
        assert!(objects.len() > 1, "{}", file.display());
        for object in &objects[1..] {
            let sealed = ByteString::deserialize(&object["binaryData"]["revision.json.gz.sealed"]).unwrap().0;
            let text = unpacked(&seal::open(&key, &sealed).unwrap());
            let revision: Revision = serde_json::from_str(&text).unwrap();
            assert_eq!(serde_json::to_string(&revision).unwrap(), text);
            // The id of Helm's own output also depends on the chart and its values.
            let id = Revision::new(revision.objects).sealed(&key, Vec::new()).id;
            assert!(revision.id == id || revision.id.starts_with("chart-"), "{id} is not {}", revision.id);
        }
    }
}

#[test]
fn the_observed_settings_are_written_back_unchanged() {
    for text in stored("/data/observed.json") {
        assert_eq!(ObservedRecord::parse(text.as_str().unwrap()).unwrap().text(), text);
    }
}

fn unpacked(bytes: &[u8]) -> String {
    std::io::read_to_string(GzDecoder::new(bytes)).unwrap()
}

/// The value at `pointer` in each captured object that has one.
fn stored(pointer: &str) -> Vec<Value> {
    let files = fixtures("objects.jsonl");
    let objects = files.iter().flat_map(|(_, text)| text.lines()).map(serde_json::from_str::<Value>);
    let found: Vec<Value> = objects.filter_map(|object| object.unwrap().pointer(pointer).cloned()).collect();
    assert!(found.len() >= files.len(), "a release has no {pointer}");
    found
}

/// Of every release, the files whose names start with `prefix`.
fn fixtures(prefix: &str) -> Vec<(PathBuf, String)> {
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries(record::path("offline/released/stored")).filter(|path| path.is_dir()).flat_map(entries);
    let files = files.filter(|file| file.file_name().unwrap().to_str().unwrap().starts_with(prefix));
    let found: Vec<_> = files.map(|file| (file.clone(), fs::read_to_string(file).unwrap())).collect();
    assert!(!found.is_empty(), "there is no fixture {prefix}");
    found
}
