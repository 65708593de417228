//! The names, labels and meanings of the operator's metrics.

use std::time::Duration;

use csikeeper_core::api::{Phase, RolloutState};

use super::text::Page;
use super::{All, Metrics, Reported, Resource};

const ROLLOUT_STATES: [RolloutState; 7] = [
    RolloutState::Progressing,
    RolloutState::Complete,
    RolloutState::RolledBack,
    RolloutState::Paused,
    RolloutState::WaitingForIdleNodes,
    RolloutState::WaitingForWindow,
    RolloutState::EvictionBlocked,
];

type Label<'a> = (&'a str, &'a str);

impl Metrics {
    pub(crate) fn page(&self, operator: &str, version: &str) -> Page {
        let (all, mut page) = (self.lock(), Page::default());
        page.gauge("csikeeper_build_info", "Always 1; the labels name the operator and its version.")
            .add(&[("operator", operator), ("version", version)], 1);
        page.gauge("csikeeper_leader", "1 if this process acts, and 0 on a standby.").add(&[], u8::from(all.leading));
        all.statuses(&mut page);
        all.nodes(&mut page);
        all.work(&mut page);
        all.probes(&mut page);
        all.certificates(&mut page);
        page
    }
}

impl All {
    fn statuses(&self, page: &mut Page) {
        let mut family =
            page.gauge("csikeeper_condition", "1 for the status that a condition has, and 0 for the rest.");
        let settings = ([("kind", "StorageConfig"), ("name", "cluster")], &self.settings);
        for ([kind, name], conditions) in self.reported().map(|(of, _, it)| (of, &it.conditions)).chain([settings]) {
            for (type_, holds) in conditions {
                for (status, value) in [("true", Some(true)), ("false", Some(false)), ("unknown", None)] {
                    family.add(&[kind, name, ("condition", type_), ("status", status)], u8::from(*holds == value));
                }
            }
        }
        let mut family = page.gauge("csikeeper_status_info", "Always 1; the labels give the phase and Ready's reason.");
        for ([kind, name], _, reported) in self.reported() {
            let phase = reported.phase.map(|phase| format!("{phase:?}")).unwrap_or_default();
            family.add(&[kind, name, ("phase", &phase), ("reason", &reported.reason)], 1);
        }
        let mut family = page.gauge("csikeeper_nodes", "Nodes on which the plugin is in a state.");
        for ([kind, name], _, reported) in self.reported() {
            for (state, count) in
                ["desired", "updated", "ready", "registered"].iter().zip(reported.nodes.iter().flatten())
            {
                family.add(&[kind, name, ("state", state)], count);
            }
        }
        let mut family = page.gauge("csikeeper_rollout_state", "1 for the state of the rollout, and 0 for the rest.");
        for ([kind, name], current) in self.managed().filter_map(|(of, _, reported)| Some((of, reported.rollout?))) {
            for state in ROLLOUT_STATES {
                family.add(&[kind, name, ("state", &format!("{state:?}"))], u8::from(state == current));
            }
        }
    }

    fn nodes(&self, page: &mut Page) {
        let mut gauge = |name, help, value: fn(&Reported) -> Option<i64>| {
            let mut family = page.gauge(name, help);
            self.managed()
                .filter_map(|(of, _, it)| Some((of, value(it)?)))
                .for_each(|(of, value)| family.add(&of, value));
        };
        gauge("csikeeper_rollout_closed_nodes", "Nodes that are closed while their pods are evicted.", |it| {
            Some(it.closed_nodes)
        });
        gauge("csikeeper_rollout_next_window_timestamp_seconds", "When the awaited window opens.", |it| it.next_window);
        gauge("csikeeper_startup_tainted_nodes", "Nodes that still have the startup taint.", |it| it.awaiting_startup);
    }

    fn work(&self, page: &mut Page) {
        let mut count = |name, help, value: fn(&Resource) -> u64| {
            let mut family = page.counter(name, help);
            self.each().for_each(|(of, resource)| family.add(&of, value(resource)));
        };
        count("csikeeper_repairs_total", "Objects restored after someone deleted or changed them.", |it| it.repairs);
        count("csikeeper_evictions_total", "Pods evicted so that their node plugin could be replaced.", |it| {
            it.evictions
        });
        count("csikeeper_reconciles_total", "Passes over a resource.", |it| it.reconciles);
        count("csikeeper_reconcile_errors_total", "Passes that a failed request left unfinished.", |it| it.errors);
        let mut family = page.histogram("csikeeper_reconcile_duration_seconds", "How long a pass takes.");
        for (kind, histogram) in &self.durations {
            family.add_histogram(&[("kind", kind)], histogram);
        }
    }

    fn probes(&self, page: &mut Page) {
        let mut family = page.counter("csikeeper_probes_total", "Probes that ended, on schedule or on a canary.");
        for ([kind, name], resource) in self.each().filter(|(_, resource)| resource.probes != [0, 0]) {
            for (result, count) in ["passed", "failed"].iter().zip(resource.probes) {
                family.add(&[kind, name, ("result", result)], count);
            }
        }
        let last = || self.managed().filter_map(|(of, _, reported)| Some((of, reported.probe.as_ref()?)));
        let mut family = page.gauge("csikeeper_probe_success", "1 if the last scheduled probe passed, else 0.");
        last().for_each(|(of, probe)| family.add(&of, u8::from(probe.passed)));
        let mut family = page.gauge("csikeeper_probe_timestamp_seconds", "When the last scheduled probe ended.");
        last().for_each(|(of, probe)| family.add(&of, probe.finished));
        let mut family =
            page.gauge("csikeeper_probe_step_duration_seconds", "The time of each step that passed in that probe.");
        for ([kind, name], probe) in last() {
            for timing in &probe.steps {
                let seconds = Duration::from_millis(timing.milliseconds).as_secs_f64();
                family.add(&[kind, name, ("step", &timing.step.to_string())], seconds);
            }
        }
    }

    fn certificates(&self, page: &mut Page) {
        let all = || {
            self.managed().flat_map(|([kind, name], resource, _)| {
                resource.certificates.iter().map(move |(secret, it)| ([kind, name, ("secret", secret.as_str())], it))
            })
        };
        let mut family = page.gauge("csikeeper_certificate_expiry_timestamp_seconds", "When a certificate expires.");
        all().for_each(|(labels, (_, until))| family.add(&labels, until));
        let mut family = page.gauge("csikeeper_certificate_lifetime_seconds", "How long it is valid in all.");
        all().for_each(|(labels, (from, until))| family.add(&labels, until - from));
    }

    /// Every resource, with the labels that name it.
    fn each(&self) -> impl Iterator<Item = ([Label<'_>; 2], &Resource)> {
        self.resources.iter().map(|((kind, name), it)| ([("kind", kind.as_str()), ("name", name.as_str())], it))
    }

    fn reported(&self) -> impl Iterator<Item = ([Label<'_>; 2], &Resource, &Reported)> {
        self.each().filter_map(|(of, resource)| Some((of, resource, resource.reported.as_ref()?)))
    }

    /// The resources that the operator still manages. The values recorded for an Unmanaged or Removed one are stale.
    fn managed(&self) -> impl Iterator<Item = ([Label<'_>; 2], &Resource, &Reported)> {
        self.reported().filter(|(_, _, reported)| !matches!(reported.phase, Some(Phase::Unmanaged | Phase::Removed)))
    }
}
