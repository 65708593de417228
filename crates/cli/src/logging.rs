//! The log of the operator and of the webhook: one line for each event, as text or JSON.

mod json;

use std::io::{self, Write};
use std::sync::OnceLock;

use csikeeper_core::api::LogLevel;
use csikeeper_core::manifest::printable;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::reload;

use self::json::Json;
use crate::{NAME, output};

static STARTED: OnceLock<Format> = OnceLock::new();

#[derive(clap::Args)]
#[group(id = "logging")]
pub(crate) struct Args {
    /// The format of the log
    #[arg(long, value_name = "FORMAT", env = "CSIKEEPER_LOG_FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Writes whole log events to standard error, escaped so that quoted text cannot start a line or drive a terminal.
struct Line(Format);

impl Args {
    /// Starts logging to standard error, and returns what changes the level.
    pub(crate) fn start(&self, level: LogLevel) -> impl Fn(LogLevel) + Send + Sync + use<> {
        let format = *STARTED.get_or_init(|| self.log_format);
        let (filter, handle) = reload::Layer::new(targets(level));
        let layer = tracing_subscriber::fmt::layer().with_writer(move || Line(format)).log_internal_errors(false);
        let layer = match format {
            Format::Text => layer.with_target(false).boxed(),
            Format::Json => layer.fmt_fields(Json).event_format(Json).boxed(),
        };
        tracing_subscriber::registry().with(filter).with(layer).init();
        move |level| {
            if let Err(error) = handle.reload(targets(level)) {
                tracing::warn!("cannot change the log level: {error}");
            }
        }
    }
}

/// Says why the process ends. In a JSON log, that line is JSON too.
pub(crate) fn fatal(error: &anyhow::Error) {
    if STARTED.get() == Some(&Format::Json) {
        tracing::error!("{error:#}");
    } else {
        output::note(&format!("error: {error:#}"));
    }
}

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let text = text.strip_suffix('\n').unwrap_or(&text);
        let line = if self.0 == Format::Json { json::escaped(text) } else { printable(text) };
        io::stderr().write_all((line + "\n").as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The client's own logging stays off at every level: it repeats our messages, and can quote response bodies.
fn targets(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Normal => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        _ => Level::TRACE,
    };
    Targets::new().with_target(NAME, level)
}
