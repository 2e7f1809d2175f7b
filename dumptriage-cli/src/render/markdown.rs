//! The report as Markdown that GitHub and Jira both take: no HTML, no nested blocks.

use dumptriage::{CheckOutcome, Finding, Report};
use itertools::Itertools;

use super::report::{check_counts, labels, origin};
use crate::output::{gap_sentence, printable};

/// `text` such that Markdown shows it as it is: no markup, no link, no mention.
pub fn escaped(text: &str) -> String {
    let is_active = |word: &str| {
        word.contains(['<', '>', '@', '\\', '*', '[', '`', '$', '&', '~', '_'])
            || word.contains("://")
            || word.contains("www.")
            || word.starts_with('#')
    };
    let text = printable(text);
    let words = text.split(' ').chunk_by(|word| is_active(word));
    let mut runs = (words.into_iter()).map(|(active, mut run)| {
        let run = run.join(" ");
        if active { code(&run) } else { run }
    });
    runs.join(" ").replace('|', "\\|")
}

/// A code span, in which nothing is markup.
fn code(text: &str) -> String {
    let name = text.trim_end_matches(['.', ',', ';', ':']);
    let punctuation = &text[name.len()..];
    match backticks(name) {
        0 if name.is_empty() => text.to_owned(),
        0 => format!("`{name}`{punctuation}"),
        longest => format!("{0} {name} {0}{punctuation}", "`".repeat(longest + 1)),
    }
}

/// The length of the longest run of backticks.
fn backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Our own prose, whose backticks mark code.
fn prose(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return escaped(text);
    }
    let part = |(at, part): (usize, &str)| match at % 2 {
        1 if !part.is_empty() => code(&printable(part)),
        _ => escaped(part),
    };
    text.split('`').enumerate().map(part).collect()
}

pub fn report(report: &Report, dump_name: &str) -> String {
    let verdict = &report.verdict;
    let answer = verdict.cause.as_deref().unwrap_or(verdict.status.name());
    let mut blocks = vec![
        format!("# {}: {answer}", escaped(dump_name)),
        format!(
            "**Verdict: {}.** {}",
            verdict.status.name(),
            prose(&verdict.summary)
        ),
    ];
    let captured = (report.dump.captured_at.iter()).map(|time| format!(", taken {time}"));
    blocks.push(escaped(&format!(
        "{}{}.",
        origin(report),
        captured.format("")
    )));
    blocks.extend(report.notice.as_deref().map(escaped));
    if report.findings.len() > 1 {
        let item = |finding: &Finding| {
            let indent = "  ".repeat(finding.depth(&report.findings));
            format!("{indent}- **{}**: {}", finding.rule, prose(&finding.title))
        };
        blocks.push(report.findings.iter().map(item).join("\n"));
    }
    blocks.extend(findings(&report.findings));
    if !report.completeness.complete {
        let gaps = report.completeness.gaps.iter();
        blocks.push("## What could not be read".to_owned());
        blocks.push(
            gaps.map(|gap| format!("- {}", prose(&gap_sentence(gap))))
                .join("\n"),
        );
    }
    blocks.extend(["## Checks".to_owned(), check_counts(report)]);
    let unchecked =
        (report.checks.iter()).filter(|check| check.outcome == CheckOutcome::NotChecked);
    let by_reason = unchecked.into_group_map_by(|check| &check.reason);
    let lines = by_reason
        .into_iter()
        .sorted_by_key(|&(reason, _)| reason)
        .map(|(reason, checks)| {
            let rules = checks.iter().map(|check| &check.rule).join(", ");
            format!("- Not checked: {rules}: {}", prose(reason))
        });
    blocks.push(lines.format("\n").to_string());
    blocks.push(format!("Signature: `{}`", report.signature));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

/// A section for each finding, as blocks to be joined by empty lines.
pub fn findings(findings: &[Finding]) -> Vec<String> {
    let mut blocks = Vec::new();
    for finding in findings {
        blocks.push(format!(
            "## {} ({})",
            finding.rule,
            labels(finding, findings)
        ));
        blocks.push(prose(&finding.title));
        blocks.extend(
            (finding.accepted.iter()).map(|reason| format!("Accepted: {}", escaped(reason))),
        );
        blocks.push(
            (finding.evidence.iter())
                .map(|line| format!("- {}", prose(line.trim())))
                .join("\n"),
        );
        blocks.push(format!("**Fix:** {}", prose(&finding.fix)));
        if !finding.next_commands.is_empty() {
            let commands = finding
                .next_commands
                .iter()
                .map(|line| printable(line))
                .join("\n");
            let fence = "`".repeat(3.max(backticks(&commands) + 1));
            blocks.push(format!("{fence}\n{commands}\n{fence}"));
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_dump_is_never_markup() {
        assert_eq!(escaped("a List<Order>, twice"), "a `List<Order>`, twice");
        assert_eq!(escaped("![x](http://h/x) @all"), "`![x](http://h/x) @all`");
        assert_eq!(escaped("List`1 | b\n# c"), "`` List`1 `` \\| `b\\n#` c");
        assert_eq!(prose("call `Dispose` on <b>"), "call `Dispose` on `<b>`");
    }
}
