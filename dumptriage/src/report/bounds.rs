//! Keeps a report small enough for a ticket, whatever the dump holds.

use serde_json::Value;

use super::Report;

/// Of the report as indented JSON.
const MAX_BYTES: usize = 190_000;
/// Characters in a text and entries in a list, from generous to terse.
const LIMITS: [(usize, usize); 4] = [(2000, 100), (500, 24), (250, 10), (100, 4)];

impl Report {
    /// Cuts long texts and lists until the report fits. What comes first in a list matters most.
    pub(crate) fn bounded(self) -> Self {
        let mut json = serde_json::to_value(&self).expect("a report is plain data");
        for (characters, entries) in LIMITS {
            cut(&mut json, "", characters, entries);
            if format!("{json:#}").len() <= MAX_BYTES {
                break;
            }
        }
        serde_json::from_value(json).unwrap_or(self)
    }
}

fn cut(value: &mut Value, key: &str, characters: usize, entries: usize) {
    match value {
        Value::String(text) => *text = clipped(text, characters),
        // A command that was cut would not run.
        Value::Array(commands) if key == "next_commands" => {
            commands.retain(|command| {
                command
                    .as_str()
                    .is_some_and(|line| line.len() <= characters)
            });
        }
        Value::Array(items) => {
            if key != "checks" {
                items.truncate(entries);
            }
            items
                .iter_mut()
                .for_each(|item| cut(item, "", characters, entries));
        }
        Value::Object(fields) => {
            fields
                .iter_mut()
                .for_each(|(key, field)| cut(field, key, characters, entries));
        }
        _ => {}
    }
}

/// The first `characters` of `text`, with an ellipsis if there are more.
pub(crate) fn clipped(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_longest_names_in_the_most_findings_still_fit() {
        // Control characters take the most room in JSON.
        let long = "\u{1}".repeat(3000);
        let finding = json!({
            "rule": "deadlock", "severity": "critical", "role": "cause", "confidence": "high",
            "title": long, "evidence": vec![&long; 24], "holder": long, "fix": long,
            "next_commands": ["dumptriage threads app.dmp", long], "signature": "deadlock-0",
        });
        let report = json!({
            "schema_version": 1,
            "dump": {
                "format": "minidump", "kind": "full", "wow64": false, "process": long, "threads": 1,
                "modules": 1, "regions": 1, "file_bytes": 1, "captured_bytes": 1, "missing_bytes": 0,
            },
            "completeness": { "complete": false, "gaps": vec![json!({"what": long, "why": long, "remedy": long}); 20] },
            "verdict": { "status": "problem", "summary": long },
            "findings": vec![finding; 20],
            "checks": vec![json!({"rule": "deadlock", "outcome": "fired", "reason": long}); 60],
            "signature": "deadlock-0",
        });
        let report = serde_json::from_value::<Report>(report).unwrap().bounded();
        assert!(serde_json::to_string_pretty(&report).unwrap().len() < 200_000);
        assert_eq!(report.checks.len(), 60);
        assert_eq!(
            report.findings[0].next_commands,
            ["dumptriage threads app.dmp"]
        );
    }
}
