use serde_json::{Value, json};

use super::*;

fn volume(name: &str, phase: &str) -> Value {
    let spec = json!({"csi": {"driver": "d"}, "claimRef": {"namespace": "n", "name": name}});
    json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": phase}})
}

fn pod(name: &str, node: &str, volume: &Value) -> Consumer {
    let metadata = json!({"namespace": "n", "name": name});
    Consumer::of(&json!({"metadata": metadata, "spec": {"nodeName": node, "volumes": [volume]}})).unwrap()
}

#[test]
fn a_part_that_has_not_been_read_is_unknown_and_not_empty() {
    let (mut graph, drivers) = (StorageGraph::default(), ["d".to_owned()]);
    let volumes = Unknown::NotRead(StoragePart::Volumes { driver: "d".into() });
    assert_eq!(graph.volumes_of("d").unwrap_err(), volumes);
    assert_eq!(graph.mounts_of(&drivers).unwrap_err(), volumes);
    assert_eq!(graph.bound_in("c").unwrap_err(), Unknown::NotRead(StoragePart::BoundVolumes { class: "c".into() }));
    let dependents = Unknown::NotRead(StoragePart::Dependents { driver: "d".into() });
    assert_eq!(graph.dependents_of(&drivers).unwrap_err(), dependents);

    graph.volumes.insert("d".into(), Known::Read(Arc::default()));
    assert!(graph.volumes_of("d").unwrap().is_empty());
    assert!(graph.volumes_of("other").is_err());
    assert_eq!(graph.mounts_of(&drivers).unwrap_err(), Unknown::NotRead(StoragePart::Consumers));
}

#[test]
fn one_unreadable_part_makes_the_whole_answer_unknown() {
    let mut graph = StorageGraph::default();
    graph.dependents.insert("a".into(), Known::Read(Arc::default()));
    graph.dependents.insert("d".into(), Known::Unreadable(Refusal::not_served()));
    graph.volumes.insert("d".into(), Known::Unreadable(Refusal::not_served()));
    graph.add_volume(&volume("v", "Bound"));
    let unreadable = Unknown::Unreadable(Refusal::not_served());
    assert_eq!(graph.dependents_of(&["a".into(), "d".into()]).unwrap_err(), unreadable);
    assert_eq!(graph.volumes_of("d").unwrap_err(), unreadable);
}

#[test]
fn pods_use_a_driver_through_claims_and_inline_volumes() {
    let mut graph = StorageGraph::default();
    graph.add_consumer(pod("claims", "one", &json!({"persistentVolumeClaim": {"claimName": "v"}})));
    graph.add_consumer(pod("inline", "two", &json!({"csi": {"driver": "d"}})));
    graph.add_consumer(pod("other", "two", &json!({"csi": {"driver": "e"}})));
    assert_eq!(graph.mounts_seen("d").pods_by_node(), [("two", vec!["n/inline"])].into());

    graph.add_volume(&volume("v", "Bound"));
    graph.add_volume(&volume("w", "Released"));
    let mounts = graph.mounts_of(&["d".into()]).unwrap();
    assert_eq!(mounts.pods_by_node(), [("one", vec!["n/claims"]), ("two", vec!["n/inline"])].into());
    assert_eq!(mounts.mounted_on(&["one", "two"].into()), ["n/inline (inline 1)", "v"]);
    assert_eq!(graph.bound_seen(), ["v"].into());
}

#[test]
fn only_the_graphs_volume_honours_the_migration_annotation() {
    let metadata = json!({"name": "v", "annotations": {"pv.kubernetes.io/migrated-to": "rbd.csi.ceph.com"}});
    let annotated = json!({"metadata": metadata, "spec": {"rbd": {}}});
    assert_eq!(&*Volume::of(&annotated).unwrap().driver, "rbd.csi.ceph.com");
    assert_eq!(PersistentVolume::of(&annotated).driver(), None);

    let in_tree = json!({"metadata": metadata, "spec": {"awsElasticBlockStore": {}}});
    assert_eq!(&*Volume::of(&in_tree).unwrap().driver, "ebs.csi.aws.com");
    assert_eq!(PersistentVolume::of(&in_tree).in_tree_driver(), Some("ebs.csi.aws.com"));
}
