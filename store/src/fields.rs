//! Reading a hash that the scripts keep into a struct. As in the scripts, a missing field is zero.

use creditfleet_core::Credits;
use jiff::Timestamp;

pub(crate) trait Field: Default {
    fn read(text: String) -> Self;
}

macro_rules! fields {
    ($($kind:ty: |$text:ident| $read:expr;)*) => {$(
        impl Field for $kind {
            fn read($text: String) -> Self {
                $read
            }
        }
    )*};
}

fields! {
    String: |text| text;
    f64: |text| text.parse().unwrap_or_default();
    u64: |text| f64::read(text) as u64;
    bool: |text| text == "1";
    Credits: |text| Credits::from_micros(f64::read(text) as i64);
    Option<Timestamp>: |text| Some(u64::read(text)).filter(|&at| at > 0).map(instant);
}

/// A time of Redis's clock.
pub(crate) fn instant(micros: u64) -> Timestamp {
    Timestamp::from_microsecond(micros as i64).unwrap_or(Timestamp::MAX)
}

/// Declares a struct whose members are named as the hash's fields are.
macro_rules! hash {
    ($(#[$outer:meta])* pub struct $name:ident { $($(#[$inner:meta])* pub $field:ident: $kind:ty,)* }) => {
        $(#[$outer])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $name { $($(#[$inner])* pub $field: $kind,)* }

        impl redis::FromRedisValue for $name {
            fn from_redis_value(value: redis::Value) -> std::result::Result<Self, redis::ParsingError> {
                let mut read = Self::default();
                for (field, text) in redis::from_redis_value::<std::collections::HashMap<String, String>>(value)? {
                    match field.as_str() {
                        $(stringify!($field) => read.$field = $crate::fields::Field::read(text),)*
                        _ => {}
                    }
                }
                Ok(read)
            }
        }
    };
}
pub(crate) use hash;
