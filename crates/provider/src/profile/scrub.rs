//! Takes the API key out of what a provider sends back.

use bytes::Bytes;
use memchr::memmem::Finder;
use url::form_urlencoded;

const MASK: &[u8] = b"[redacted]";

/// A shorter key is a stand-in such as `test`. Masking that in data would spoil the data.
const MIN_SECRET_BYTES: usize = 8;

pub(super) struct Scrubber {
    /// Longest first, since one spelling may hold another.
    spellings: Vec<Finder<'static>>,
}

impl Scrubber {
    /// Knows each secret as it is, inside a JSON string and inside a URL.
    pub fn new(secrets: &[&str]) -> Self {
        let mut spellings = Vec::new();
        for &secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            let quoted = serde_json::Value::from(secret).to_string();
            let json = &quoted[1..quoted.len() - 1];
            let url = || form_urlencoded::byte_serialize(secret.as_bytes());
            // The encoder yields each escape as a piece of its own.
            let lower_url =
                url().map(|piece| if piece.starts_with('%') { piece.to_lowercase() } else { piece.into() });
            spellings.extend([secret.into(), url().collect(), lower_url.collect()]);
            // Some JSON encoders also escape what is special in HTML, a base64 key's `=` and `+` among it.
            spellings.extend([
                json.into(),
                json.replace('/', "\\/"),
                json.replace('=', "\\u003d"),
                json.replace('+', "\\u002B"),
                json.replace('&', "\\u0026"),
            ]);
        }
        spellings.sort_by(|a: &String, b| (b.len(), b).cmp(&(a.len(), a)));
        spellings.dedup();
        Self { spellings: spellings.iter().map(|spelling| Finder::new(spelling).into_owned()).collect() }
    }

    /// Copies nothing unless the key is there.
    pub fn data(&self, body: Bytes) -> Bytes {
        self.spellings.iter().filter(|finder| finder.needle().len() >= MIN_SECRET_BYTES).fold(body, mask)
    }

    pub fn data_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.data(Bytes::copy_from_slice(text.as_bytes()))).into_owned()
    }

    /// Masks even a short key.
    pub fn message(&self, text: &str) -> String {
        let masked = self.spellings.iter().fold(Bytes::copy_from_slice(text.as_bytes()), mask);
        String::from_utf8_lossy(&masked).into_owned()
    }
}

fn mask(text: Bytes, secret: &Finder<'_>) -> Bytes {
    let (mut masked, mut rest) = (Vec::new(), 0);
    for start in secret.find_iter(&text) {
        masked.extend_from_slice(&text[rest..start]);
        masked.extend_from_slice(MASK);
        rest = start + secret.needle().len();
    }
    if masked.is_empty() {
        return text;
    }
    masked.extend_from_slice(&text[rest..]);
    masked.into()
}
