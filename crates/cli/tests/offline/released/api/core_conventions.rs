//! The items in `csikeeper_core::conventions`.

use std::fmt::Debug;

use csikeeper_core::Object;
use csikeeper_core::api::Status;
use csikeeper_core::conventions::{ALLOW_UNSAFE_CHANGE, Conventions, Fixed, Notice, Presentation, Report};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

use super::{Auto, Plain};

const _: &str = ALLOW_UNSAFE_CHANGE;

fn conventions_type(it: &Conventions) {
    implements!(Conventions: Auto + Clone + Copy + Debug + Default);
    let _: &bool = &it.owner_references;
    let _: &&'static [(&'static str, &'static str)] = &it.inherited_kinds;
    let _: &Option<fn(&Object) -> Vec<Fixed>> = &it.fixed;
    let _: &Option<fn(&mut Value, &Object)> = &it.keep;
    let _: &Option<fn(&Report<'_>) -> Presentation> = &it.status;
    let _: &bool = &it.settings_in_spec;
}

fn fixed_type(it: &Fixed) {
    fn new(field: impl Into<String>, value: impl Into<String>) -> Fixed {
        Fixed::new(field, value)
    }
    implements!(Fixed: Plain + Eq);
    let _: &String = &it.field;
    let _: &String = &it.value;
}

fn notice_type(it: &Notice) {
    fn normal(source: impl Into<String>, reason: impl Into<String>, message: impl Into<String>) -> Notice {
        Notice::normal(source, reason, message)
    }
    fn warning(source: impl Into<String>, reason: impl Into<String>, message: impl Into<String>) -> Notice {
        Notice::warning(source, reason, message)
    }
    implements!(Notice: Plain + Eq);
    let _: &String = &it.source;
    let _: &bool = &it.warning;
    let _: &String = &it.reason;
    let _: &String = &it.message;
}

fn presentation_type(it: &Presentation) {
    implements!(Presentation: Plain + Eq);
    let _: &Value = &it.status;
    let _: &Vec<Notice> = &it.events;
    let _: fn(Value, Vec<Notice>) -> Presentation = Presentation::new;
}

fn report_type<'a>(it: &Report<'a>) {
    implements!(Report<'static>: Auto + Clone + Debug);
    let _: &&'a Object = &it.resource;
    let _: &&'a Status = &it.status;
    let _: &&'a Value = &it.previous;
    let _: &Time = &it.now;
    let _: fn(&'a Object, &'a Status, &'a Value, Time) -> Report<'a> = Report::new;
}
