//! A small builder of the schemas in a CRD.

use serde_json::{Value, json};

use crate::object::{child, set};

pub(super) struct Schema(Value);

pub(super) fn object(about: &str) -> Schema {
    Schema::of("object").about(about)
}

pub(super) fn text(about: &str) -> Schema {
    Schema::of("string").about(about)
}

pub(super) fn time(about: &str) -> Schema {
    text(about).key("format", "date-time")
}

pub(super) fn integer(about: &str) -> Schema {
    Schema::of("integer").about(about).key("format", "int64")
}

pub(super) fn list(about: &str, item: Schema) -> Schema {
    Schema::of("array").about(about).key("items", item)
}

pub(super) fn text_list(about: &str) -> Schema {
    list(about, Schema::of("string"))
}

pub(super) fn text_map(about: &str) -> Schema {
    object(about).key("additionalProperties", Schema::of("string"))
}

/// A number, or a text such as `10Gi`.
pub(super) fn quantity(about: &str) -> Schema {
    const NUMBER: &str = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))";
    let pattern = format!("^{NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{NUMBER}))?$");
    text(about).key("pattern", pattern).key("x-kubernetes-int-or-string", true)
}

/// Two fields, of which one is set for good. Without `checked` it is only an object with those fields.
pub(super) fn choice(about: &str, checked: bool, fields: [(&str, Schema); 2]) -> Schema {
    fields
        .into_iter()
        .fold(object(about), |choice, (name, field)| choice.with(name, field.fixed_if(checked)).keeps_if(checked, name))
}

impl Schema {
    pub(super) fn of(type_: &str) -> Self {
        Self(json!({"type": type_}))
    }

    pub(super) fn about(self, description: &str) -> Self {
        self.key("description", description)
    }

    pub(super) fn key(mut self, key: &str, value: impl Into<Value>) -> Self {
        set(&mut self.0, key, value.into());
        self
    }

    /// `shape` is `map` or `list`.
    pub(super) fn atomic(self, shape: &str) -> Self {
        self.key(&format!("x-kubernetes-{shape}-type"), "atomic")
    }

    pub(super) fn has(&self, field: &str) -> bool {
        self.0["properties"].get(field).is_some()
    }

    pub(super) fn with(mut self, field: &str, schema: Self) -> Self {
        set(child(&mut self.0, "properties"), field, schema.0);
        self
    }

    pub(super) fn with_if(self, wanted: bool, field: &str, schema: Self) -> Self {
        if wanted { self.with(field, schema) } else { self }
    }

    pub(super) fn require(self, field: &str, schema: Self) -> Self {
        self.with(field, schema).push("required", field.into())
    }

    pub(super) fn rule_if(self, wanted: bool, rule: &str, message: &str) -> Self {
        if wanted { self.push("x-kubernetes-validations", json!({"rule": rule, "message": message})) } else { self }
    }

    /// The value cannot change.
    pub(super) fn fixed_if(self, wanted: bool) -> Self {
        self.rule_if(wanted, "self == oldSelf", "cannot be changed; create a new object instead")
    }

    /// The field cannot be removed, which a rule on the field itself would never see.
    pub(super) fn keeps_if(self, wanted: bool, field: &str) -> Self {
        let message = format!("{field} cannot be removed; create a new object instead");
        self.rule_if(wanted, &format!("!has(oldSelf.{field}) || has(self.{field})"), &message)
    }

    pub(super) fn either_if(self, wanted: bool, a: &str, b: &str) -> Self {
        let rule = format!("(has(self.{a}) && !has(self.{b})) || (!has(self.{a}) && has(self.{b}))");
        self.rule_if(wanted, &rule, &format!("needs either {a} or {b}, and not both"))
    }

    fn push(mut self, key: &str, item: Value) -> Self {
        match child(&mut self.0, key) {
            Value::Array(items) => items.push(item),
            absent => *absent = json!([item]),
        }
        self
    }
}

impl From<Schema> for Value {
    fn from(schema: Schema) -> Self {
        schema.0
    }
}
