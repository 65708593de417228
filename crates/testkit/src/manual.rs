//! The examples and links in the project's Markdown, for tests to try. A new page is found by itself.

mod shell;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::cargo;

/// Some text of a page.
#[derive(Clone, Debug)]
pub struct Excerpt {
    /// `FILE:LINE`.
    pub place: String,
    /// The text.
    pub text: String,
}

/// One command in a page.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// `FILE:LINE`.
    pub place: String,
    /// What follows the program's name.
    pub arguments: Vec<String>,
    /// Whether it should run as it stands. One in a sentence or a synopsis may leave out what is required.
    pub complete: bool,
}

/// A Markdown file.
#[derive(Debug, Default)]
pub struct Page {
    /// Where it is.
    pub path: PathBuf,
    /// The text of each heading.
    pub headings: Vec<String>,
    /// The target of each link and image.
    pub links: Vec<Excerpt>,
    /// Each code block, with its language.
    blocks: Vec<(String, Excerpt)>,
    spans: Vec<Excerpt>,
}

/// The pages in the workspace's root, in `docs` and in each crate's root.
pub fn pages() -> Result<Vec<Page>> {
    let root = cargo::workspace();
    let mut paths = entries(root)?;
    let mut folders = vec![root.join("docs")];
    while let Some(folder) = folders.pop() {
        let (inner, files): (Vec<_>, Vec<_>) = entries(&folder)?.into_iter().partition(|path| path.is_dir());
        folders.extend(inner);
        paths.extend(files);
    }
    paths.extend(entries(&root.join("crates"))?.iter().map(|folder| folder.join("README.md")));
    paths.retain(|path| path.is_file() && path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    paths.iter().map(|path| Page::read(path)).collect()
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

impl Page {
    /// Reads the page at `path`, which starts at the workspace if it is relative.
    pub fn read(path: &Path) -> Result<Self> {
        let path = cargo::workspace().join(path);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::parse(&path, &text))
    }

    /// The YAML blocks, and the here-documents of commands that hold objects.
    pub fn yaml(&self) -> Vec<Excerpt> {
        let mut found = Vec::new();
        for (language, block) in &self.blocks {
            if ["yaml", "yml"].contains(&language.as_str()) {
                found.push(block.clone());
            }
            let documents = shell::read(&script(language, &block.text)).documents;
            let objects = documents.into_iter().filter(|text| text.contains("apiVersion:"));
            found.extend(objects.map(|text| Excerpt { place: block.place.clone(), text }));
        }
        found
    }

    /// Each use of `program`, such as `cargo xtask`, in a code block or a sentence.
    pub fn invocations(&self, program: &str) -> Vec<Invocation> {
        let program: Vec<String> = program.split(' ').map(Into::into).collect();
        let blocks = self.blocks.iter().map(|(language, block)| (&block.place, script(language, &block.text), true));
        let spans = self.spans.iter().map(|span| (&span.place, span.text.clone(), false));
        let mut found = Vec::new();
        for (place, script, in_block) in blocks.chain(spans) {
            for words in shell::read(&script).commands {
                let Some(words) = words.strip_prefix(program.as_slice()).filter(|rest| !rest.is_empty()) else {
                    continue;
                };
                let is_synopsis = |word: &String| word.starts_with('[') && !word.contains('{') || word.contains("...");
                let arguments: Vec<String> = words.iter().take_while(|word| !is_synopsis(word)).cloned().collect();
                let complete = in_block && arguments.len() == words.len();
                found.push(Invocation { place: place.clone(), arguments, complete });
            }
        }
        found
    }

    /// What a reader types, in order, each with the lines that the page shows for it. A block with no prompt is one step.
    pub fn steps(&self) -> Vec<(Excerpt, Vec<String>)> {
        let mut steps: Vec<(Excerpt, Vec<String>)> = Vec::new();
        for (language, block) in &self.blocks {
            steps.extend((language == "sh").then(|| (block.clone(), Vec::new())));
            for line in block.text.lines().filter(|_| language == "console") {
                match (line.strip_prefix("$ "), steps.last_mut()) {
                    (Some(typed), _) => steps.push((Excerpt { text: typed.into(), ..block.clone() }, Vec::new())),
                    (None, Some((_, shown))) => shown.push(line.into()),
                    (None, None) => {}
                }
            }
        }
        steps
    }

    /// The fragments that lead to the headings, as GitHub makes them.
    pub fn anchors(&self) -> Vec<String> {
        let mut anchors = Vec::new();
        for heading in &self.headings {
            let plain = heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
            let plain = plain.replace(' ', "-");
            let mut anchor = plain.clone();
            for repeat in 1..=anchors.len() {
                if anchors.contains(&anchor) {
                    anchor = format!("{plain}-{repeat}");
                }
            }
            anchors.push(anchor);
        }
        anchors
    }

    fn parse(path: &Path, source: &str) -> Self {
        let mut page = Self { path: path.into(), ..Self::default() };
        let name = path.strip_prefix(cargo::workspace()).unwrap_or(path).display();
        let (mut text, mut language) = (String::new(), String::new());
        for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
            let excerpt = |text: &str| {
                let line = source[..range.start].matches('\n').count() + 1;
                Excerpt { place: format!("{name}:{line}"), text: text.into() }
            };
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = if let CodeBlockKind::Fenced(info) = kind { info.to_string() } else { String::new() };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(excerpt(&dest_url));
                }
                Event::Text(more) => text.push_str(&more),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(excerpt(&code));
                }
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::CodeBlock) => page.blocks.push((language.clone(), excerpt(&text))),
                _ => {}
            }
        }
        page
    }
}

/// What a block has a shell run: the lines after a `$` prompt if it shows any, or else all of a shell block.
fn script(language: &str, block: &str) -> String {
    if !block.lines().any(|line| line.starts_with("$ ")) {
        return if ["sh", "bash", "shell", "zsh"].contains(&language) { block.into() } else { String::new() };
    }
    let (mut script, mut continued) = (String::new(), false);
    for line in block.lines() {
        if let Some(typed) = line.strip_prefix("$ ").or(continued.then_some(line)) {
            script.extend([typed, "\n"]);
            continued = typed.ends_with(['\\', '|']);
        }
    }
    script
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "\
# The `tool`, again
Run `tool get [NAME]`, or see [more](other.md#part).

1. ```sh
   tool apply - <<END
   apiVersion: v1
   END
   ```

```console
$ tool list \\
    --all
tool output
```
## The tool again
";

    #[test]
    fn a_page_gives_its_commands_objects_links_and_anchors() {
        let page = Page::parse(Path::new("page.md"), SAMPLE);
        let describe = |it: &Invocation| format!("{} {} {}", it.place, it.arguments.join(" "), it.complete);
        assert_eq!(
            page.invocations("tool").iter().map(describe).collect::<Vec<_>>(),
            ["page.md:4 apply - true", "page.md:10 list --all true", "page.md:2 get false"]
        );
        assert_eq!(page.yaml()[0].text, "apiVersion: v1\n");
        assert_eq!(page.links[0].text, "other.md#part");
        assert_eq!(page.anchors(), ["the-tool-again", "the-tool-again-1"]);
    }
}
