//! Sizes as the API server writes them, such as `10Gi`.

use serde_json::Value;

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [(&str, i32); 8] = [("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];

/// Its amount, rounded to what an `f64` holds, which is exact up to 8 PiB.
pub(super) fn amount(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let binary = (1..).zip(BINARY).find(|(_, it)| *it == suffix).map(|(power, _)| 1024_f64.powi(power));
    let decimal = || DECIMAL.into_iter().find(|(it, _)| *it == suffix).map(|(_, power)| 10_f64.powi(power));
    Some(number.parse::<f64>().ok()? * binary.or_else(decimal)?)
}

/// Whether both are sizes, and the first is the larger.
pub(super) fn exceeds(first: &Value, second: &Value) -> bool {
    amount(first).zip(amount(second)).is_some_and(|(first, second)| first > second)
}

/// The size that a claim, or the template of one, asks for.
pub(super) fn request(claim: &Value) -> &Value {
    &claim["spec"]["resources"]["requests"]["storage"]
}

pub(super) fn shown(quantity: &Value) -> String {
    quantity.as_str().map_or_else(|| quantity.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_notation_is_compared_by_its_amount() {
        let ascending = [json!("1500m"), json!(2), json!("1k"), json!("1Ki"), json!("1e9"), json!("1Gi"), json!("1E")];
        assert!(ascending.windows(2).all(|pair| exceeds(&pair[1], &pair[0]) && !exceeds(&pair[0], &pair[1])));
        assert!(!exceeds(&json!("1024Mi"), &json!("1Gi")) && !exceeds(&json!("1Gb"), &json!("1")));
    }
}
