//! Cores that the kernel writes, and signals that are sent only to get a dump.

use test_support::Lab;

use super::{ask, lab_tests};
use crate::built::lab_types;

fn crash(how: &str) -> Lab {
    Lab::new(&format!("crash-by {how}"))
        .crashes()
        .dumped_by_kernel()
}

lab_tests! {
    a_watchdogs_abort_is_no_crash: Lab::new("deadlock").sent("ABRT") => |report|
        report.cause("deadlock", &["Lab.Bank.Transfer"]).finding("native-crash", &["did not crash: it was sent SIGABRT"]);
    nor_is_it_in_a_kernel_core: Lab::new("deadlock").runtime(3).sent("ABRT").dumped_by_kernel() => |report|
        report.cause("deadlock", &["Lab.Bank.Transfer"]).finding("native-crash", &["did not crash: it was sent SIGABRT"]);
    a_thread_woken_to_quit_is_not_spinning: Lab::new("zoo").sent("QUIT").dumped_by_kernel() => |report|
        report.healthy().clear("hot-loop").finding("native-crash", &["did not crash: it was sent SIGQUIT"]);
    an_unhandled_exception: Lab::new("crash").crashes().dumped_by_kernel() => |report|
        report.cause("unhandled-exception", &["KeyNotFoundException from Lab.Orders.Price"]);
    the_programs_own_abort: crash("abort") => |report|
        report.cause("native-crash", &["abort()", "called from Lab.Ledger.Abort"]);
    a_fault_in_a_native_library: crash("segv") => |report|
        report.cause("native-crash", &["SIGSEGV", "null pointer (address 0x40)", "called from Lab.Ledger.Measure"]).clear("hot-loop");
    a_fault_in_unsafe_code: crash("wild-write") => |report|
        report.cause("native-crash", &["0x123456789000 in Lab.Ledger.Poke"]).clear("hot-loop");
    recursion: crash("recursion") => |report|
        report.cause("stack-overflow", &["Lab.Ledger.Walk → Lab.Ledger.Walk"]);
}

/// The oracle is the DAC, on `createdump`'s dump of another run of the same scenario.
#[test]
fn a_kernel_core_has_the_programs_objects() {
    let lab = Lab::new("zoo").runtime(8).sent("QUIT").dumped_by_kernel();
    let Some(found) = ask(&lab, &["dumpheap", "--stat"]) else {
        return;
    };
    let expected = test_support::dump("linux-x64-net8-wks-heap-zoo")
        .unwrap()
        .expected();
    assert_eq!(lab_types(&found), lab_types(&expected));
}
