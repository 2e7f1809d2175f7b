//! The report for a terminal. The verdict, its proof and the fix fill at most one screen.

use std::io;

use dumptriage::{CheckOutcome, Confidence, Finding, Report, Severity, Status};
use itertools::Itertools;

use crate::output::{Output, Tone, gap_sentence};

/// The rows of a standard terminal, less one for the prompt or the pager's status.
const SCREEN_ROWS: usize = 23;
/// Rows that the proof keeps, however many effects there are.
const PROOF_ROWS: usize = 4;
/// Labels stand in a margin, which costs no rows.
const MARGIN: &str = "        ";

/// One printed line: the label in its margin, and the text.
struct Row {
    label: &'static str,
    tone: Tone,
    text: String,
}

pub fn text(
    report: &Report,
    dump_name: &str,
    all_checks: bool,
    out: &mut Output,
) -> io::Result<()> {
    let mut header = out.wrap("", &format!("{dump_name}: {}", origin(report)));
    if header.len() > 1 {
        header = [out.wrap("", dump_name), out.wrap("", &origin(report))].concat();
    }
    header.extend(report.notice.iter().flat_map(|notice| out.wrap("", notice)));
    header
        .iter()
        .try_for_each(|line| out.spans(&[(Tone::Dim, line)]))?;
    out.blank()?;
    let mut others = &report.findings[..];
    if report.verdict.status == Status::Problem {
        first_screen(report, SCREEN_ROWS.saturating_sub(header.len() + 1), out)?;
        others = &others[1..];
    } else {
        let (label, tone) = match report.verdict.status {
            Status::Healthy => ("HEALTHY", Tone::Good),
            _ => ("INCONCLUSIVE", Tone::Warn),
        };
        out.spans(&[(tone, label)])?;
        out.paragraph(&report.verdict.summary)?;
    }
    for other in others {
        out.blank()?;
        finding(other, &report.findings, out)?;
    }
    out.blank()?;
    let gaps = report.completeness.gaps.iter();
    print(&section("Unread", gaps.map(gap_sentence), "- ", out), out)?;
    checks(report, all_checks, out)
}

/// `Shop.dll, .NET 8.0.15, Linux x64 heap dump (ELF core)`.
pub fn origin(report: &Report) -> String {
    let dump = &report.dump;
    let program = dump.application.clone().or(dump.process.clone());
    let runtime = dump.runtime_description().filter(|_| dump.os.is_some());
    let parts = [program, runtime, Some(dump.description())];
    parts.into_iter().flatten().join(", ")
}

/// The cause with its effects, proof, fix and next commands in `rows`; then what did not fit.
fn first_screen(report: &Report, rows: usize, out: &mut Output) -> io::Result<()> {
    let (all, cause) = (&report.findings, &report.findings[0]);
    let effects = all[1..]
        .iter()
        .take_while(|finding| finding.effect_of.is_some());
    let mut head = headline(cause, all, out);
    if report.is_partial() {
        head.extend(section(
            "",
            ["The dump is incomplete; see Unread below."],
            "",
            out,
        ));
    }
    let fix = section("Fix", [&cause.fix], "", out);
    let next = commands(cause);
    let height = |rows: &[Row]| {
        rows.iter()
            .map(|row| row.height(out.width()))
            .sum::<usize>()
    };
    // Empty rows stand before the proof and before the fix.
    let room =
        rows.saturating_sub(height(&head) + height(&fix) + height(&next[..next.len().min(1)]) + 2);

    let chain = |describe: fn(&Finding) -> &str| -> Vec<Row> {
        let row = |effect: &Finding| {
            let arrow = format!("{}-> ", "   ".repeat(effect.depth(all) - 1));
            section("", [describe(effect)], &arrow, out)
        };
        effects.clone().flat_map(row).collect()
    };
    let mut chain = [chain(|effect| &effect.title), chain(|effect| &effect.rule)]
        .into_iter()
        .find(|rows| height(rows) + PROOF_ROWS <= room)
        .unwrap_or_else(|| {
            section(
                "",
                [effects.map(|effect| &effect.rule).unique().join(", ")],
                "",
                out,
            )
        });
    if let Some(first) = chain.first_mut() {
        first.label = "Effects";
    }
    let proof = |lines: &[String]| section("Proof", lines, "- ", out);
    let fitting = (1..=cause.evidence.len())
        .take_while(|&lines| {
            lines == 1 || height(&chain) + height(&proof(&cause.evidence[..lines])) <= room
        })
        .count();
    let (shown, rest) = cause.evidence.split_at(fitting);
    let (proof, rest) = (proof(shown), section("More", rest, "- ", out));

    head.extend(chain);
    print(&head, out)?;
    for block in [proof, fix.into_iter().chain(next).collect(), rest] {
        if !block.is_empty() {
            out.blank()?;
            print(&block, out)?;
        }
    }
    Ok(())
}

/// One of `all` in full.
pub fn finding(finding: &Finding, all: &[Finding], out: &mut Output) -> io::Result<()> {
    let mut rows = headline(finding, all, out);
    rows.extend(section("Proof", &finding.evidence, "- ", out));
    rows.extend(section("Fix", [&finding.fix], "", out));
    rows.extend(commands(finding));
    print(&rows, out)
}

fn headline(finding: &Finding, all: &[Finding], out: &Output) -> Vec<Row> {
    let label = match (finding.effect_of, finding.severity) {
        (Some(_), _) => "EFFECT",
        (None, Severity::Info) => "NOTE",
        (None, _) if all.first() == Some(finding) => "PROBLEM",
        (None, _) => "ALSO",
    };
    let accepted = (finding.accepted.iter()).map(|reason| format!("Accepted: {reason}"));
    let name = format!("{} ({})", finding.rule, labels(finding, all));
    let mut rows = section(
        label,
        [name, finding.title.clone()].into_iter().chain(accepted),
        "",
        out,
    );
    rows[0].tone = tone(finding.severity);
    rows
}

/// `warning, probable, effect of deadlock`.
pub fn labels(finding: &Finding, all: &[Finding]) -> String {
    let doubt = match finding.confidence {
        Confidence::High => None,
        Confidence::Medium => Some("probable".to_owned()),
        _ => Some("suspected".to_owned()),
    };
    let cause = finding.effect_of.and_then(|at| all.get(at));
    std::iter::once(finding.severity.name().to_owned())
        .chain(doubt)
        .chain(cause.map(|cause| format!("effect of {}", cause.rule)))
        .join(", ")
}

fn tone(severity: Severity) -> Tone {
    match severity {
        Severity::Info => Tone::Strong,
        Severity::Warning => Tone::Warn,
        _ => Tone::Bad,
    }
}

/// Never wrapped, so that they can be copied.
fn commands(finding: &Finding) -> Vec<Row> {
    labelled("Next", finding.next_commands.iter().cloned())
}

fn section(
    label: &'static str,
    items: impl IntoIterator<Item = impl AsRef<str>>,
    bullet: &str,
    out: &Output,
) -> Vec<Row> {
    let lead = format!("{MARGIN}{bullet}");
    let lines = items
        .into_iter()
        .flat_map(|item| out.wrap(&lead, item.as_ref()));
    labelled(
        label,
        lines.map(|line| line.get(MARGIN.len()..).unwrap_or_default().to_owned()),
    )
}

fn labelled(label: &'static str, lines: impl Iterator<Item = String>) -> Vec<Row> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    (labels.zip(lines))
        .map(|(label, text)| Row {
            label,
            tone: Tone::Strong,
            text,
        })
        .collect()
}

impl Row {
    /// A line that is too long takes more than one row of the screen.
    fn height(&self, width: usize) -> usize {
        (MARGIN.len() + self.text.chars().count()).div_ceil(width)
    }
}

fn print(rows: &[Row], out: &mut Output) -> io::Result<()> {
    rows.iter().try_for_each(|row| {
        let margin = &MARGIN[row.label.len()..];
        out.spans(&[
            (row.tone, row.label),
            (Tone::Plain, margin),
            (Tone::Plain, &row.text),
        ])
    })
}

/// `2 fired, 30 clear, 5 not checked.`
pub fn check_counts(report: &Report) -> String {
    let reported = report
        .findings
        .iter()
        .map(|finding| &finding.rule)
        .unique()
        .count();
    let count = |outcome: CheckOutcome| {
        let checks = report.checks.iter();
        match checks.filter(|check| check.outcome == outcome).count() {
            fired if outcome == CheckOutcome::Fired && fired > reported => {
                format!("{fired} fired (merged into {reported})")
            }
            number => format!("{number} {}", outcome.name()),
        }
    };
    OUTCOMES.map(count).join(", ") + "."
}

const OUTCOMES: [CheckOutcome; 3] = [
    CheckOutcome::Fired,
    CheckOutcome::Clear,
    CheckOutcome::NotChecked,
];

fn checks(report: &Report, all: bool, out: &mut Output) -> io::Result<()> {
    let hint = if all { "" } else { " See --checks." };
    let mut lines = vec![check_counts(report) + hint];
    if report.verdict.status == Status::Problem {
        lines.push(format!("Signature: {}", report.signature));
    }
    print(&section("Rules", lines, "", out), out)?;
    for outcome in OUTCOMES.into_iter().filter(|_| all) {
        let checks = report
            .checks
            .iter()
            .filter(|check| check.outcome == outcome);
        for (at, check) in checks.enumerate() {
            if at == 0 {
                out.blank()?;
                out.heading(outcome.name())?;
            }
            out.hanging("- ", format_args!("{}: {}", check.rule, check.reason))?;
        }
    }
    Ok(())
}
