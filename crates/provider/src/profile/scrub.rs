//! Takes the API key out of what a provider sends back.

use std::ops::Range;

use bytes::Bytes;
use memchr::memmem::Finder;

const MASK: &[u8] = b"[redacted]";

/// A shorter key is a stand-in such as `test`. Masking that in data would spoil the data.
const MIN_SECRET_BYTES: usize = 8;

/// A URL in another's query is escaped once more.
const URL_ESCAPES: [&[u8]; 3] = [b"%", b"%25", b"%2525"];

pub(super) struct Scrubber {
    /// Longest first, since one may hold another.
    secrets: Vec<Secret>,
}

/// It is known with any of its bytes escaped, as in a URL or in a JSON string. Encoders differ in which they escape.
struct Secret {
    plain: Finder<'static>,
    has: [bool; 256],
}

impl Scrubber {
    pub fn new(secrets: &[&str]) -> Self {
        let secret = |text: &&str| Secret {
            plain: Finder::new(text).into_owned(),
            has: std::array::from_fn(|byte| text.as_bytes().contains(&(byte as u8))),
        };
        let mut secrets: Vec<_> = secrets.iter().filter(|text| !text.is_empty()).map(secret).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.bytes().len()));
        Self { secrets }
    }

    /// Copies nothing unless the key is there.
    pub fn data(&self, body: Bytes) -> Bytes {
        self.secrets.iter().filter(|secret| secret.bytes().len() >= MIN_SECRET_BYTES).fold(body, mask)
    }

    pub fn data_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.data(Bytes::copy_from_slice(text.as_bytes()))).into_owned()
    }

    /// Masks even a short key.
    pub fn message(&self, text: &str) -> String {
        let masked = self.secrets.iter().fold(Bytes::copy_from_slice(text.as_bytes()), mask);
        String::from_utf8_lossy(&masked).into_owned()
    }
}

impl Secret {
    fn bytes(&self) -> &[u8] {
        self.plain.needle()
    }

    /// Where `text` has it, if its first escape is `at` that place.
    fn escaped_at(&self, text: &[u8], at: usize) -> Option<Range<usize>> {
        let secret = self.bytes();
        escapes(&text[at..]).filter(|&(byte, _)| self.has[usize::from(byte)]).find_map(|(byte, length)| {
            memchr::memchr_iter(byte, secret)
                .filter(|&before| text[..at].ends_with(&secret[..before]))
                .find_map(|before| {
                    Some(at - before..at + length + spelt(&text[at + length..], &secret[before + 1..])?)
                })
        })
    }
}

/// Each byte that the start of `text` may be an escape for, with the length of that escape.
fn escapes(text: &[u8]) -> impl Iterator<Item = (u8, usize)> {
    let hex_after = move |mark: &[u8]| {
        let digit = |place| char::from(*text.strip_prefix(mark)?.get(place)?).to_digit(16);
        Some(((digit(0_usize)? * 16 + digit(1)?) as u8, mark.len() + 2))
    };
    let (short, marks): (_, &[&[u8]]) = match text {
        [b'%', ..] => (None, &URL_ESCAPES),
        [b'+', ..] => (Some((b' ', 1)), &[]),
        [b'\\', byte @ (b'/' | b'"' | b'\\'), ..] => (Some((*byte, 2)), &[]),
        [b'\\', b'u', ..] => (None, &[b"\\u00"]),
        _ => (None, &[]),
    };
    short.into_iter().chain(marks.iter().filter_map(move |mark| hex_after(mark)))
}

/// The length of the start of `text` that spells `secret`.
fn spelt(text: &[u8], secret: &[u8]) -> Option<usize> {
    let Some((&wanted, rest)) = secret.split_first() else { return Some(0) };
    let mut readings = escapes(text).chain(text.first().map(|&byte| (byte, 1)));
    readings
        .find_map(|(byte, length)| (byte == wanted).then(|| Some(length + spelt(&text[length..], rest)?))?)
}

fn mask(text: Bytes, secret: &Secret) -> Bytes {
    let plus = if secret.has[usize::from(b' ')] { b'+' } else { b'%' };
    let escaped =
        memchr::memchr3_iter(b'%', b'\\', plus, &text).filter_map(|at| secret.escaped_at(&text, at));
    let text = masked(&text, escaped);
    masked(&text, secret.plain.find_iter(&text).map(|start| start..start + secret.bytes().len()))
}

fn masked(text: &Bytes, places: impl Iterator<Item = Range<usize>>) -> Bytes {
    let (mut masked, mut rest) = (Vec::new(), 0);
    for place in places {
        if place.start >= rest {
            masked.extend_from_slice(&text[rest..place.start]);
            masked.extend_from_slice(MASK);
        }
        rest = rest.max(place.end);
    }
    if masked.is_empty() {
        return text.clone();
    }
    masked.extend_from_slice(&text[rest..]);
    masked.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_masked_whichever_of_its_bytes_are_escaped_and_however() {
        let key = "/a b+%2~*=";
        let scrubber = Scrubber::new(&[key]);
        let ways: [fn(u8) -> String; 5] = [
            |byte| format!("%{byte:02X}"),
            |byte| format!("%{byte:02x}"),
            |byte| format!("%25{byte:02X}"),
            |byte| format!("\\u{byte:04x}"),
            |byte| match byte {
                b' ' => "+".into(),
                b'/' => "\\/".into(),
                _ => format!("%2525{byte:02X}"),
            },
        ];
        for (escape, chosen) in
            ways.iter().flat_map(|way| (0..1 << key.len()).map(move |chosen| (way, chosen)))
        {
            let spell = |(place, byte): (usize, u8)| {
                if chosen >> place & 1 == 1 { escape(byte) } else { char::from(byte).into() }
            };
            let echo: String = key.bytes().enumerate().map(spell).collect();
            assert_eq!(
                scrubber.data_text(&format!("%20{echo}&{echo}%")),
                "%20[redacted]&[redacted]%",
                "{echo}"
            );
        }
        let other = "%2Fa%20b%2B%252~*%3E \\u00 %";
        assert_eq!(scrubber.data_text(other), other);
    }
}
