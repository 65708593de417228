//! Decides which objects stay: by the flags, by each object's own nature, and by what only left-out objects need.

use std::collections::BTreeSet;

use serde_json::Value;

use super::omission::{self, Omission};
use super::{ImportError, LeftOut, Options, Selector, dependents, flag_value, listing};
use crate::Object;
use crate::manifest::{Bundle, Document, ReadError, printable};

pub(super) struct Candidate {
    pub(super) document: Document,
    named: bool,
    /// Named by `--keep`.
    pub(super) pinned: bool,
    pub(super) omission: Option<Omission>,
}

/// The objects that stay. Each of the others gets a note.
pub(super) fn select(
    input: Bundle,
    options: &Options,
    notes: &mut Vec<String>,
    left_out: &mut Vec<LeftOut>,
) -> Result<Vec<Document>, ImportError> {
    if input.documents.is_empty() && input.nameless.is_empty() {
        return Err(ImportError::Empty);
    }
    for (flag, selectors) in [("--keep", &options.keep), ("--exclude", &options.exclude)] {
        for selector in selectors {
            match check_match(flag, selector, &input.documents) {
                Err(_) if options.remembered.contains(selector) => {
                    notes.push(format!("the remembered {flag} {selector} matches no object of this input"));
                }
                checked => checked?,
            }
        }
    }
    let named = input.documents.into_iter().map(|document| Candidate::judge(document, options));
    let nameless = input.nameless.into_iter().map(Candidate::judge_nameless);
    let mut candidates = named.chain(nameless).collect::<Result<Vec<_>, _>>()?;
    dependents::omit_all(&mut candidates);

    let mut kept = Vec::new();
    for Candidate { mut document, named, pinned, omission } in candidates {
        let Document { object, origin } = &mut document;
        if let Some(omission) = omission {
            let what = if named { object.id().to_string() } else { format!("a {} with no name", object.kind()) };
            notes.push(format!("left out {what} ({origin}): {omission}"));
            let hook = if let Omission::Hook(events) = &omission { Some(events.clone()) } else { None };
            left_out.extend((named && omission != Omission::Test).then(|| LeftOut {
                id: object.id(),
                hook,
                is_hook: object.annotation("helm.sh/hook").is_some(),
            }));
            continue;
        }
        let mut trimmed = object.clone();
        for container in if pinned { Vec::new() } else { remove_snapshot_containers(&mut trimmed) } {
            let (id, why) = (object.id(), Omission::SnapshotStack);
            notes.push(if options.is_running {
                format!("container {container} of {id} stays until the next upgrade, which leaves it out: {why}")
            } else {
                format!("left out container {container} of {id} ({origin}): {why}")
            });
        }
        if !options.is_running {
            *object = trimmed;
        }
        kept.push(document);
    }
    match notes.first() {
        Some(first) if kept.is_empty() => Err(ImportError::NothingLeft(printable(first))),
        _ => Ok(kept),
    }
}

impl Candidate {
    fn judge(document: Document, options: &Options) -> Result<Self, ImportError> {
        let object = &document.object;
        let [pinned, excluded] =
            [&options.keep, &options.exclude].map(|list| list.iter().any(|one| one.matches(object)));
        let omission = match (pinned, excluded) {
            (true, true) => return Err(ImportError::KeptAndExcluded(printable(&flag_value(object)))),
            (true, _) if object.is("", "Secret") && !options.is_for_operator => {
                return Err(ImportError::KeptSecret(printable(&flag_value(object))));
            }
            (true, _) => None,
            (_, true) => Some(Omission::Excluded),
            _ => Omission::of(object, options.is_for_operator),
        };
        Ok(Self { document, named: true, pinned, omission })
    }

    /// A driver works without a class, so a chart's unnamed one need not stop the import. Any other object must.
    fn judge_nameless(document: Document) -> Result<Self, ImportError> {
        let is_class = matches!(document.object.kind(), "StorageClass" | "VolumeSnapshotClass");
        let omission = Omission::of(&document.object, false).or(is_class.then_some(Omission::NamelessClass));
        let omission = omission.ok_or_else(|| ReadError::nameless(&document))?;
        Ok(Self { document, named: false, pinned: false, omission: Some(omission) })
    }
}

fn check_match(flag: &str, selector: &Selector, documents: &[Document]) -> Result<(), ImportError> {
    let objects = || documents.iter().map(|document| &document.object);
    if objects().any(|object| selector.matches(object)) {
        return Ok(());
    }
    let alike: BTreeSet<String> = objects().filter(|object| selector.matches_kind(object)).map(flag_value).collect();
    let hint = if alike.is_empty() {
        format!("the kinds in the input are {}", listing(objects().map(Object::kind).collect::<BTreeSet<_>>()))
    } else {
        format!("the input has {}", listing(alike))
    };
    Err(ImportError::NoMatch { flag: format!("{flag} {selector}"), hint })
}

/// The names of the containers removed.
fn remove_snapshot_containers(object: &mut Object) -> Vec<String> {
    let containers = object.pod_template_mut().and_then(|template| template.pointer_mut("/spec/containers"));
    let Some(Value::Array(containers)) = containers else { return Vec::new() };
    let removed = containers.extract_if(.., |container| omission::is_snapshot_service(container));
    removed.map(|container| container["name"].as_str().unwrap_or_default().to_owned()).collect()
}
