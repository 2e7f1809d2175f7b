//! Masks likely secrets in exception messages.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const MASK: &str = "***";

/// In each, group 1 is kept and the rest of the match is masked.
static SECRETS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    let name = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|account|private|secret|subscription)[-_ ]?key|credentials?|signature|\bsig|cookie|session[-_]?id)";
    let value = r#"(?:"[^"]*"|'[^']*'|\{[^}]*\})"#;
    [
        r#"(?i)(\b(?:bearer\s+|authorization["']?\s*[=:]\s*["']?(?:\w+\s+)?))[^\s"',;]{6,}"#.to_owned(),
        r"(\w://[^\s/:@]*:)[^\s/]+\b(?:@)".to_owned(),
        // A connection string's value runs to its semicolon, spaces included.
        format!(r#"(?i)({name}\s*=\s*)(?:{value}|[^;]{{1,64}};|[^\s;&]+)"#),
        format!(r#"(?i)({name}["']?(?:\s*:\s*))(?:{value}|[^\s;&,]+)"#),
        r"()\b(?:eyJ[\w-]+\.[\w-]+\.[\w-]*|(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|xox[a-z]-|[sr]k[-_](?:live|test|proj)[-_])[\w-]{8,})".to_owned(),
    ]
    .map(|pattern| Regex::new(&pattern).expect("the patterns are valid"))
});

static LONG_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[A-Za-z0-9+]{24,}=*").expect("the pattern is valid"));

/// `text` without passwords, tokens and keys, as far as their names or shapes give them away.
pub fn mask_secrets(text: &str) -> String {
    let named = SECRETS.iter().fold(text.to_owned(), |text, secret| {
        let mask = |found: &Captures| {
            let delimiter = found[0].strip_prefix(found[0].trim_end_matches([';', '@']));
            format!("{}{MASK}{}", &found[1], delimiter.unwrap_or_default())
        };
        secret.replace_all(&text, mask).into_owned()
    });
    let mask_random = |found: &Captures| {
        let digits = found[0].bytes().filter(u8::is_ascii_digit).count();
        if digits >= 3 { MASK } else { &found[0] }.to_owned()
    };
    LONG_WORD.replace_all(&named, mask_random).into_owned()
}
