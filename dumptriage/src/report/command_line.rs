//! Command lines that run as printed.

use std::path::Path;

use crate::Session;

/// `dumptriage COMMAND DUMP ARGUMENTS`, with the session's `--binaries`.
pub(crate) fn command_line(words: &[String], session: &Session) -> String {
    let mut line = vec!["dumptriage".to_owned()];
    line.extend(words.first().cloned());
    line.push(path_argument(session.path()));
    line.extend(words.iter().skip(1).map(|word| quoted(word)));
    for folder in &session.options().binaries {
        line.extend(["--binaries".to_owned(), path_argument(folder)]);
    }
    line.join(" ")
}

fn path_argument(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.starts_with('-') {
        quoted(&Path::new(".").join(path).to_string_lossy())
    } else {
        quoted(&text)
    }
}

/// One argument for this OS's shells. Names come from the dump, so none may end its quotes.
fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-./:+".contains(c) || cfg!(windows) && c == '\\';
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else if !cfg!(windows) {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else {
        // Only double quotes suit both cmd and PowerShell, and they share no way to escape these.
        format!(
            "\"{}\"",
            word.replace(['"', '“', '”', '„', '%'], "?")
                .replace("$(", "$?")
        )
    }
}
