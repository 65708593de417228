//! Revision ids and pod templates, as digests. A changed template restarts a driver's pods when csikeeper is upgraded.

use std::fs;

use csikeeper_core::Object;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::apply::merge::merge_live_fields;
use csikeeper_core::state::Revision;
use csikeeper_testkit::corpus;

use super::{printed, record};
use crate::corpus::{folders, import_folder};

/// The digests of some inputs, each on a line.
#[derive(Default)]
struct Digests {
    revisions: Vec<String>,
    templates: Vec<String>,
}

#[test]
fn the_released_inputs_give_the_same_pod_templates_and_revisions() {
    let mut digests = Digests::default();
    for entry in fs::read_dir(record::path("offline/released/inputs")).unwrap() {
        let file = entry.unwrap().path();
        digests.add(file.file_stem().unwrap().to_str().unwrap(), &fs::read_to_string(&file).unwrap());
    }
    record::assert_kept("offline/released/templates-of-inputs.txt", digests.templates);
    digests.revisions.sort();
    record::assert_same("offline/released/revisions-of-inputs.txt", &(digests.revisions.join("\n") + "\n"));
}

#[test]
fn the_corpus_gives_the_same_pod_templates_and_revisions() {
    let Some(corpus) = corpus() else { return };
    let mut digests = Digests::default();
    for folder in folders(&corpus) {
        digests.add(folder.file_name().unwrap().to_str().unwrap(), &import_folder(&folder, &[]).stdout);
    }
    digests.add("pmem", &fs::read_to_string(corpus.join("pmem/example.yaml")).unwrap());
    record::assert_kept("offline/released/templates-of-corpus.txt", digests.templates);
    // The corpus is outside the repository, so a driver that is added to it must not fail the test.
    record::assert_kept("offline/released/revisions-of-corpus.txt", digests.revisions);
}

impl Digests {
    /// Renders a resource on an ordinary cluster, and on one with every setting.
    fn add(&mut self, name: &str, resource: &str) {
        let configured = format!("{resource}\n---\n{}", include_str!("settings.yaml"));
        for (name, input) in [(name.to_owned(), resource), (format!("{name} with settings"), &configured)] {
            let rendered = printed(&["render", "-", "--image=example.com/csikeeper:v1"], input);
            let objects: Vec<Object> = rendered.into_iter().map(|object| object.try_into().unwrap()).collect();
            for object in &objects {
                let created = merge_live_fields(object, None);
                let Some(template) = created.json().pointer("/spec/template") else { continue };
                self.templates.push(format!("{name}, {}: {}", object.id(), Digest::of(template).short(16)));
            }
            self.revisions.push(format!("{name}: {}", Revision::new(objects).id));
        }
    }
}
