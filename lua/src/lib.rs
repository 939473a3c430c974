//! The Redis scripts of creditfleet, embedded so that the binary carries them.
//!
//! `scripts/` has one file for each transition. `modules/` has the code that they share: each file returns a
//! table, and names what it needs with lines such as `local lanes = require('lanes')`. Redis has no `require`,
//! so all are sent as one bundle, which has its own. docs/core.md has a map of them, and docs/glossary.md their words.

macro_rules! embed {
    ($folder:literal: $($name:ident)*) => {
        &[$((stringify!($name), include_str!(concat!("../", $folder, "/", stringify!($name), ".lua")))),*]
    };
}

const SCRIPTS: &[(&str, &str)] = embed!("scripts":
    account admit alert allot allowances amend answered ask_balance balance bookmark cancel catalog claim
    configure count cover covered days hold inspect intake lead learned migrate miss pace pause place plan
    probe read recall reconcile recover renew resign restore serve settle shed snapshot sort stored
    supersede sweep tick ticketed transfer trim unallot
);

const MODULES: &[(&str, &str)] = embed!("modules":
    accounts alerts allowances amounts arrivals balance batches bell books calendar calls chains claims
    denials ending endpoints fleet format1 grants jobs journal keys lanes latecomers limiters listings
    outcomes parking patience pauses prices records reservations sending signals spans strict suspects tasks
    tickets transition turns twins units view waiting windows wire
);

/// A full Redis refuses producers, but must let the fleet work off its backlog and keep its books.
const PREAMBLE: &str = "#!lua flags=allow-oom
local scripts, modules, loaded = {}, {}, {}
local function require(name)
  if not loaded[name] then loaded[name] = modules[name]() end
  return loaded[name]
end
";

/// Every script and module, each in a function of its own. Its first argument names the script to run.
///
/// Redis compiles and keeps each source that it is sent, so a bundle for each script would hold six times the memory.
pub fn bundle() -> String {
    let mut source = String::from(PREAMBLE);
    for (kind, files) in [("modules", MODULES), ("scripts", SCRIPTS)] {
        for (name, text) in files {
            source.extend(["function ", kind, ".", name, "()\n", text, "end\n"]);
        }
    }
    source + "return scripts[ARGV[1]]()\n"
}

/// Each script's name and its whole source, which is the same bundle for all.
pub fn scripts() -> impl Iterator<Item = (&'static str, String)> {
    SCRIPTS.iter().map(|&(name, _)| (name, bundle()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn required(text: &str) -> impl Iterator<Item = &str> {
        text.lines().filter_map(|line| line.split_once(" = require('")?.1.strip_suffix("')"))
    }

    fn module(name: &str) -> &'static str {
        MODULES.iter().find(|(module, _)| *module == name).expect("every `require` names a module").1
    }

    #[test]
    fn no_module_needs_itself_by_way_of_others() {
        fn walk(path: &mut Vec<&'static str>, text: &'static str) {
            for name in required(text) {
                assert!(!path.contains(&name), "{path:?} and {name}");
                path.push(name);
                walk(path, module(name));
                path.pop();
            }
        }
        MODULES.iter().for_each(|&(name, text)| walk(&mut vec![name], text));
        SCRIPTS
            .iter()
            .flat_map(|(_, text)| required(text))
            .for_each(|name| assert!(!module(name).is_empty()));
    }

    #[test]
    fn no_file_is_over_300_lines() {
        for (name, text) in SCRIPTS.iter().chain(MODULES) {
            assert!(text.lines().count() <= 300, "{name}");
        }
    }

    #[test]
    fn every_file_is_embedded() {
        for (folder, embedded) in [("scripts", SCRIPTS), ("modules", MODULES)] {
            assert_eq!(std::fs::read_dir(folder).unwrap().count(), embedded.len(), "{folder}");
        }
    }
}
