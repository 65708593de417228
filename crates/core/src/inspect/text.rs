//! Text for a person. Whoever shows it decides on the colours.

use crate::manifest::printable;

/// What a piece of text means, and so its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    /// Bold: a heading.
    Strong,
    /// Dim: a detail.
    Faint,
    /// Green: healthy, or added.
    Good,
    /// Yellow: under way, or worth a look.
    Warning,
    /// Red: failed, or removed.
    Bad,
}

/// Where text goes. It must write control codes as escapes.
pub trait Text {
    fn push(&mut self, tone: Tone, text: &str) -> &mut Self;

    /// Adds `text`, and ends the line.
    fn line(&mut self, tone: Tone, text: &str) -> &mut Self {
        self.push(tone, text).push(Tone::Plain, "\n")
    }
}

/// Text with no colour.
#[derive(Default)]
pub struct Plain(pub String);

impl Text for Plain {
    fn push(&mut self, _: Tone, text: &str) -> &mut Self {
        self.0 += &sanitised(text);
        self
    }
}

/// `text` with every control code but the line feed and the tab written as an escape.
pub fn sanitised(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}
