//! Processes that have stopped, or died.

use super::{MAIN_THREAD, launch};
use crate::Clr;
use crate::clr::Role;
use crate::process::PID;
use crate::stack::Signal;

/// Two transfers that each hold the account the other wants, and six audits behind them.
///
/// Names the objects `a` and `b`.
pub fn deadlock(clr: &mut Clr) {
    const AUDITS: u64 = 6;
    launch(clr);
    let [a, b] = ["a", "b"].map(|name| {
        let account = clr.new_object("Account");
        clr.truth.objects.insert(name, account.address);
        account
    });
    let [a_to_b, b_to_a] =
        ["a-to-b", "b-to-a"].map(|name| clr.start_thread(Role::Background, Some(name)));
    let wait_for_a = clr.contended_lock(a, a_to_b, 1 + AUDITS);
    let wait_for_b = clr.contended_lock(b, b_to_a, 1);
    for (thread, wait) in [(a_to_b, wait_for_b), (b_to_a, wait_for_a)] {
        clr.call(thread, "Bank.Transfer", &[a.address, b.address]);
        clr.enter_monitor(thread, wait);
    }
    for index in 0..AUDITS {
        let thread = clr.start_thread(Role::Background, Some(&format!("audit-{index}")));
        clr.call(thread, "Bank.Audit", &[a.address]);
        clr.enter_monitor(thread, wait_for_a);
    }
}

/// An unhandled `InvalidOperationException` around a `KeyNotFoundException`.
pub fn crash(clr: &mut Clr) {
    launch(clr);
    let inner = clr.new_exception(
        "KeyNotFoundException",
        "The key was not present.",
        &["Orders.Price", "Orders.Submit"],
    );
    let outer = clr.new_exception(
        "InvalidOperationException",
        "order 42 has no price",
        &["Orders.Submit", "Program.Main"],
    );
    clr.set(outer, "_innerException", inner);
    clr.call(MAIN_THREAD, "Orders.Submit", &[outer.address]);
    clr.crash(MAIN_THREAD, outer);
}

/// On macOS: `Orders.Submit` passes a null pointer to the system library, which writes to it.
pub fn native_crash(clr: &mut Clr) {
    launch(clr);
    clr.call(MAIN_THREAD, "Orders.Submit", &[]);
    clr.die_of(MAIN_THREAD, Signal::BadWrite(0x40));
}

/// On macOS: the system library calls `abort` beneath `Orders.Submit`.
pub fn abort(clr: &mut Clr) {
    launch(clr);
    clr.call(MAIN_THREAD, "Orders.Submit", &[]);
    clr.die_of(MAIN_THREAD, Signal::Abort(PID));
}

/// On macOS: [`deadlock`], until a watchdog sends SIGABRT.
pub fn deadlock_ended_by_watchdog(clr: &mut Clr) {
    deadlock(clr);
    clr.die_of(MAIN_THREAD, Signal::Abort(PID - 1));
}

/// A garbage collection in its marking phase.
pub fn collecting(clr: &mut Clr) {
    launch(clr);
    let kept = clr.new_object("Account");
    clr.set_static("Program.Kept", kept);
    clr.begin_collection(MAIN_THREAD, kept);
}
