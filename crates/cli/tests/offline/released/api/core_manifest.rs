//! The items in `csikeeper_core::manifest`.

use std::fmt::Display;

use csikeeper_core::manifest::{Document, Origin, ReadError, WriteError};
use csikeeper_core::{Object, Problem};
use serde_json::Value;

use super::Plain;

fn document_type(it: &Document) {
    implements!(Document: Plain + Eq);
    let _: &Object = &it.object;
    let _: &Origin = &it.origin;
}

fn origin_type() {
    implements!(Origin: Plain + Display + Eq);
}

fn read_error_type() {
    implements!(ReadError: Plain + Display + Eq + std::error::Error);
    implements!(Problem: From<ReadError>);
}

fn write_error_type() {
    implements!(WriteError: Plain + Display + Eq + std::error::Error);
    let _ = WriteError::TooDeep;
    implements!(Problem: From<WriteError>);
}

const _: fn(&str, &[u8]) -> Result<Vec<Document>, ReadError> = csikeeper_core::manifest::read;

const _: fn(&Value) -> Result<String, WriteError> = csikeeper_core::manifest::to_yaml;
