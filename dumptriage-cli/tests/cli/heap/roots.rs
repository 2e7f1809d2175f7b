//! Statics of every kind are named by their field, on every runtime.

use test_support::{Lab, dumptriage};

const RUNTIMES: [u32; 8] = [2, 3, 5, 6, 7, 8, 9, 10];

fn paths(lab: &Lab, type_name: &str) -> Option<String> {
    Some(
        dumptriage!("gcroot", lab.dump()?, "--type", type_name; lab.binaries_args()?)
            .success()
            .stdout,
    )
}

#[test]
fn every_kind_of_static_is_named_by_its_field() {
    for major in RUNTIMES {
        let lab = Lab::new("roots").runtime(major);
        for (held, field) in [
            ("Lab.InStatic", "Lab.Holders.Plain"),
            ("Lab.InStructStatic", "Lab.Holders.inStruct"),
            ("Lab.InThreadStatic", "Lab.Holders.mine"),
            ("Lab.InGenericStatic", "Lab.Shelf<Lab.Pair>.Item"),
            ("Lab.InGenericThreadStatic", "Lab.Shelf<System.String>.Mine"),
        ] {
            let Some(text) = paths(&lab, held) else { break };
            assert!(
                text.contains(field) && !text.contains("System.Object[]"),
                "runtime {major}, {held}:\n{text}"
            );
        }
    }
}

#[test]
fn an_instance_keeps_the_statics_of_its_collectible_assembly_alive() {
    for major in RUNTIMES {
        let Some(text) = paths(
            &Lab::new("collectible").runtime(major),
            "Lab.InCollectibleStatic",
        ) else {
            continue;
        };
        for step in [
            "Lab.Program.Kept",
            "its collectible type",
            "LoaderAllocator",
        ] {
            assert!(text.contains(step), "runtime {major}, {step}:\n{text}");
        }
    }
}
