//! Which driver a node with a taint waits for.

use super::known_drivers;
use crate::Object;
use crate::object::keys::STARTUP_TAINT;

/// A taint that stays on a node until a driver has registered there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Awaited<'a> {
    pub key: &'a str,
    pub(crate) driver: &'a str,
    /// Whether an operator removes it. Otherwise the driver's node plugin does.
    pub(crate) by_operator: bool,
}

impl<'a> Awaited<'a> {
    /// The taint that an operator removes for this node plugin, if any.
    pub fn of_plugin(plugin: &'a Object) -> Option<Self> {
        let (key, driver) = plugin.annotation(STARTUP_TAINT)?.split_once('=')?;
        Some(Self { key, driver, by_operator: true })
    }

    /// `None` if the taint with this key is neither one of these workloads' nor a well-known driver's.
    pub(crate) fn of_key(key: &'a str, workloads: impl IntoIterator<Item = &'a Object>) -> Option<Self> {
        let managed = workloads.into_iter().filter_map(Self::of_plugin).find(|awaited| awaited.key == key);
        managed.or_else(|| Some(Self { key, driver: known_drivers::awaited_by(key)?, by_operator: false }))
    }
}

/// The keys of the well-known drivers' startup taints.
pub fn well_known() -> impl Iterator<Item = &'static str> {
    known_drivers::startup_taints()
}
