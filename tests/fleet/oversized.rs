//! Every stated limit on input, met by a process whose memory is capped. The gateway's are in `gateway/limits.rs`.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use creditfleet_sandbox::Canned;
use creditfleet_testkit::wait_for;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Fleet, having};

const CAP_KB: u32 = 256 << 10;

/// The same command after a line of shell.
pub fn after(line: &str, command: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", &format!(r#"{line}; exec "$0" "$@""#)])
        .arg(command.get_program())
        .args(command.get_args());
    shell.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(command.get_current_dir().unwrap());
    shell
}

/// The allocator reserves far more addresses than it uses, so the cap is on data.
pub fn capped(command: &Command) -> Command {
    after(&format!("ulimit -c 0; ulimit -d {CAP_KB}"), command)
}

#[track_caller]
fn refuses(fleet: &Fleet, arguments: &str, words: &str) {
    fleet.launch(&mut capped(&fleet.command(arguments))).exits(2).says(words);
    assert_eq!(fleet.sandbox.books().served, 0);
}

fn long(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn repeating(times: usize) -> Value {
    json!({"endpoint": "google/search", "each": "/organic", "limit": 100, "payload": {"q": "{/t}".repeat(times)}})
}

#[test]
fn a_task_past_a_limit_is_refused() {
    let fleet = Fleet::new(json!({}));
    let nested = (0..3)
        .fold(repeating(1), |then, _| json!({"endpoint": "google/search", "payload": {}, "then": then}));
    let pointers: String = (0..501).map(|number| format!("{{/{number}}}")).collect();
    for (member, value, words) in [
        ("payload", json!({"q": long(1 << 20)}), "1 MB"),
        ("id", long(257).into(), "256 bytes"),
        ("tags", json!({"a": long(16 << 10)}), "16 KB"),
        ("kept", json!({"a": long(256 << 10)}), "256 KB"),
        ("pages", 1001.into(), "1 to 1000"),
        ("until", format!("/link is {}", long(2048)).into(), "2048 bytes"),
        ("until", format!("/link is {}", "{payload.q}".repeat(180)).into(), "once it is filled in"),
        ("then", repeating(17_000), "64 KB"),
        ("chain", json!({"then": repeating(17_000)}), "64 KB"),
        ("then", nested, "3 deep"),
        ("then", json!({"endpoint": "google/search", "payload": {}, "limit": 101}), "1 to 100"),
        ("then", json!({"endpoint": "google/search", "payload": {"q": pointers}}), "500 different"),
    ] {
        let mut task = json!({"endpoint": "google/search", "payload": {"q": long(500_000)}});
        task[member] = value;
        fleet.write("a.jsonl", &task.to_string());
        refuses(&fleet, "run a.jsonl", words);
    }
}

#[test]
fn a_table_is_not_multiplied_past_a_limit() {
    let fleet = Fleet::new(json!({}));
    fleet.write("a.csv", &format!("q,Note\ntea,{}\n", long(900_000)));
    let run =
        |flags: &str, words| refuses(&fleet, &format!("run a.csv --endpoint google/search {flags}"), words);
    for (template, words) in [
        (json!({"q": "{Note}".repeat(100_000)}).to_string(), "1 MB"),
        (json!({"q": vec!["{Note}"; 50_000]}).to_string(), "1 MB"),
        (json!({"q": long(1 << 20)}).to_string(), "1 MB"),
        (format!(r#"{{"q":{}"{{Note}}"{}}}"#, "[".repeat(200_000), "]".repeat(200_000)), "64 deep"),
        (
            json!({"q": String::from_iter((0..1001).map(|number| format!("{{c{number}}}")))}).to_string(),
            "1000 columns",
        ),
    ] {
        fleet.write("template.json", &template);
        run("--template template.json", words);
    }
    let fields = String::from_iter((0..500).map(|number| format!("--map Note=f{number} ")));
    run(&format!("--map q=q {fields}"), "1 MB");
    run(&format!("--map Note=q --set a={0} --set b={0}", long(100_000)), "1 MB");
    run("--map q=q --keep", "256 KB");
    let values = Vec::from_iter((0..40).map(|number| number.to_string())).join(",");
    run(&format!("--vary a={values} --vary b={values}"), "limit of 1000");
    fleet.write("a.csv", &format!("q,gl,{}\ntea,us,a\n", long(70_000)));
    run("", "64 KB");
}

#[test]
fn a_file_with_no_end_is_given_up() {
    let fleet = Fleet::new(json!({}));
    fleet.write("a.csv", "q\ntea\n");
    // Past its start it is a hole, which takes no disk.
    let endless = |name: &str, start: &str| {
        fleet.write(name, start);
        File::options().write(true).open(fleet.path(name)).unwrap().set_len(4 << 30).unwrap();
    };
    endless("b.csv", &format!("q,gl\n{}", long(100_000)));
    refuses(&fleet, "run b.csv --endpoint google/search", "1 MB");
    endless("b.jsonl", &format!(r#"{{"payload":{{"q":"{}"#, long(2 << 20)));
    refuses(&fleet, "run b.jsonl", "1 MB");
    endless("b.json", "{");
    refuses(&fleet, "run a.csv --endpoint google/search --template b.json", "1 MB");
    refuses(&fleet, "catalog sync b.json", "16 MB");
    endless("creditfleet.yaml", "fleet: a");
    refuses(&fleet, "check", "4 MB");
}

#[test]
fn aliases_in_yaml_count_as_what_they_stand_for() {
    let fleet = Fleet::new(json!({"catalog": "catalog.yaml"}));
    let aliases = |count| vec!["*a"; count].join(",");
    let entries: String = (0..9).map(|number| format!("e{number}: {{ price: 1, requires: *b }}\n")).collect();
    let first = format!("a: {{ price: 1, requires: &b [&a {}, {}] }}\n", long(400_000), aliases(80));
    fleet.write("catalog.yaml", &(first + &entries));
    refuses(&fleet, "check", "16 MB");
}

fn write_workbook(fleet: &Fleet, strings: &str, styles: &str, rows: &str) {
    let relation = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="r" Type="{kind}" Target="{target}"/></Relationships>"#)
    };
    let header = r#"<row r="1"><c r="A1" t="inlineStr"><is><t>q</t></is></c></row>"#;
    let mut book = ZipWriter::new(File::create(fleet.path("a.xlsx")).unwrap());
    for (name, xml) in [
        ("[Content_Types].xml", "<Types/>".into()),
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/a.xml")),
        ("xl/workbook.xml", r#"<workbook><sheets><sheet name="a" r:id="r"/></sheets></workbook>"#.into()),
        ("xl/sharedStrings.xml", format!("<sst>{strings}</sst>")),
        ("xl/styles.xml", format!("<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>")),
        ("xl/worksheets/a.xml", format!("<worksheet><sheetData>{header}{rows}</sheetData></worksheet>")),
    ] {
        book.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
            .unwrap();
        book.write_all(xml.as_bytes()).unwrap();
    }
    book.finish().unwrap();
}

#[test]
fn a_workbook_is_weighed_before_it_is_opened() {
    let fleet = Fleet::new(json!({}));
    let (shared, cell) = (format!("<si><t>{}</t></si>", long(900_000)), r#"<c t="s"><v>0</v></c>"#);
    let runs = format!("<r><t>{}</t></r>", long(100_000)).repeat(11);
    for (strings, styles, rows, words) in [
        ("<si/>".repeat(4_200_000), "", String::new(), "256 MB"),
        (String::new(), &*"<xf/>".repeat(300_000), String::new(), "256 MB"),
        (shared.clone(), "", format!("<row>{cell}</row>").repeat(1000), "256 MB"),
        (shared, "", format!("<row>{}</row>", cell.repeat(290)), "the row is over the limit of 1 MB"),
        (
            format!("<si><t>{}</t></si>", long(2 << 20)),
            "",
            String::new(),
            "a cell that is over the limit of 1 MB",
        ),
        (format!("<si>{runs}</si>"), "", String::new(), "a cell that is over the limit of 1 MB"),
        ("<a>".repeat(1000), "", String::new(), "256 deep"),
    ] {
        write_workbook(&fleet, &strings, styles, &rows);
        refuses(&fleet, "run a.xlsx --endpoint google/search", words);
    }
}

#[test]
fn neither_an_answer_nor_an_entry_of_the_inbox_takes_a_process_down() {
    let (fleet, redis) = Fleet::shared(json!({}));
    fleet.sandbox.intercept(|call| {
        let (headers, body) = match call.query() {
            // A zstd frame of blocks that each repeat one byte 128 K times, which is 4 GB.
            "packed" => (
                vec![("Content-Encoding".into(), "zstd".into())],
                [&b"\x28\xb5\x2f\xfd\x00\x58"[..], &b"\x02\x00\x10x".repeat(32 << 10)].concat(),
            ),
            "parent" => {
                (Vec::new(), json!({"status": 0, "organic": [{"t": long(200_000)}]}).to_string().into())
            }
            _ => return None,
        };
        Some(Canned { headers, body: body.into(), ..Canned::refusal(0) })
    });
    let _processes = ["coordinator", "worker"].map(|role| fleet.launch(&mut capped(&fleet.command(role))));
    for (id, q, then) in [
        ("packed", "packed".into(), None),
        ("parent", "parent".into(), Some(repeating(12_000))),
        ("payload", long(1 << 20), None),
        ("then", "tea".into(), Some(repeating(17_000))),
    ] {
        let then = then.map(|then| format!("then {then}")).unwrap_or_default();
        let entry = format!("id {id} endpoint google/search payload {} {then}", json!({"q": q}));
        redis.ask::<String>(format!("XADD cf:{{default}}:inbox * {entry}").trim_end());
    }
    wait_for("the results", || redis.ask::<u64>("XLEN cf:{default}:results") == 5);
    let entries = redis
        .ask::<Vec<(String, std::collections::HashMap<String, String>)>>("XRANGE cf:{default}:results - +");
    let results: Vec<_> = entries.into_iter().map(|(_, fields)| json!(fields)).collect();
    for (field, value, status, words) in [
        ("id", "packed", "failed", "32 MB"),
        ("parent", "parent", "rejected", "1 MB"),
        ("id", "payload", "rejected", "1 MB"),
        ("id", "then", "rejected", "64 KB"),
    ] {
        let result = having(&results, field, value)[0];
        assert!(
            result["status"] == status && result["detail"].to_string().contains(words),
            "{}",
            result["detail"]
        );
    }
}
