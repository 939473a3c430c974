//! Filling in the `{…}` of a text: in templates, follow-ups, `until` and the names of files.

use std::borrow::Cow;

use crate::json::map_strings;

/// What stands between an opening brace and the closing one, with no brace between them.
pub struct Slot<'a> {
    pub name: &'a str,
    /// It is written `{{name}}`.
    pub is_doubled: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unfilled {
    TooLong,
    /// Why a slot has no value.
    Lacking(String),
}

/// `text` with what `value` gives for each slot, which is never searched for further slots. `None` leaves a slot as
/// it is written. It never grows past `most` bytes.
pub fn fill<'t, 'v>(
    text: &'t str,
    most: usize,
    mut value: impl FnMut(Slot<'t>) -> Result<Option<Cow<'v, str>>, String>,
) -> Result<String, Unfilled> {
    let (mut filled, mut rest) = (String::new(), text);
    let mut append = |pieces: [&str; 2]| {
        let fits = filled.len() + pieces[0].len() + pieces[1].len() <= most;
        fits.then(|| filled.extend(pieces)).ok_or(Unfilled::TooLong)
    };
    while let Some((inside, after)) = rest.split_once('}') {
        let slot = inside.rsplit_once('{').map(|(before, name)| {
            let is_doubled = before.ends_with('{') && after.starts_with('}');
            Ok(value(Slot { name, is_doubled })?.map(|value| (before, value)))
        });
        match slot.transpose().map_err(Unfilled::Lacking)?.flatten() {
            Some((before, value)) => append([before, &value])?,
            None => append([inside, "}"])?,
        }
        rest = after;
    }
    append([rest, ""])?;
    Ok(filled)
}

/// `json` with each string replaced by the JSON that `fill` makes of its text, within the bytes that it is given.
/// Together those are at most `most`.
pub fn fill_strings(
    json: &str,
    most: usize,
    mut fill: impl FnMut(&str, usize) -> Result<String, Unfilled>,
) -> Result<String, Unfilled> {
    let mut room = most;
    let filled = map_strings(json, &mut |text| {
        let filled = fill(text, room)?;
        room = room.checked_sub(filled.len()).ok_or(Unfilled::TooLong)?;
        Ok(filled)
    })?;
    if filled.len() <= most { Ok(filled) } else { Err(Unfilled::TooLong) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::quoted;

    #[test]
    fn filling_stops_at_the_first_value_that_does_not_fit() {
        let mut asked = 0;
        let filled = fill(&"{a}".repeat(1000), 10, |_| {
            asked += 1;
            Ok(Some("four".into()))
        });
        assert_eq!((filled, asked), (Err(Unfilled::TooLong), 3));
        assert_eq!(fill("{a}{a}!!", 10, |_| Ok(Some("four".into()))).unwrap(), "fourfour!!");
    }

    #[test]
    fn the_strings_of_one_value_share_its_room() {
        let four = |text: &str, room| fill(text, room, |_| Ok(Some("four".into()))).map(|text| quoted(&text));
        assert_eq!(fill_strings(r#"["{a}","{a}"]"#, 15, four).unwrap(), r#"["four","four"]"#);
        assert_eq!(fill_strings(r#"["{a}","{a}"]"#, 14, four), Err(Unfilled::TooLong));
    }
}
