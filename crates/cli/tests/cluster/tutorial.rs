//! The tutorial, typed into a shell on a cluster like the demo's.

use std::path::Path;
use std::process::Command;

use csikeeper_testkit::manual::Page;
use csikeeper_testkit::{image, sample};

use crate::world::until;

#[test]
fn every_step_of_the_tutorial_shows_what_the_page_says() {
    let mut world = world!(Nodes);
    world.stop();
    world.succeed(&["uninstall"]);
    world.wait("crd storagedrivers.csikeeper.io", serde_json::Value::is_null);
    let (cluster, binary) = (world.cluster(), Path::new(env!("CARGO_BIN_EXE_csikeeper")));
    let (folder, archive) = (cluster.dir().join("tutorial"), cluster.dir().join("demo.tar"));
    image::from_binary("csikeeper:demo", binary, &archive).unwrap();
    cluster.load_image(&archive).unwrap();
    sample::tutorial_files(&folder).unwrap();
    let programs = [cluster.kubectl(), cluster.helm(), Command::new(binary), Command::new("/bin/sh")];
    let path = std::env::join_paths(programs.iter().filter_map(|it| Path::new(it.get_program()).parent())).unwrap();

    let mut steps = Page::read(Path::new("docs/start/tutorial.md")).unwrap().steps();
    steps.retain(|(typed, _)| !typed.text.contains("cargo xtask"));
    assert!(steps.len() > 25);
    for (typed, shown) in steps {
        let run = || {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &format!("exec 2>&1\n{}", typed.text)]).current_dir(&folder).env("HOME", &folder);
            let output = shell.env("PATH", &path).env("KUBECONFIG", cluster.kubeconfig()).output().unwrap();
            (&typed, output.status.success(), String::from_utf8(output.stdout).unwrap())
        };
        let is_right = |(_, succeeded, output): &(_, bool, String)| {
            // `plan` and `why` have exit codes of their own, and the page shows their output.
            (*succeeded || !shown.is_empty()) && shown.iter().all(|line| output.lines().any(|it| matches(line, it)))
        };
        // The reader is told to repeat a command that does not show its lines yet, which helps only with one that reads.
        if typed.text == "csikeeper status" || typed.text.starts_with("kubectl get") {
            until(run, is_right);
        } else {
            let result = run();
            assert!(is_right(&result), "{}: `{}` gave:\n{}", typed.place, typed.text, result.2);
        }
    }
    world.discard();
}

/// Whether a line has the parts of `shown` in order, whatever the spaces between words.
fn matches(shown: &str, line: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    shown.split("...").try_fold(&*squeezed(line), |rest, part| Some(rest.split_once(&squeezed(part))?.1)).is_some()
}
