//! Compiles the lab program, runs one of its scenarios and dumps it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::corpus::binaries_args;
use crate::environment::{entries, file_name, skip, workspace_root};
use crate::{Dotnet, Run, cache};

/// Long enough for the benchmark's largest heap on a busy machine.
const PATIENCE: Duration = Duration::from_secs(900);

/// The kinds of `createdump`, numbered as in `DbgMiniDumpType`.
#[derive(Clone, Copy, Debug, Hash)]
pub enum DumpKind {
    Mini = 1,
    Heap = 2,
    Triage = 3,
    Full = 4,
}

/// One run of the lab program: `Lab::new("deadlock").runtime(8).dump()`.
#[derive(Clone, Debug, Hash)]
pub struct Lab {
    arguments: Vec<String>,
    major: Option<u32>,
    server_gc: bool,
    variables: Vec<(String, String)>,
    kind: DumpKind,
    crashes: bool,
}

impl Lab {
    /// The scenario's name and its arguments, separated by spaces.
    pub fn new(scenario: &str) -> Self {
        Self {
            arguments: scenario.split_whitespace().map(str::to_owned).collect(),
            major: None,
            server_gc: false,
            variables: Vec::new(),
            kind: DumpKind::Heap,
            crashes: false,
        }
    }

    /// Runs on this major version, not on the SDK's own runtime.
    pub fn runtime(mut self, major: u32) -> Self {
        self.major = Some(major);
        self
    }

    pub fn server_gc(mut self) -> Self {
        self.server_gc = true;
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn kind(mut self, kind: DumpKind) -> Self {
        self.kind = kind;
        self
    }

    /// The scenario never prints READY: the runtime writes the dump as the process dies.
    pub fn crashes(mut self) -> Self {
        self.crashes = true;
        self
    }

    /// The dump, made now unless these sources and options have made it before.
    pub fn dump(&self) -> Option<PathBuf> {
        let (program, dotnet) = self.prepare()?;
        let name = format!("{}-{}.dmp", self.arguments[0], cache::key((self, &dotnet)));
        let path = program.parent()?.with_file_name("dumps").join(name);
        Some(cache::once(path, |out| {
            let dense = out.with_extension("dense");
            match self.crashes {
                true => self
                    .spawn(program, dotnet, Some(&dense))
                    .wait_for_crash(&dense),
                false => self
                    .spawn(program, dotnet, None)
                    .ready()
                    .settled()
                    .dump_to(&dense),
            }
            cache::write_sparse(fs::File::open(dense).unwrap(), out).unwrap();
        }))
    }

    /// The process, once it has printed READY. It is killed when dropped.
    pub fn start(&self) -> Option<Running> {
        let (program, dotnet) = self.prepare()?;
        Some(self.spawn(program, dotnet, None).ready())
    }

    /// `--binaries DIR` arguments for this run's program, its PDB and its runtime.
    pub fn binaries_args(&self) -> Option<Vec<String>> {
        let (program, dotnet) = self.prepare()?;
        Some(binaries_args([program.parent()?, &dotnet.framework]))
    }

    fn prepare(&self) -> Option<(&'static Path, Dotnet)> {
        static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
        if !cfg!(target_os = "linux") {
            return skip("lab dumps are made on Linux");
        }
        let sdk = Dotnet::sdk()?;
        let program = PROGRAM.get_or_init(|| compile(&sdk));
        Some((program, self.major.map_or(Some(sdk), Dotnet::runtime)?))
    }

    fn spawn(&self, program: &Path, dotnet: Dotnet, crash_dump: Option<&Path>) -> Running {
        let config = json!({"runtimeOptions": {
            "framework": {"name": "Microsoft.NETCore.App", "version": dotnet.version()},
            "configProperties": {"System.GC.Server": self.server_gc, "System.Globalization.Invariant": true},
        }});
        let folder = tempfile::tempdir().unwrap();
        let config_path = folder.path().join("lab.json");
        fs::write(&config_path, config.to_string()).unwrap();

        // A dump holds the process's environment, so it gets none of ours.
        let mut command = Command::new(dotnet.host());
        command.env_clear().env("TMPDIR", folder.path());
        command.envs(self.variables.iter().cloned());
        if let Some(path) = crash_dump {
            command
                .env("COMPlus_DbgEnableMiniDump", "1")
                .env("COMPlus_DbgMiniDumpType", (self.kind as u8).to_string())
                .env("COMPlus_DbgMiniDumpName", path);
        }
        let child = command
            .args(["exec", "--runtimeconfig"])
            .args([&config_path, program])
            .args(&self.arguments)
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(folder.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        Running {
            child,
            dotnet,
            kind: self.kind,
            folder,
        }
    }
}

/// A lab process.
pub struct Running {
    child: Child,
    dotnet: Dotnet,
    kind: DumpKind,
    folder: tempfile::TempDir,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn dump_to(&self, path: &Path) {
        let kind = match self.kind {
            DumpKind::Mini => "-n",
            DumpKind::Heap => "-h",
            DumpKind::Triage => "-t",
            DumpKind::Full => "-u",
        };
        let mut createdump = Command::new(self.dotnet.framework.join("createdump"));
        Run::of(
            createdump
                .args([kind, "-f"])
                .arg(path)
                .arg(self.id().to_string()),
        )
        .success();
    }

    fn ready(mut self) -> Self {
        assert!(self.prints_ready(), "the lab exited: {}", self.stderr());
        self
    }

    /// Waits a few seconds for every thread to sleep. On a busy machine a scenario's threads may
    /// still be on their way to their waits when it prints READY.
    fn settled(self) -> Self {
        let tasks = PathBuf::from(format!("/proc/{}/task", self.id()));
        let sleeps = |task: &PathBuf| {
            fs::read_to_string(task.join("stat")).map_or(true, |stat| stat.contains(") S "))
        };
        let mut quiet = 0;
        for _ in 0..100 {
            quiet = if entries(&tasks).iter().all(sleeps) {
                quiet + 1
            } else {
                0
            };
            if quiet == 4 {
                break;
            }
            thread::sleep(Duration::from_millis(40));
        }
        self
    }

    fn wait_for_crash(mut self, dump: &Path) {
        assert!(!self.prints_ready(), "the lab did not crash");
        self.child.wait().unwrap();
        assert!(dump.exists(), "the lab left no dump: {}", self.stderr());
    }

    /// False if its output ends first.
    fn prints_ready(&mut self) -> bool {
        let stdout = BufReader::new(self.child.stdout.take().unwrap());
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = stdout.lines().map_while(Result::ok);
            sender.send(lines.any(|line| line == "READY")).ok();
        });
        receiver.recv_timeout(PATIENCE).expect("the lab is stuck")
    }

    fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap_or_default()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Builds against netstandard, so that one DLL runs on every runtime.
fn compile(sdk: &Dotnet) -> PathBuf {
    let testdata = workspace_root().join("testdata");
    let mut sources = entries(&testdata.join("cases"));
    sources.push(testdata.join("Lab.cs"));
    let contents: Vec<_> = sources.iter().map(|path| fs::read(path).unwrap()).collect();
    let builds = cache::root().join("lab");
    let key = cache::key((contents, sdk));
    for stale in entries(&builds)
        .iter()
        .filter(|build| file_name(build) != key)
    {
        fs::remove_dir_all(stale).ok();
    }
    let folder = cache::once(builds.join(key).join("bin"), |out| {
        let tools = entries(&sdk.root.join("sdk")).pop().expect("an SDK");
        fs::create_dir(out).unwrap();
        let build = Run::of(
            Command::new(sdk.host())
                .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
                .arg(tools.join("Roslyn/bincore/csc.dll"))
                .args([
                    "-nologo",
                    "-optimize",
                    "-unsafe",
                    "-deterministic",
                    "-debug:portable",
                ])
                .arg(format!(
                    "-r:{}",
                    tools.join("ref/netstandard.dll").display()
                ))
                .arg(format!("-out:{}", out.join("Lab.dll").display()))
                .args(&sources),
        );
        assert_eq!(build.code, 0, "{}{}", build.stdout, build.stderr);
    });
    folder.join("Lab.dll")
}
