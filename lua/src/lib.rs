//! The Redis scripts of creditfleet, embedded so that the binary carries them.
//!
//! `scripts/` has one file for each atomic step, under a header that states what it takes and
//! replies. `shared/` has the code that they include with a line such as `--#include lanes`.

macro_rules! embed {
    ($folder:literal: $($name:ident)*) => {
        &[$((stringify!($name), include_str!(concat!("../", $folder, "/", stringify!($name), ".lua")))),*]
    };
}

const SCRIPTS: &[(&str, &str)] = embed!("scripts":
    account admit alert ask_balance balance bookmark cancel catalog claim configure cover covered days hold
    inspect intake lead pace pause probe reconcile recover renew resign restore settle shed snapshot stored
    sweep tick trim
);

const SHARED: &[(&str, &str)] = embed!("shared":
    base bell bucket budget calendar calls charges claims fence grants heads jobs journal lanes late
    liveness outcomes prices results signals tasks view waiting
);

/// A full Redis refuses producers, but must let the fleet work off its backlog and keep its books.
const SHEBANG: &str = "#!lua flags=allow-oom\n";

/// Each script's name and its whole source, with everything that it includes.
pub fn scripts() -> impl Iterator<Item = (&'static str, String)> {
    SCRIPTS.iter().map(|&(name, text)| {
        let mut source = String::from(SHEBANG);
        expand(text, &mut Vec::new(), &mut source);
        (name, source)
    })
}

fn expand(text: &'static str, included: &mut Vec<&'static str>, source: &mut String) {
    for line in text.lines() {
        match line.strip_prefix("--#include ") {
            None => source.extend([line, "\n"]),
            Some(name) if included.contains(&name) => {}
            Some(name) => {
                included.push(name);
                let shared = SHARED.iter().find(|(shared, _)| *shared == name);
                expand(shared.expect("every include names a shared file").1, included, source);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn shared_code_is_included_once() {
        for (name, source) in super::scripts() {
            assert_eq!(source.matches("local S = record").count(), 1, "{name}");
        }
    }
}
