//! Results go to standard output, and everything else to standard error. A closed pipe is no error.
//!
//! All that a command prints passes through here, and has its control codes written as escapes. So text from a cluster
//! or a file cannot drive the terminal, and only [`Text`] can add colour.

use std::env;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};
use csikeeper_core::inspect::text;
pub(crate) use csikeeper_core::inspect::text::{Tone, sanitised};
use csikeeper_core::manifest::{self, printable};
use serde::Serialize;
use serde_json::{Value, json};

static CLOSED: AtomicBool = AtomicBool::new(false);

/// The value of `-o`. A command that reports takes an `Option<Format>`, and prints text for `None`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Yaml,
    Json,
}

/// Text for a person, on its way to standard output.
pub(crate) struct Text {
    text: String,
    colour: bool,
}

/// One cell of a table.
pub(crate) type Cell = (Tone, String);

/// Prints objects as a YAML stream, or as JSON: one object by itself, and several in a `List`.
pub(crate) fn print(objects: &[Value], format: Format) -> Result<()> {
    let text = match (format, objects) {
        (Format::Yaml, _) => objects.iter().map(manifest::to_yaml).collect::<Result<Vec<_>, _>>()?.join("---\n"),
        (Format::Json, [object]) => manifest::to_json(object)?,
        (Format::Json, _) => manifest::to_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
    };
    write(&text)
}

/// Prints a report as one JSON or YAML document.
pub(crate) fn report(report: &impl Serialize, format: Format) -> Result<()> {
    print(&[serde_json::to_value(report)?], format)
}

pub(crate) fn write(text: &str) -> Result<()> {
    send(&sanitised(text))
}

/// Prints a line on standard error. Unlike `eprintln!`, it does not panic when that is closed.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", sanitised(text));
}

/// Whether the reader of standard output has gone.
pub(crate) fn is_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

impl Text {
    /// It is coloured if standard output is a terminal and `NO_COLOR` is unset or empty.
    pub(crate) fn new() -> Self {
        let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self { text: String::new(), colour: io::stdout().is_terminal() && !refused }
    }

    pub(crate) fn push(&mut self, tone: Tone, text: &str) -> &mut Self {
        let style = if self.colour && !text.is_empty() { style(tone) } else { Style::new() };
        self.text.extend([style.render().to_string(), sanitised(text), style.render_reset().to_string()]);
        self
    }

    /// Adds `text`, and ends the line.
    pub(crate) fn line(&mut self, tone: Tone, text: &str) -> &mut Self {
        self.push(tone, text).push(Tone::Plain, "\n")
    }

    /// Adds aligned columns, with `indent` before each row. A cell stays on one line.
    pub(crate) fn table(&mut self, indent: &str, headings: &[&str], rows: &[Vec<Cell>]) -> &mut Self {
        let headings: Vec<Cell> = headings.iter().map(|heading| (Tone::Strong, (*heading).to_owned())).collect();
        let flat = |row: &Vec<Cell>| -> Vec<Cell> {
            let mut row: Vec<Cell> =
                row.iter().map(|(tone, text)| (*tone, printable(&text.replace('\n', "; ")))).collect();
            while row.pop_if(|(_, text)| text.is_empty()).is_some() {}
            row
        };
        let rows: Vec<Vec<Cell>> =
            [&headings].into_iter().chain(rows).map(flat).filter(|row| !row.is_empty()).collect();
        let width = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|(_, text)| text.chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
        for row in &rows {
            let mut gap = indent.to_owned();
            for ((tone, text), width) in row.iter().zip(&widths) {
                self.push(Tone::Plain, &gap).push(*tone, text);
                gap = " ".repeat(width - text.chars().count() + 2);
            }
            self.text.push('\n');
        }
        self
    }

    pub(crate) fn print(&self) -> Result<()> {
        send(&self.text)
    }
}

impl text::Text for Text {
    fn push(&mut self, tone: Tone, text: &str) -> &mut Self {
        self.push(tone, text)
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Warning => AnsiColor::Yellow.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
    }
}

fn send(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {
            CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => written.context("cannot write to standard output"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_colour_codes_reach_the_terminal() {
        let mut text = Text { text: String::new(), colour: true };
        text.line(Tone::Bad, "a\u{1b}[2J\r\u{9b}\u{202e}\tb");
        assert_eq!(text.text, "\u{1b}[31ma\\u{1b}[2J\\r\\u{9b}\\u{202e}\tb\u{1b}[0m\n");
    }

    #[test]
    fn a_table_aligns_what_it_shows_and_has_no_trailing_space() {
        let row = |cells: [&str; 3]| cells.map(|cell| (Tone::Good, cell.to_owned())).to_vec();
        let mut text = Text { text: String::new(), colour: false };
        text.table(" ", &["A", "B", "C"], &[row(["\u{7}", "", "x\ny"]), row(["é", "bb", ""])]);
        assert_eq!(text.text, " A      B   C\n \\u{7}      x; y\n é      bb\n");
    }
}
