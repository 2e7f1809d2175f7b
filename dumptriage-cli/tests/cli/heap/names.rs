//! Names of types that are awkward to find.

use test_support::{Lab, dumptriage};

use super::rows;

/// Up to .NET 8 a MethodTable has 16 bits for its type's row.
#[test]
fn a_type_past_row_65_535_has_its_name() {
    let filler: String = (0..65_600)
        .map(|index| format!("enum E{index}{{}}\n"))
        .collect();
    let source = filler
        + "public class Plain {}
           public class Wide : System.IDisposable, System.ICloneable {
               public void Dispose() {} public virtual object Clone() => this; }
           public class Cell<T> { static T last; public Cell() { last = default; } }";
    let Some(library) = test_support::library("Generated", &source) else {
        return;
    };
    for major in [3, 8, 10] {
        let lab = Lab::new("load Plain,Wide,Cell`1[Plain]")
            .argument(&library)
            .runtime(major);
        let (Some(dump), Some(binaries)) = (lab.dump(), lab.binaries_args()) else {
            continue;
        };
        let statistics =
            dumptriage!("dumpheap", dump, "--stat", "--json", "--binaries", library; binaries)
                .success()
                .json();
        for name in ["Plain", "Wide", "Cell<Plain>"] {
            let row = rows(&statistics, "types")
                .iter()
                .find(|row| row["name"] == name);
            assert_eq!(
                row.map(|row| &row["count"]),
                Some(&1.into()),
                "{name} on {major}"
            );
        }
    }
}
