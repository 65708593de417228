//! An event as one flat JSON object: `time`, `level`, `message`, and the fields of the event and of its spans.

use std::fmt::{self, Write};

use csikeeper_core::manifest::printable;
use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Subscriber};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::registry::{LookupSpan, Scope};

pub(super) struct Json;

#[derive(Default)]
struct Fields(Map<String, Value>);

/// Escapes the non-ASCII control codes too. JSON allows them unescaped, and a terminal obeys some.
pub(super) fn escaped(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        let mut buffer = [0; 4];
        let alone = &*c.encode_utf8(&mut buffer);
        if matches!(c, ' '..='~') || printable(alone) == alone {
            text.push(c);
        } else {
            let _ = write!(text, "\\u{:04x}", u32::from(c));
        }
    }
    text
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, Self> for Json {
    fn format_event(
        &self,
        context: &FmtContext<'_, S, Self>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut fields = Fields::default();
        for span in context.event_scope().into_iter().flat_map(Scope::from_root) {
            if let Some(formatted) = span.extensions().get::<FormattedFields<Self>>() {
                fields.0.extend(serde_json::from_str::<Map<_, _>>(formatted).unwrap_or_default());
            }
        }
        event.record(&mut fields);
        fields.0.insert("time".into(), format!("{:.6}", Timestamp::now()).into());
        fields.0.insert("level".into(), event.metadata().level().as_str().to_lowercase().into());
        writeln!(writer, "{}", Value::Object(fields.0))
    }
}

impl<'a> FormatFields<'a> for Json {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'a>, record: R) -> fmt::Result {
        let mut fields = Fields::default();
        record.record(&mut fields);
        write!(writer, "{}", Value::Object(fields.0))
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }
}
