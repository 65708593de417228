//! The types in `csikeeper_core::api` for evictions, windows and the startup taint.

use csikeeper_core::api::{EvictionSpec, StartupTaint, Weekday, Window};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::schemars::JsonSchema;

use super::Data;

fn eviction_spec_type(it: &EvictionSpec) {
    implements!(EvictionSpec: Data + Default + JsonSchema);
    let _: &Option<u32> = &it.timeout_seconds;
    let _: &Option<LabelSelector> = &it.skip_pod_selector;
}

fn startup_taint_type(it: &StartupTaint) {
    fn new(key: impl Into<String>) -> StartupTaint {
        StartupTaint::new(key)
    }
    implements!(StartupTaint: Data + Eq + JsonSchema);
    let _: &String = &it.key;
}

fn weekday_type(it: Weekday) {
    use Weekday::{Fri, Mon, Sat, Sun, Thu, Tue, Wed};
    implements!(Weekday: Data + Copy + Eq + JsonSchema);
    let (Mon | Tue | Wed | Thu | Fri | Sat | Sun) = it;
}

fn window_type(it: &Window) {
    fn new(start: impl Into<String>, end: impl Into<String>) -> Window {
        Window::new(start, end)
    }
    implements!(Window: Data + Eq + JsonSchema);
    let _: &Vec<Weekday> = &it.days;
    let _: &String = &it.start;
    let _: &String = &it.end;
    let _: &Option<String> = &it.time_zone;
}
