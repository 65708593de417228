//! Damaged reviews are refused, or get the verdict that the rules give on the whole objects.

use serde_json::{Value, json};

use super::tests::{class, valid};
use super::{REVIEW_VERSION, Review, Verdict};
use crate::fuzz::{self, Random};

const WORDS: [&str; 22] = [
    "spec",
    "source",
    "spec.source",
    "source.volumeHandle",
    "volumeHandle",
    "volumeHandles",
    "snapshotHandle",
    "selector",
    "sourceVolumeMode",
    "volumeSnapshotClassName",
    "volumeSnapshotRef",
    "name",
    "namespace",
    "driver",
    "annotations",
    "snapshot",
    "snapshot.storage.kubernetes.io/is-default-class",
    "true",
    "UPDATE",
    "snapshot.storage.k8s.io/v1/../../x",
    "",
    "\u{1b}\u{9b}\u{2028}\"\n",
];
const TOKENS: [&str; 12] = ["[", "{", "]", "}", ",", ":", "\"", "\\", "null", "1e999", "\"\\ud800\"", "{\"spec\":"];

fn body(random: &mut Random) -> String {
    let kind = *random.pick(&["VolumeSnapshot", "VolumeGroupSnapshot"]);
    let mut old = match random.below(3) {
        0 => valid(kind),
        1 => valid(&format!("{kind}Content")),
        _ => class(&format!("{kind}Class"), "a", "d", "true"),
    };
    for _ in 0..random.below(3) {
        fuzz::mutate_value(random, &mut old, &WORDS);
    }
    let mut new = old.clone();
    for _ in 0..random.below(3) {
        fuzz::mutate_value(random, &mut new, &WORDS);
    }
    let operation = random.pick(&["CREATE", "CREATE", "UPDATE", "UPDATE", "DELETE"]);
    let request = json!({"uid": random.pick(&WORDS), "operation": operation, "object": new, "oldObject": old});
    let mut review = json!({"apiVersion": REVIEW_VERSION, "request": request});
    if random.one_in(8) {
        fuzz::mutate_value(random, &mut review, &WORDS);
    }
    let mut bytes = review.to_string().into_bytes();
    if random.one_in(8) {
        fuzz::mutate_bytes(random, &mut bytes, &TOKENS);
    }
    String::from_utf8_lossy(&bytes).into()
}

fn verdict(review: &Review) -> Verdict {
    match review.judge() {
        Verdict::NeedsClasses { .. } => review.judge_default(Ok(&[class("VolumeSnapshotClass", "b", "d", "true")])),
        verdict => verdict,
    }
}

#[test]
fn the_handler() {
    fuzz::run(body, |body| {
        let Ok(review) = Review::parse(body.as_bytes()) else { return false };
        fuzz::assert_printable(&review.subject());
        let given = verdict(&review);
        let answer: Value = serde_json::from_str(&review.answer(&given)).unwrap();
        assert_eq!(answer["response"]["uid"], review.uid);
        assert_eq!(answer["response"]["allowed"], given == Verdict::Allowed);

        // What the rules skip is checked for syntax only, so it may hold a number or an escape that has no value.
        if let Ok(whole @ Value::Object(_)) = serde_json::from_str(body)
            && whole["request"].is_object()
        {
            let [object, old_object] = ["object", "oldObject"].map(|field| whole["request"][field].clone());
            assert_eq!(given, verdict(&Review { object, old_object, ..review }));
        }
        given == Verdict::Allowed
    });
}
