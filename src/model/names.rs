//! The names that Kubernetes accepts.

/// Whether the text is one or more ASCII letters, digits and characters of `extra`.
pub fn is_made_of(text: &str, extra: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

fn is_lower_case(text: &str, extra: &str) -> bool {
    is_made_of(text, extra) && !text.contains(char::is_uppercase)
}

pub fn is_domain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(|label| is_lower_case(label, "-") && label == label.trim_matches('-'))
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    let is_valid = name.len() <= 63 && is_lower_case(name, "-");
    is_valid.then(|| name.to_owned()).ok_or("a namespace is lower-case letters, digits and dashes")
}

/// A restore reserves a volume under this name before any claim is made, so a bad one must fail first.
pub fn claim(name: &str) -> Result<String, &'static str> {
    is_domain(name).then(|| name.to_owned()).ok_or("a claim's name is lower-case letters, digits, dashes and dots")
}

/// Splits off a name's ordinal: `data-db-3` is `("data-db", 3)`. Only a canonical decimal counts, so `-03` does not.
pub fn split_ordinal(name: &str) -> Option<(&str, u32)> {
    let (stem, digits) = name.rsplit_once('-')?;
    let is_canonical = digits.bytes().all(|b| b.is_ascii_digit()) && (digits == "0" || !digits.starts_with('0'));
    Some((stem, digits.parse().ok().filter(|_| is_canonical)?))
}
