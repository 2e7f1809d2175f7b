//! Builds the programs beside this file and takes their cores with gdb.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use test_support::{Run, skip, tool};

pub struct Program {
    pub folder: TempDir,
    pub path: PathBuf,
}

pub struct Core {
    pub path: PathBuf,
    /// What gdb and the program printed.
    output: String,
    _folder: TempDir,
}

pub fn build(compiler: &str, source: &str, flags: &[&str]) -> Option<Program> {
    if !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return skip("cores of glibc programs are taken on Linux");
    }
    let compiler = tool(compiler)?;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app");
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cli/malloc/programs")
        .join(source);
    // Lazy binding would spill registers, and with them stale pointers, onto the stack.
    let usual = ["-O0", "-w", "-pthread", "-Wl,-z,now", "-o"];
    Run::of(
        Command::new(compiler)
            .arg(source)
            .args(usual)
            .arg(&path)
            .args(flags),
    )
    .success();
    Some(Program { folder, path })
}

/// The core of one case of `heaps.c`.
pub fn heaps(case: &str, flags: &[&str]) -> Option<Core> {
    build("gcc", "heaps.c", flags)?.core(&[case])
}

impl Program {
    pub fn core(&self, arguments: &[&str]) -> Option<Core> {
        let mut gdb = gdb()?;
        gdb.args(["-ex", "break dump_here", "-ex", "run"]);
        Some(Core::take(gdb, |gdb| {
            gdb.arg("--args").arg(&self.path).args(arguments)
        }))
    }
}

pub fn gdb() -> Option<Command> {
    let mut gdb = Command::new(tool("gdb")?);
    gdb.args([
        "-q",
        "-nx",
        "-batch",
        "-ex",
        "set disable-randomization off",
    ]);
    Some(gdb)
}

impl Core {
    /// Has `gdb` write a core after its commands so far; `target` names the program.
    pub fn take(mut gdb: Command, target: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        gdb.current_dir(&folder).args(["-ex", "gcore core"]);
        let run = Run::of(target(&mut gdb));
        let path = folder.path().join("core");
        assert!(path.exists(), "{}\n{}", run.stdout, run.stderr);
        Self {
            path,
            output: run.stdout,
            _folder: folder,
        }
    }

    /// How many blocks the program says that it lost.
    pub fn lost(&self) -> u64 {
        let count = self
            .output
            .lines()
            .find_map(|line| line.strip_prefix("LOST "));
        count.expect("the program reports").parse().unwrap()
    }
}
