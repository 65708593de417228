//! The reference of the commands, from their own help.

use anyhow::Result;

use super::NOTICE;
use crate::OPERATOR;

/// The heading of the flags that every command has.
const SHARED: &str = "\nCluster:\n";

/// `print` runs the program with some arguments.
pub(super) fn page(print: &dyn Fn(&str) -> Result<String>) -> Result<String> {
    let mut page = format!(
        "<!-- {NOTICE} -->\n\n# Commands\n\nThis is the help of each command. [The command line](cli.md) has what they share.\n"
    );
    add(&mut page, "", print)?;
    Ok(page)
}

/// Adds a command and those below it. `path` is empty, or ends in a space.
fn add(page: &mut String, path: &str, print: &dyn Fn(&str) -> Result<String>) -> Result<()> {
    let mut help = print(&format!("{path}--help"))?;
    if let Some(start) = help.find(SHARED).filter(|_| !path.is_empty()) {
        help.replace_range(start..help.rfind("\nExample").unwrap_or(help.len()), "");
    }
    let text: Vec<&str> = help.lines().map(str::trim_end).collect();
    page.extend(["\n## ", format!("{OPERATOR} {path}").trim(), "\n\n```text\n", &text.join("\n"), "\n```\n"]);
    let listed = text.iter().skip_while(|line| **line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        add(page, &format!("{path}{name} "), print)?;
    }
    Ok(())
}
