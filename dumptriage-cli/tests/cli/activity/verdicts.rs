//! The right verdict for each stored dump of a hang or a crash.

use test_support::{all_dumps, dumptriage};

use super::Report;

fn reports(scenario: &str) -> impl Iterator<Item = Report> {
    let dumps = all_dumps()
        .into_iter()
        .filter(move |dump| dump.scenario() == scenario);
    dumps.map(|dump| Report(dumptriage!(dump.path(), "--json").json()))
}

#[test]
fn deadlock() {
    for report in reports("deadlock") {
        report.cause(
            "deadlock",
            &["Lab.Bank.Transfer", "6 threads in Lab.Bank.Audit"],
        );
    }
}

#[test]
fn starvation() {
    for report in reports("starvation") {
        report
            .cause("sync-over-async", &["Lab.Reports.Render", "24 of 24"])
            .effect("threadpool-starvation");
    }
}

#[test]
fn finalizer_blocked() {
    for report in reports("finalizer-blocked") {
        report.cause(
            "finalizer-blocked",
            &[
                "Lab.StuckHandle's finalizer",
                "20,000",
                "holds the lock Lab.StuckHandle.Gate",
            ],
        );
    }
}

#[test]
fn crash() {
    for report in reports("crash") {
        report.cause(
            "unhandled-exception",
            &[
                "KeyNotFoundException from Lab.Orders.Price",
                "Wrapped in System.InvalidOperationException",
            ],
        );
        report.clear("native-crash");
    }
}

#[test]
fn stack_overflow() {
    for report in reports("stack-overflow") {
        report.cause(
            "stack-overflow",
            &["Lab.Parser.ParseExpression → Lab.Parser.ParseTerm → Lab.Parser.ParseExpression"],
        );
        report.clear("unhandled-exception").clear("native-crash");
    }
}

#[test]
fn out_of_memory() {
    for report in reports("out-of-memory") {
        report.finding(
            "out-of-memory",
            &[
                "Lab.Program.ExhaustHeap",
                "hard limit of 128.0 MB",
                "for 1.0 MB",
            ],
        );
        report.effect("out-of-memory").clear("unhandled-exception");
    }
}

#[test]
fn churn() {
    for report in reports("churn") {
        report.finding("gc-in-progress", &["Lab.Program.Churn"]);
        assert_eq!(report.0["verdict"]["status"], "inconclusive");
        assert_eq!(report.check("heap-corruption")["outcome"], "not_checked");
    }
}
