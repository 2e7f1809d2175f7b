//! `shell`, and the SOS spellings that it takes.

use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;
use test_support::{Run, binary, dumptriage};

use crate::report::socket_pool;

fn shell(lines: &[&str]) -> Run {
    let arguments: Vec<_> = lines.iter().flat_map(|line| ["-c", line]).collect();
    dumptriage!("shell", socket_pool().path(); arguments)
}

/// Runs a line in the shell, and requires the same output as from `command` on the command line.
#[track_caller]
fn same_as(line: &str, command: &str) -> String {
    let words: Vec<_> = command.split(' ').collect();
    let direct = dumptriage!(words[0], socket_pool().path(); words[1..]).success();
    assert_eq!(shell(&[line]).success().stdout, direct.stdout, "{line}");
    direct.stdout
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn each_step_of_the_model_case_runs_in_its_sos_spelling() {
    let expected = socket_pool().expected();
    assert!(same_as("!address -summary", "address").contains("GC heap"));
    let segment = &expected["segments"][0];
    let (low, high) = (text(&segment["start"]), text(&segment["end"]));
    assert!(same_as("!eeheap -gc", "eeheap --gc").contains(low));
    assert!(same_as("!DumpHeap -Stat", "dumpheap --stat").contains("Free"));
    same_as("frag", "frag");
    assert!(same_as("!gchandles -stat", "gchandles --stat").contains("OverlappedData"));

    let name = "System.Net.Sockets.SocketAsyncEventArgs";
    let types = expected["types"].as_array().unwrap();
    let mt = text(&types.iter().find(|row| row["name"] == name).unwrap()["mt"]);
    let listed = same_as(
        &format!(
            "!dumpheap -mt {} {low} {high} -top 1 -json",
            mt.trim_start_matches("0x")
        ),
        &format!("dumpheap --mt {mt} {low} {high} --top 1 --json"),
    );
    let listed: Value = serde_json::from_str(&listed).unwrap();
    let address = text(&listed["objects"][0]["address"]);
    let digits = format!("{:0>16}", address.trim_start_matches("0x"));
    let as_windbg = format!("{}`{}", &digits[..8], &digits[8..]);
    assert!(
        same_as(
            &format!("!gcroot {as_windbg}"),
            &format!("gcroot {address}")
        )
        .contains(name)
    );
    assert!(same_as(&format!("!do {as_windbg}"), &format!("dumpobj {address}")).contains(name));
    same_as(
        &format!("!objsize {as_windbg}"),
        &format!("retained {address}"),
    );

    let info = dumptriage!("info", socket_pool().path(), "--json")
        .success()
        .json();
    let modules = info["modules"].as_array().unwrap();
    let lab = modules
        .iter()
        .find(|module| module["name"] == "Lab.dll")
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("saved copy.dll");
    shell(&[&format!(
        "!savemodule {} \"{}\"",
        text(&lab["base"]),
        file.display()
    )])
    .success();
    assert!(fs::read(file).unwrap().starts_with(b"MZ"));
}

#[test]
fn other_sos_spellings_run_as_typed() {
    assert!(same_as("~*e !clrstack", "clrstack").contains("Lab."));
    same_as("!pe -nested", "pe");
    same_as("!sos.threads", "threads");
    same_as("!analyze -v", "triage");
    let arrays = shell(&["!dumpheap -type System.Byte[] -top 1 -json"])
        .success()
        .json();
    let address = text(&arrays["objects"][0]["address"]);
    assert!(
        same_as(
            &format!("!dumparray {address}"),
            &format!("dumpobj {address}")
        )
        .contains("Byte[]")
    );
}

#[test]
fn a_reports_next_command_can_be_pasted() {
    let report = dumptriage!(socket_pool().path(), "--json").success().json();
    let pasted = shell(&[text(&report["findings"][0]["next_commands"][0])]).success();
    assert!(pasted.stdout.contains("Lab."));
}

#[test]
fn a_script_goes_on_after_an_error_and_reports_it_at_the_end() {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(
        &script,
        "\u{feff}# Saved on Windows\r\n\r\n!nonesuch\r\ninfo\r\nq\r\nthreads\r\n",
    )
    .unwrap();
    let mut command = Command::new(binary());
    command.arg("shell").arg(socket_pool().path());
    let run = Run::of(command.stdin(File::open(&script).unwrap())).exits(2);
    assert!(run.stderr.contains("nonesuch"));
    assert_eq!(run.stdout, dumptriage!("info", socket_pool().path()).stdout);
}

#[test]
fn a_lines_options_end_with_the_line() {
    let (json, plain) = (shell(&["info --json"]).stdout, shell(&["info"]).stdout);
    assert_ne!(json, plain);
    assert_eq!(
        shell(&["info --json", "info"]).success().stdout,
        json + &plain
    );
}

/// `script` gives the shell a terminal; its options are those of util-linux.
#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_it_completes_remembers_and_survives_ctrl_c() {
    use std::io::{BufReader, Read, Write};
    use std::process::Stdio;

    let Some(script) = test_support::tool("script") else {
        return;
    };
    let home = tempfile::tempdir().unwrap();
    let mut child = Command::new(script)
        .args(["-qec", r#"exec "$BINARY" shell "$DUMP""#, "/dev/null"])
        .envs([
            ("BINARY", binary()),
            ("DUMP", socket_pool().path()),
            ("HOME", home.path().into()),
        ])
        .env("TERM", "xterm")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    let mut screen = BufReader::new(child.stdout.take().unwrap()).bytes();
    let mut press = |keys: &str, until: &str| {
        keyboard.write_all(keys.as_bytes()).unwrap();
        let mut shown = Vec::new();
        while !shown.ends_with(until.as_bytes()) {
            shown.push(screen.next().expect("the shell is still running").unwrap());
        }
        String::from_utf8_lossy(&shown).into_owned()
    };
    const PROMPT: &str = "dumptriage> ";
    // The editor switches bracketed paste off as it hands a line over.
    const ENTERED: &str = "\x1b[?2004l";

    press("", PROMPT);
    press("!gcr\t -ty\t HttpSocketTokenP\t\r", ENTERED);
    assert!(press("", PROMPT).contains("Lab.HttpRequestServer"));
    // The listing is longer than the terminal's buffers, so it cannot end before it is read.
    press("!dumpheap -top 99999\r", "System.");
    assert!(press("\x03", PROMPT).contains("interrupted"));
    press("q\r", ENTERED);
    assert!(child.wait().unwrap().success());
    let history = fs::read_to_string(home.path().join(".dumptriage_history")).unwrap();
    assert!(
        history.contains("!gcroot -type Lab.HttpSocketTokenPool"),
        "{history}"
    );
}
