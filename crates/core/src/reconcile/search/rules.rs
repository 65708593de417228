//! The two rules, and convergence, judged from the model alone.

use super::spec::{Part, Release};
use super::world::{Phase, World};

pub(super) fn check(world: &World) -> Result<(), String> {
    for driver in (0..2).filter(|driver| world.volumes[*driver].is_some()) {
        if let Some(lack) = world.lack(driver) {
            return Err(format!("a volume is stranded, since driver {driver} has no {lack}"));
        }
    }
    if world.has_broken_mount {
        return Err("a volume is stranded, since its plugin was replaced under its mount".into());
    }

    if world.has_broken_budget {
        return Err("a pod was evicted against its budget".into());
    }
    if world.closures.iter().flatten().count() > usize::try_from(world.max_unavailable).unwrap() {
        return Err("too many nodes are closed".into());
    }

    // A node that the spec no longer gives a plugin does not count.
    let taken = (0..3).filter(|node| (0..2).any(|it| world.is_taken[it][*node] && world.covers(it, *node)));
    if taken.count() > usize::try_from(world.max_unavailable).unwrap() {
        return Err("too many nodes have no working plugin".into());
    }
    for release in [Release::Crashes, Release::NeverRegisters, Release::KillsItsNode] {
        let pods = world.pods.iter().filter(|pod| pod.template.release == release && pod.phase != Phase::Terminating);
        if pods.filter(|pod| world.is_taken[0][pod.node] && world.is_up[pod.node]).count() > 1 {
            return Err("an unproven template has replaced a working plugin on several nodes".into());
        }
    }
    Ok(())
}

/// Whether a cluster that stands still is as a fresh install of its spec, or is empty if the resource was deleted.
pub(super) fn check_converged(world: &World) -> Result<(), String> {
    let mut wanted = if world.is_deleted { Vec::new() } else { world.spec.parts() };
    let mut live: Vec<Part> = world.live.values().map(|live| live.part).collect();
    wanted.sort();
    live.sort();
    let plugins = wanted.iter().filter_map(|part| part.plugin());
    let mut wanted_pods: Vec<_> = plugins.flat_map(|plugin| (0..3).map(move |node| (node, plugin, true))).collect();
    wanted_pods.sort();
    let pods: Vec<_> = world.pods.iter().map(|pod| (pod.node, pod.template, pod.works())).collect();
    let has_ended = if world.is_deleted { world.is_released } else { world.state.good == world.state.latest };
    if live == wanted && pods == wanted_pods && has_ended && world.closures == [None; 3] {
        Ok(())
    } else {
        Err("it has not converged".into())
    }
}
