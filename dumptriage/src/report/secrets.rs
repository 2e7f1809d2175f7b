//! Masks likely secrets in exception messages.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const MASK: &str = "***";

/// In each, group 1 is kept and the rest of the match is masked.
static SECRETS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    let name = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|(?:api|access|account|private|secret|subscription)[-_ ]?key|credentials?|signature|\bsig|cookie|session[-_]?id)";
    let value = r#"(?:"[^"]*"|'[^']*'|\{[^}]*\})"#;
    [
        r#"(?i)(\b(?:bearer\s+|authorization["']?\s*[=:]\s*["']?(?:\w+\s+)?))[^\s"',;]{6,}"#.to_owned(),
        r"(\w://[^\s/:@]*:)[^\s/]+@".to_owned(),
        // A connection string's value runs to its semicolon, spaces included.
        format!(r#"(?i)({name}\s*=\s*)(?:{value}|[^;]{{1,64}};|[^\s;&]+)"#),
        format!(r#"(?i)({name}["']?\s*:\s*)(?:{value}|[^\s;&,]+)"#),
        format!(r#"(?i)({name}\s+(?:is\s+|was\s+)?)(?:"[^"]{{2,}}"|'[^']{{2,}}')"#),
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

#[cfg(test)]
mod tests {
    use super::mask_secrets;

    #[test]
    fn secrets_go_and_their_surroundings_stay() {
        for (message, masked) in [
            (
                "Server=db;Password=two words;Timeout=30",
                "Server=db;Password=***;Timeout=30",
            ),
            ("Uid=sa;PWD={a;b}", "Uid=sa;PWD=***"),
            (
                r#"bad body {"client_secret": "s3 x", "n": 1}"#,
                r#"bad body {"client_secret": ***, "n": 1}"#,
            ),
            (
                "GET /a?sig=abc%2F&page=2 failed",
                "GET /a?sig=***&page=2 failed",
            ),
            (
                "amqp://shop:p@ss!@broker/orders is down",
                "amqp://shop:***@broker/orders is down",
            ),
            (
                "Authorization: Basic c2E6c2E= refused",
                "Authorization: Basic *** refused",
            ),
            ("sent Bearer abc.def-123", "sent Bearer ***"),
            (
                "wrong password 'hunter2' for sa",
                "wrong password *** for sa",
            ),
            ("jwt eyJhbGc.eyJzdWI.c2ln expired", "jwt *** expired"),
            (
                "key 0123456789abcdef0123456789abcdef unknown",
                "key *** unknown",
            ),
        ] {
            assert_eq!(mask_secrets(message), masked);
        }
    }

    #[test]
    fn ordinary_messages_are_untouched() {
        for message in [
            "The given key 'SKU-17' was not present in the dictionary.",
            "Could not load System.Runtime.InteropServices.WindowsRuntimeMarshalExtensions, Version=4.0.0.0",
            "The token has expired. See https://example.com:8443/help",
        ] {
            assert_eq!(mask_secrets(message), message);
        }
    }
}
