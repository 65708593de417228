//! What a command shows while it waits for a cluster. The server here is a loopback port that never answers.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use csikeeper_testkit::Tier;

use crate::kubeconfig::kubeconfig;

const BINARY: &str = env!("CARGO_BIN_EXE_csikeeper");
const END: &str = "ended";

#[test]
fn a_long_command_shows_progress_only_on_a_terminal_and_clears_it_before_its_answer() {
    // That tier's packages include socat, which makes the terminal.
    if !Tier::Nodes.available() {
        return;
    }
    let (server, file) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, kubeconfig(&format!("https://{}", server.local_addr().unwrap()))).unwrap();
    let start = |command: &mut Command| {
        command.env("KUBECONFIG", file.path()).env("TERM", "xterm");
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let piped = start(Command::new(BINARY).arg("doctor"));
    let first = server.accept().unwrap();
    // socat can lose the last output of a program that has ended, so the shell stays until its input is closed.
    let shell = format!("SYSTEM:{BINARY} doctor; echo {END}; read -r line,pty,stderr");
    let mut on_terminal = start(Command::new("socat").args(["-u", &shell, "STDOUT"]).stdin(Stdio::piped()));
    let (mut screen, mut shown) = (BufReader::new(on_terminal.stdout.take().unwrap()), Vec::new());
    while !String::from_utf8_lossy(&shown).contains("Reading the cluster") {
        assert!(screen.read_until(b':', &mut shown).unwrap() > 0, "{}", String::from_utf8_lossy(&shown));
    }

    drop((server, first));
    let mut rest = String::new();
    while !rest.contains(END) {
        assert!(screen.read_line(&mut rest).unwrap() > 0, "{rest:?}");
    }
    on_terminal.wait().unwrap();
    let last = rest.rsplit("\r\u{1b}[K").next().unwrap();
    assert!(last.contains("unreachable") && !last.contains("requests in"), "{rest:?}");
    let said = String::from_utf8(piped.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("unreachable") && !said.contains("Reading"), "{said:?}");
}
