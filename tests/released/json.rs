//! Compares JSON with a stored file, to which a later build may only add keys.

use std::mem::discriminant;
use std::path::Path;

use serde_json::Value;

use crate::stored::bytes;

pub fn read(path: &Path) -> Value {
    serde_json::from_slice(&bytes(path)).unwrap()
}

/// Asserts that `new` has every key of the file `stored`, with a value of the same type.
/// A stored null says that the value was unknown, so any type may take its place.
pub fn assert_keeps_types(new: &Value, stored: &Path) {
    let same_type = |new: &Value, old: &Value| {
        old.is_null() || discriminant(new) == discriminant(old) && new.is_f64() == old.is_f64()
    };
    compare(new, &read(stored), &format!("{stored:?} "), same_type);
}

/// Asserts that `new` has every key of the file `stored`, with the same value.
pub fn assert_keeps_values(new: &Value, stored: &Path) {
    compare(new, &read(stored), &format!("{stored:?} "), Value::eq);
}

fn compare(new: &Value, old: &Value, place: &str, agree: fn(&Value, &Value) -> bool) {
    let descend = |new: Option<&Value>, old: &Value, place: String| match new {
        Some(new) => compare(new, old, &place, agree),
        None => panic!("{place} is gone"),
    };
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, old) in old {
                descend(new.get(key), old, format!("{place}.{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) => {
            for (index, old) in old.iter().enumerate() {
                descend(new.get(index), old, format!("{place}[{index}]"));
            }
        }
        _ => assert!(agree(new, old), "{place} was {old}, and is now {new}"),
    }
}
