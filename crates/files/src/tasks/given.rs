//! The values that a job gives its tasks: `--set` and `--vary`.

use creditfleet_config::{Reading, Target};
use creditfleet_model::json::{member, quoted, with_member};
use creditfleet_model::tag;

use super::cells;
use super::collector::{Collector, Draft};
use crate::text::{MAX_TASK_BYTES, TOO_LONG};

type Value<'a> = (&'a Target, &'a str);

pub struct Given<'a> {
    set: Vec<Value<'a>>,
    /// Each choice of one value from every `--vary`. Without any there is one, which is empty.
    variants: Vec<Vec<Value<'a>>>,
}

impl<'a> Given<'a> {
    pub fn new(reading: &'a Reading) -> Self {
        let variants = reading.vary.iter().fold(vec![Vec::new()], |so_far, (target, values)| {
            let with = |chosen: &Vec<Value<'a>>, value: &'a String| {
                [&chosen[..], &[(target, value.as_str())]].concat()
            };
            so_far.iter().flat_map(|chosen| values.iter().map(move |value| with(chosen, value))).collect()
        });
        Self { set: reading.set.iter().map(|(target, value)| (target, value.as_str())).collect(), variants }
    }

    pub fn is_empty(&self) -> bool {
        self.targets().next().is_none()
    }

    pub fn has_fields(&self) -> bool {
        self.targets().any(|target| matches!(target, Target::Field(_)))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.set.iter().chain(self.variants.iter().take(1).flatten()).map(|(target, _)| *target)
    }

    pub fn count(&self) -> usize {
        self.variants.len()
    }

    /// The `number`th task, from 0, that a draft becomes. Its payload and tags are JSON objects.
    pub fn apply(&self, mut draft: Draft, number: usize, collector: &Collector) -> Result<Draft, String> {
        let variant = &self.variants[number];
        let missing = self.set.iter().filter(|(target, _)| !has(&draft, target));
        let mut values: Vec<Value> = missing.chain(variant).copied().collect();
        // A field's type depends on the endpoint.
        values.sort_by_key(|(target, _)| **target != Target::Endpoint);
        for (target, value) in values {
            match target {
                Target::Endpoint => draft.endpoint = Some(value.into()),
                Target::Id => draft.id = Some(value.into()),
                Target::Priority => draft.priority = Some(value.into()),
                Target::Tag(name) => {
                    let tags = draft.tags.as_deref().unwrap_or("{}");
                    let name = tag::find(tags, name).map_or(name.clone(), |(own, _)| own);
                    draft.tags = Some(with_member(tags, &name, Some(&quoted(value))));
                }
                Target::Field(name) => {
                    let kind = collector.field_type(collector.endpoint(draft.endpoint.as_deref())?, name);
                    let json = cells::to_json(value, kind, ',')
                        .map_err(|cause| format!("{name} {cause}; mend it in `set` or `vary`"))?;
                    draft.payload = with_member(&draft.payload, name, Some(&json));
                }
            }
            if draft.payload.len() + draft.tags.as_ref().map_or(0, String::len) > MAX_TASK_BYTES {
                return Err(format!("with `set` and `vary`, {TOO_LONG}"));
            }
        }
        if let Some(id) = &mut draft.id {
            id.extend(variant.iter().flat_map(|(_, value)| [":", value]));
        }
        Ok(draft)
    }
}

fn has(draft: &Draft, target: &Target) -> bool {
    let holds = |value: &str| !matches!(value, "null" | r#""""#);
    match target {
        Target::Endpoint => draft.endpoint.is_some(),
        Target::Id => draft.id.is_some(),
        Target::Priority => draft.priority.is_some(),
        Target::Tag(name) => draft
            .tags
            .as_deref()
            .and_then(|tags| tag::find(tags, name))
            .is_some_and(|(_, value)| holds(value)),
        Target::Field(name) => member(&draft.payload, name).is_some_and(holds),
    }
}
