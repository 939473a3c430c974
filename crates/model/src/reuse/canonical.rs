//! One spelling for each JSON value. RFC 8785 would turn numbers into doubles, which makes long ids alike.

use std::borrow::Cow;
use std::io::Write;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::Members;

/// Each level is read once more for every level above it, so anything deeper is taken as it is spelt.
const DEEPEST: usize = 32;

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub fn write(json: &str, out: &mut Vec<u8>) {
    write_value(json.trim(), 0, out);
}

/// A letter for the kind, and the length, so that no two values run together alike.
fn write_atom(kind: u8, text: &str, out: &mut Vec<u8>) {
    out.push(kind);
    out.extend((text.len() as u32).to_be_bytes());
    out.extend(text.as_bytes());
}

fn write_value(json: &str, depth: usize, out: &mut Vec<u8>) {
    if depth > DEEPEST || write_understood(json, depth, out).is_none() {
        write_atom(b'r', json, out);
    }
}

/// Writes nothing where it returns `None`.
fn write_understood(json: &str, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    match json.as_bytes().first()? {
        b'{' => {
            // Repeats are kept, since providers differ in which of them they go by.
            let mut members = serde_json::from_str::<Members<Text>>(json).ok()?.0;
            members.sort_by(|(one, _), (other, _)| one.cmp(other));
            out.push(b'{');
            for (Text(name), value) in members {
                write_atom(b's', &name, out);
                write_value(value.get(), depth + 1, out);
            }
            out.push(b'}');
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            out.push(b'[');
            items.iter().for_each(|item| write_value(item.get(), depth + 1, out));
            out.push(b']');
        }
        b'"' => write_atom(b's', &serde_json::from_str::<Text>(json).ok()?.0, out),
        b'-' | b'0'..=b'9' => write_number(json, out)?,
        _ => return None,
    }
    Some(())
}

/// As its significant digits and a power of ten.
fn write_number(json: &str, out: &mut Vec<u8>) -> Option<()> {
    let (mantissa, exponent) = json.split_once(['e', 'E']).unwrap_or((json, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole.trim_start_matches('-'), fraction].concat();
    let significant = digits.trim_end_matches('0');
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + (digits.len() - significant.len()) as i64
        - fraction.len() as i64;
    match significant.trim_start_matches('0') {
        "" => write!(out, "n0;"),
        digits => write!(out, "n{}{digits}e{exponent};", if json.starts_with('-') { "-" } else { "" }),
    }
    .ok()
}
