//! Filling in the `{…}` of a text: in templates, follow-ups, `until` and the names of files.

use std::borrow::Cow;

/// What stands between an opening brace and the closing one, with no brace between them.
pub struct Slot<'a> {
    pub name: &'a str,
    /// It is written `{{name}}`.
    pub is_doubled: bool,
}

/// `text` with what `value` gives for each slot, which is never searched for further slots. `None` leaves a slot as
/// it is written.
pub fn fill<'t, 'v, E>(
    text: &'t str,
    mut value: impl FnMut(Slot<'t>) -> Result<Option<Cow<'v, str>>, E>,
) -> Result<String, E> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((inside, after)) = rest.split_once('}') {
        let slot = inside.rsplit_once('{').map(|(before, name)| {
            let is_doubled = before.ends_with('{') && after.starts_with('}');
            Ok(value(Slot { name, is_doubled })?.map(|value| (before, value)))
        });
        match slot.transpose()?.flatten() {
            Some((before, value)) => filled.extend([before, &value]),
            None => filled.extend([inside, "}"]),
        }
        rest = after;
    }
    Ok(filled + rest)
}
