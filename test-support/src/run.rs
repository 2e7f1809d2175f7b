//! The binary, run as a user would.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

/// The `dumptriage` that was built with the running test or benchmark.
pub fn binary() -> PathBuf {
    let name = format!("dumptriage{}", env::consts::EXE_SUFFIX);
    let this = env::current_exe().unwrap();
    (this.ancestors().skip(1).take(2))
        .map(|folder| folder.join(&name))
        .find(|path| path.is_file())
        .expect("dumptriage is built first")
}

/// Runs `dumptriage` with arguments of mixed types; a list may follow a semicolon.
///
/// `dumptriage!("threads", dump.path(), "--json"; dump.name_args()?)`
#[macro_export]
macro_rules! dumptriage {
    ($($argument:expr),* $(,)? $(; $more:expr)?) => {
        $crate::Run::of(::std::process::Command::new($crate::binary())$(.arg(&$argument))*$(.args(&$more))?)
    };
}

pub fn run(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
    Run::of(Command::new(binary()).args(arguments))
}

/// A finished command.
#[derive(Clone, Debug)]
pub struct Run {
    pub command: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let Some(code) = output.status.code() else {
            panic!("{command:?} died: {}\n{stderr}", output.status);
        };
        Self {
            command: format!("{command:?}"),
            code,
            stdout: String::from_utf8(output.stdout).expect("output is UTF-8"),
            stderr,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.command, self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Standard output as JSON, whatever the exit code.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{}: {error}\n{}", self.command, self.stderr),
        }
    }
}
