//! The specs of the model. Each is for two drivers, of which the second has only a node plugin.

use serde::{Deserialize, Serialize};

/// The three nodes, as a bit each.
pub(super) const ALL_NODES: u8 = 0b111;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(super) enum Spec {
    Base,
    Upgraded,
    /// A good release that is applied only when the cluster has become calm.
    Final,
    Crashing,
    Silent,
    KillsNodes,
    Split,
    SplitAndCrashing,
    Renamed,
    RenamedAndNarrowed,
    Narrowed,
    NoPlugin,
    NoSecondPlugin,
    NoSecondDriver,
    NoAttacher,
    ScaledToZero,
    NoAccount,
    RenamedController,
}

/// One object of a spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Part {
    CsiDriver(usize),
    Account,
    Controller { name: char, attaches: bool, replicas: u8 },
    Plugin(Plugin),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Plugin {
    pub(super) name: char,
    pub(super) driver: usize,
    pub(super) release: Release,
    pub(super) nodes: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Release {
    Good(u8),
    Crashes,
    NeverRegisters,
    KillsItsNode,
}

impl Spec {
    pub(super) fn parts(self) -> Vec<Part> {
        let plugin = |name, release, nodes| Part::Plugin(Plugin { name, driver: 0, release, nodes });
        let first = Release::Good(1);
        let plugins = match self {
            Self::Upgraded => vec![plugin('p', Release::Good(2), ALL_NODES)],
            Self::Final => vec![plugin('p', Release::Good(3), ALL_NODES)],
            Self::Crashing => vec![plugin('p', Release::Crashes, ALL_NODES)],
            Self::Silent => vec![plugin('p', Release::NeverRegisters, ALL_NODES)],
            Self::KillsNodes => vec![plugin('p', Release::KillsItsNode, ALL_NODES)],
            Self::Split => vec![plugin('p', first, 0b001), plugin('q', first, 0b110)],
            Self::SplitAndCrashing => vec![plugin('p', first, 0b001), plugin('q', Release::Crashes, 0b110)],
            Self::Renamed => vec![plugin('q', first, ALL_NODES)],
            Self::RenamedAndNarrowed => vec![plugin('q', first, 0b001)],
            Self::Narrowed => vec![plugin('p', first, 0b001)],
            Self::NoPlugin => Vec::new(),
            _ => vec![plugin('p', first, ALL_NODES)],
        };
        let name = if self == Self::RenamedController { 'd' } else { 'c' };
        let controller = Part::Controller {
            name,
            attaches: self != Self::NoAttacher,
            replicas: u8::from(self != Self::ScaledToZero),
        };
        let second = Part::Plugin(Plugin { name: 's', driver: 1, release: first, nodes: ALL_NODES });
        let others = [
            Some(Part::CsiDriver(0)),
            Some(Part::CsiDriver(1)).filter(|_| self != Self::NoSecondDriver),
            Some(Part::Account).filter(|_| self != Self::NoAccount),
            Some(controller),
            Some(second).filter(|_| ![Self::NoSecondPlugin, Self::NoSecondDriver].contains(&self)),
        ];
        others.into_iter().flatten().chain(plugins).collect()
    }
}

impl Part {
    pub(super) fn plugin(self) -> Option<Plugin> {
        if let Self::Plugin(plugin) = self { Some(plugin) } else { None }
    }
}

impl Plugin {
    pub(super) fn covers(self, node: usize) -> bool {
        self.nodes & (1 << node) != 0
    }
}
