//! Reading what the scripts write with `struct.pack`: big-endian numbers, and text that ends in NUL.

use bytes::{Buf, Bytes};

pub(crate) struct Packed(pub Bytes);

impl Packed {
    /// Reads records to the end.
    pub fn all<T>(mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| self.0.has_remaining().then(|| read(&mut self))).collect()
    }

    /// `d`, which the scripts use for whole numbers too.
    pub fn number(&mut self) -> Option<i64> {
        self.0.try_get_f64().ok().map(|number| number as i64)
    }

    /// `H`.
    pub fn short(&mut self) -> Option<u16> {
        self.0.try_get_u16().ok()
    }

    /// `B`.
    pub fn flag(&mut self) -> Option<bool> {
        self.0.try_get_u8().ok().map(|byte| byte != 0)
    }

    pub fn skip(&mut self, bytes: usize) -> Option<()> {
        (bytes <= self.0.len()).then(|| self.0.advance(bytes))
    }

    /// `s`.
    pub fn bytes(&mut self) -> Option<Bytes> {
        let bytes = self.0.split_to(memchr::memchr(0, &self.0)?);
        self.skip(1).map(|()| bytes)
    }

    pub fn text(&mut self) -> Option<String> {
        self.bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}
