//! microsoft/clrmd#868: a single-file app, whose runtime and assemblies are inside its executable.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use test_support::{Dotnet, Lab, dumptriage};

use crate::built::rows;

/// Where the SDK writes the app's name, and what follows the offset of the bundle's manifest.
const NAME_PLACEHOLDER: &[u8] = b"c3ab8ff13720e8ad9047dd39466b3c8974e592c2fa383d4a3960714caef0c4f2";
const BUNDLE_SIGNATURE: &[u8] = &[
    0x8b, 0x12, 0x02, 0xb9, 0x6a, 0x61, 0x20, 0x38, 0x72, 0x7b, 0x93, 0x02,
];

/// The only kind of dump that a single-file app writes.
const FULL: &str = "4";

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
}

fn single_file_host(sdk: &Dotnet) -> Option<PathBuf> {
    let versions = children(&sdk.root.join("packs")).flat_map(|pack| children(&pack));
    let mut hosts = versions
        .flat_map(|version| children(&version.join("runtimes")))
        .map(|target| target.join("native/singlefilehost"));
    hosts
        .find(|host| host.exists())
        .or_else(|| test_support::skip("the SDK has no singlefilehost"))
}

/// Does what `dotnet publish -p:PublishSingleFile=true` does, without downloading a runtime pack.
fn bundle(host: &Path, sdk: &Dotnet, program: &Path) -> Vec<u8> {
    const ASSEMBLY: u8 = 1;
    const DEPENDENCIES: u8 = 3;
    const CONFIGURATION: u8 = 4;
    let mut app = fs::read(host).unwrap();
    let find = |needle: &[u8]| {
        app.windows(needle.len())
            .position(|window| window == needle)
            .unwrap()
    };
    let (name, signature) = (find(NAME_PLACEHOLDER), find(BUNDLE_SIGNATURE));
    app[name..name + 8].copy_from_slice(b"Lab.dll\0");

    let libraries = children(&sdk.framework)
        .filter(|file| file.extension().is_some_and(|extension| extension == "dll"));
    let assemblies: Vec<_> = libraries
        .chain([program.to_owned()])
        .map(|file| {
            (
                file.file_name().unwrap().to_str().unwrap().to_owned(),
                ASSEMBLY,
                fs::read(&file).unwrap(),
            )
        })
        .collect();
    let listed: serde_json::Map<_, _> = assemblies
        .iter()
        .map(|(name, ..)| (name.clone(), json!({})))
        .collect();
    let dependencies = json!({
        "runtimeTarget": {"name": "app"},
        "targets": {"app": {"Lab/1.0.0": {"runtime": listed}}},
        "libraries": {"Lab/1.0.0": {"type": "project", "serviceable": false, "sha512": ""}},
    });
    let configuration = json!({"runtimeOptions": {
        "includedFrameworks": [{"name": "Microsoft.NETCore.App", "version": sdk.version()}],
        "configProperties": {"System.Globalization.Invariant": true},
    }});
    let settings = [
        ("Lab.deps.json", DEPENDENCIES, dependencies),
        ("Lab.runtimeconfig.json", CONFIGURATION, configuration),
    ]
    .map(|(name, kind, value)| (name.to_owned(), kind, value.to_string().into_bytes()));

    // The manifest: version 6.0, the number of files, an id, the two settings files, flags, then each file.
    let mut manifest = [6, 0, assemblies.len() as u32 + 2]
        .map(u32::to_le_bytes)
        .concat();
    manifest.extend(b"\x03lab");
    let mut entries = Vec::new();
    for (name, kind, bytes) in settings.into_iter().chain(assemblies) {
        app.resize(app.len().next_multiple_of(4096), 0);
        let place = [app.len() as u64, bytes.len() as u64]
            .map(u64::to_le_bytes)
            .concat();
        if kind != ASSEMBLY {
            manifest.extend(&place);
        }
        entries.extend(
            [
                &place[..],
                &[0; 8],
                &[kind, name.len() as u8],
                name.as_bytes(),
            ]
            .concat(),
        );
        app.extend(bytes);
    }
    let offset = app.len() as u64;
    app[signature - 8..signature].copy_from_slice(&offset.to_le_bytes());
    [app, manifest, vec![0; 8], entries].concat()
}

/// The lab program as a single-file app in `folder`.
fn publish(folder: &Path) -> Option<(PathBuf, Dotnet)> {
    let (binaries, sdk) = (Lab::new("crash").binaries_args()?, Dotnet::sdk()?);
    let (host, app) = (single_file_host(&sdk)?, folder.join("shop"));
    fs::write(
        &app,
        bundle(&host, &sdk, &Path::new(&binaries[1]).join("Lab.dll")),
    )
    .unwrap();
    fs::set_permissions(&app, fs::metadata(&host).unwrap().permissions()).unwrap();
    Some((app, sdk))
}

/// The kernel leaves out the assemblies, which then exist only inside the executable.
#[test]
fn a_kernel_core_takes_its_names_from_the_executable() {
    let folder = tempfile::tempdir().unwrap();
    let Some((app, _)) = publish(folder.path()) else {
        return;
    };
    let Some(mut crash) = test_support::with_kernel_cores(&app) else {
        return;
    };
    crash.arg("crash").current_dir(&folder).output().unwrap();
    let core = test_support::kernel_core_in(folder.path());

    let unnamed = dumptriage!("triage", core, "--json").success().json();
    assert!(
        unnamed["completeness"]
            .to_string()
            .contains("metadata of shop"),
        "{}",
        unnamed["completeness"]
    );
    let named = dumptriage!("triage", core, "--json", "--binaries", app)
        .success()
        .json();
    assert_eq!(
        named["completeness"]["complete"], true,
        "{}",
        named["completeness"]
    );
    let summary = named["verdict"]["summary"].to_string();
    assert!(
        summary.contains("KeyNotFoundException from Lab.Orders.Price"),
        "{summary}"
    );
}

#[test]
fn the_runtime_is_found_by_structure() {
    let folder = tempfile::tempdir().unwrap();
    let Some((app, sdk)) = publish(folder.path()) else {
        return;
    };
    let dump = folder.path().join("shop.dmp");
    let mut crash = Command::new(&app);
    crash
        .arg("crash")
        .env_clear()
        .env("DOTNET_DbgEnableMiniDump", "1")
        .env("DOTNET_DbgMiniDumpName", &dump)
        .env("DOTNET_DbgMiniDumpType", FULL)
        .env("DOTNET_GCHeapHardLimit", "4000000");
    let output = crash.current_dir(&folder).output().unwrap();
    assert!(dump.exists(), "{output:?}");

    let info = dumptriage!("info", dump, "--json").success().json();
    assert!(!info["modules"].to_string().contains("libcoreclr"));
    assert!(
        info["dump"]["runtime"]
            .as_str()
            .is_some_and(|version| sdk.version().starts_with(version)),
        "{}",
        info["dump"]
    );
    let statistics = dumptriage!("dumpheap", dump, "--stat", "--json")
        .success()
        .json();
    assert!(
        rows(&statistics["types"])
            .iter()
            .any(|row| row["name"] == "System.Collections.Generic.KeyNotFoundException")
    );
    let report = dumptriage!("triage", dump, "--json").success().json();
    assert_eq!(report["verdict"]["cause"], "unhandled-exception");
    assert!(
        report["findings"][0].to_string().contains("Orders.Price"),
        "{}",
        report["findings"][0]
    );
}
