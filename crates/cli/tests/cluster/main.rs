//! The operator against real API servers and kubelets, driven with kubectl as a user would drive it.

// Clippy allows these in test functions only, and not in what they call.
#![allow(clippy::unwrap_used, clippy::panic)]

/// Takes a cluster of a tier, or ends the test as skipped.
macro_rules! world {
    (ControlPlane) => {
        world!(ControlPlane, 0)
    };
    (Nodes) => {
        world!(Nodes, 2)
    };
    ($tier:ident, $nodes:literal) => {
        match crate::world::World::take(csikeeper_testkit::Tier::$tier, $nodes) {
            Some(world) => world,
            None => return,
        }
    };
}

mod charts;
mod corpus;
mod doctor;
mod driver;
mod faults;
mod foreign;
mod guard;
mod helm;
mod immutable;
mod kinds;
mod library;
mod lifecycle;
mod manual;
mod metrics;
mod nodes;
mod operator;
mod ownership;
mod packaging;
mod plan;
mod pmem;
mod probe;
mod process;
mod quiet;
mod references;
mod released;
mod repair;
mod rollouts;
mod scale;
mod secrecy;
mod settings;
mod settings_library;
mod settings_openshift;
mod snapshots;
mod startup_taint;
mod status;
mod takeover;
mod tls;
mod truth;
mod tutorial;
mod validation;
mod why;
mod world;
