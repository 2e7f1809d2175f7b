//! Turns a line as it is typed in WinDbg or dotnet-dump into our command and options.

/// SOS and WinDbg commands that go by another name here.
pub const ALIASES: &[(&str, &str)] = &[
    ("?", "help"),
    ("analyze", "triage"),
    ("clrmodules", "info"),
    ("clrthreads", "threads"),
    ("da", "dumpobj"),
    ("dlk", "syncblk"),
    ("do", "dumpobj"),
    ("dumparray", "dumpobj"),
    ("eestack", "clrstack"),
    ("eeversion", "info"),
    ("fq", "finalizequeue"),
    ("k", "clrstack"),
    ("lm", "info"),
    ("objsize", "retained"),
    ("parallelstacks", "clrstack"),
    ("printexception", "pe"),
    ("pstacks", "clrstack"),
    ("soshelp", "help"),
    ("t", "threads"),
    ("tp", "threadpool"),
    ("verifyheap", "doctor"),
    ("~", "threads"),
];

/// SOS options that ask for what our command does anyway.
const IMPLIED: &[(&str, &[&str])] = &[
    ("address", &["summary"]),
    ("clrstack", &["all"]),
    ("dumpobj", &["details"]),
    ("finalizequeue", &["stat", "detail"]),
    ("gcroot", &["all"]),
    ("pe", &["nested", "lines"]),
    ("syncblk", &["all"]),
    ("threadpool", &["ti", "wi"]),
    ("triage", &["v"]),
];

pub fn is_quit(line: &str) -> bool {
    matches!(line.trim(), "q" | "quit" | "exit")
}

/// The command's name and its arguments; nothing for an empty line or a comment.
pub fn translate(line: &str, grammar: &clap::Command) -> Result<Vec<String>, String> {
    let line = line.trim_start_matches('\u{feff}').trim();
    if line.starts_with('#') {
        return Ok(Vec::new());
    }
    // Our commands cover all threads unless they are told otherwise.
    let line = (["dumptriage ", "~*e", "~*"].iter())
        .find_map(|prefix| line.strip_prefix(prefix).filter(|rest| !rest.is_empty()))
        .unwrap_or(line);
    let mut words = split(line)?.into_iter();
    let Some(typed) = words.next() else {
        return Ok(Vec::new());
    };
    let name = command_name(&typed);
    let arguments: Vec<_> = match grammar.find_subcommand(&name) {
        Some(command) => words
            .filter_map(|word| option(word, command, grammar))
            .collect(),
        // What follows `help` is a command too.
        None => words.map(|word| command_name(&word)).collect(),
    };
    Ok([vec![name], arguments].concat())
}

/// `!sos.DumpObj` and `do` are both `dumpobj`.
pub fn command_name(typed: &str) -> String {
    let lower = typed.trim_start_matches('!').to_lowercase();
    let name = lower.strip_prefix("sos.").unwrap_or(&lower);
    let alias = ALIASES.iter().find(|&&(alias, _)| alias == name);
    alias.map_or(name, |&(_, ours)| ours).to_owned()
}

/// `-Stat` becomes `--stat`, and an implied option nothing.
fn option(word: String, command: &clap::Command, grammar: &clap::Command) -> Option<String> {
    let Some(name) = word.strip_prefix('-').map(str::to_lowercase) else {
        return Some(word);
    };
    let mut ours = command.get_arguments().chain(grammar.get_arguments());
    if ours.any(|option| option.get_long() == Some(&name)) {
        return Some(format!("--{name}"));
    }
    let implies =
        |&(of, options): &(&str, &[&str])| of == command.get_name() && options.contains(&&*name);
    (!IMPLIED.iter().any(implies)).then_some(word)
}

/// Splits at spaces outside quotes. A backslash stays, as in Windows paths, but for `\'`.
fn split(line: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut characters = line.chars().peekable();
    while let Some(c) = characters.next() {
        match (quote, c) {
            (None, '\\') if characters.next_if_eq(&'\'').is_some() => {
                word.get_or_insert_default().push('\'')
            }
            (None, '"' | '\'') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == c => quote = None,
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.map_or(Ok(words), |open| {
        Err(format!("the closing {open} is missing"))
    })
}
