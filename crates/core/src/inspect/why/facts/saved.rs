//! The facts as a file of a support bundle: one line of JSON about the reads, and then one for each object.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Facts, Unread};
use crate::Object;
use crate::model::workload;
use crate::object::redact::{self, Known};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    /// When the cluster was read, in Unix seconds.
    time: i64,
    answers: BTreeMap<String, Option<Unread>>,
    logs: BTreeMap<String, String>,
}

impl Facts {
    /// The file. The values of `known`, and those of the Secrets that were read for the facts, are masked.
    pub fn save(&self, time: i64, known: &Known, with_logs: bool) -> String {
        let mask = |text: &str| redact::text(&known.text(&self.secrets.text(text)));
        let logs = self.logs.iter().filter(|_| with_logs).map(|(path, text)| (path.clone(), mask(text))).collect();
        let head = Head { format: FORMAT, time, answers: self.answers.clone(), logs };
        let line = |object: Object| {
            let is_workload = workload::is_workload(&object);
            let mut json = Value::from(object);
            // Names and references stay, even one that a Secret happens to repeat, or the chains would come apart.
            if is_workload {
                known.object(&mut json["spec"]);
                json = redact::object(&json);
            }
            mask_messages(&mut json, &mask);
            format!("{json}\n")
        };
        let objects = self.places.values().filter_map(|place| self.at(*place)).map(line);
        [serde_json::to_string(&head).unwrap_or_default() + "\n"].into_iter().chain(objects).collect()
    }

    /// The facts of such a file, and the time at which they were read. The error says what is wrong with it.
    pub fn load(text: &str) -> Result<(Self, i64), String> {
        let mut lines = text.lines();
        let head: Head = serde_json::from_str(lines.next().unwrap_or_default()).map_err(|_| "its line 1 is damaged")?;
        if head.format > FORMAT {
            return Err("it was written by a later csikeeper".into());
        }
        let mut facts = Self { answers: head.answers, logs: head.logs, ..Self::default() };
        for (number, line) in (2..).zip(lines) {
            let object: Object = serde_json::from_str(line).map_err(|_| format!("its line {number} is damaged"))?;
            let is_storage = object.pod_template().is_some();
            facts.keep(object.id(), object, is_storage);
        }
        Ok((facts, head.time))
    }
}

fn mask_messages(value: &mut Value, mask: &impl Fn(&str) -> String) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| mask_messages(item, mask)),
        Value::Object(map) => {
            for (key, item) in map {
                match item {
                    Value::String(text) if key == "message" || key == "volumeHandle" => *text = mask(text),
                    _ => mask_messages(item, mask),
                }
            }
        }
        _ => {}
    }
}
