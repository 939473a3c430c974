use std::fs;

use creditfleet_config::Reading;
use creditfleet_files::tasks::{TaskFile, write_task};
use creditfleet_model::row::Row;
use creditfleet_model::task::{MAX_PAYLOAD_BYTES, Priority, Task};
use sha2::{Digest, Sha256};

use crate::setup::{source, utf16};

const SEARCH: Option<&str> = Some("google/search");
const LINE: &str = r#"{"endpoint":"google/search","payload":{"q":"tea"}}"#;

fn open_for(provider: &str, name: &str, bytes: &[u8], endpoint: Option<&str>) -> Result<TaskFile, String> {
    let (folder, source) = source(&[("c.yaml", format!("provider: {provider}").as_bytes()), (name, bytes)]);
    TaskFile::read(&folder.path().join(name), &source.load().unwrap(), &at(endpoint))
        .map_err(|error| error.to_string())
}

fn open(name: &str, bytes: impl AsRef<[u8]>, endpoint: Option<&str>) -> Result<TaskFile, String> {
    open_for("serpbase", name, bytes.as_ref(), endpoint)
}

fn all(file: &TaskFile) -> Vec<Task> {
    file.tasks().map(Result::unwrap).collect()
}

fn payloads(file: Result<TaskFile, String>) -> Vec<String> {
    all(&file.unwrap()).into_iter().map(|task| task.payload).collect()
}

#[test]
fn every_variant_gives_the_clean_tasks_and_digest() {
    let csv = "endpoint,priority,q,lat,tag.client\ngoogle/search,0,\"café, \"\"thé\"\"\",48.85,Acme\ngoogle/news,,00501,,\n";
    let first = r#"{"endpoint":"google/search","priority":0,"payload":{"q":"café, \"thé\"","lat":48.85},"tags":{"client":"Acme"}}"#;
    let second = r#"{"endpoint":"google/news","job":"old","id":null,"payload":{"q":"00501"}}"#;
    let task = |id: &str, endpoint: &str, priority, payload: &str, tags: Option<&str>| Task {
        id: id.into(),
        endpoint: endpoint.into(),
        priority,
        payload: payload.into(),
        tags: tags.map(Into::into),
        row: Row { order: id["task-".len()..].parse().ok(), kept: None },
        ..Task::default()
    };
    let clean = [
        task(
            "task-1",
            "google/search",
            Priority::P0,
            r#"{"q":"café, \"thé\"","lat":48.85}"#,
            Some(r#"{"client":"Acme"}"#),
        ),
        task("task-2", "google/news", Priority::P1, r#"{"q":"00501"}"#, None),
    ];
    let german = "sep=;\r\nRanks;;;;\r\n Endpoint ;PRIORITY;Q;Lat;Tag.Client;\r\n;;;;\r\n\
                  google/search; p0 ;\"café, \"\"thé\"\"\";48,85;Acme\r\n\r\ngoogle/news;1.0;=\"00501\"";
    let tabs = "endpoint\tpriority\tq\tlat\ttag.client\ngoogle/search\t0\tcafé, \"thé\"\t48.85\tAcme\ngoogle/news\t\t00501\t\t";
    let variants: [(&str, Vec<u8>); 9] = [
        ("t.csv", csv.into()),
        ("t.CSV", format!("\u{feff}{}", csv.replace('\n', "\r")).into()),
        (
            "t.csv",
            csv.replace("google/news", "\u{feff}endpoint,priority,q,lat,tag.client\ngoogle/news").into(),
        ),
        ("t.csv", german.into()),
        ("t.txt", utf16(tabs)),
        ("t.jsonl", format!("{first}\r\n\r\n\u{feff}{second}").into()),
        ("t.jsonl", utf16(&format!("{first}\n{second}\n"))),
        ("t.json", format!("[\n  {first},\n  {second}\n]").into()),
        ("t", format!("[{first},{second}]").into()),
    ];
    let digest = open("t.csv", csv, None).unwrap().digest();
    for (index, (name, bytes)) in variants.iter().enumerate() {
        let file = open(name, bytes, None).unwrap();
        assert_eq!((all(&file), file.digest()), (clean.to_vec(), digest.clone()), "variant {index}");
    }
    assert_ne!(open("t.csv", csv.replace("Acme", "Acne"), None).unwrap().digest(), digest);
}

#[test]
fn errors_name_the_line_the_value_and_the_cause() {
    let after_one = |line: &str| format!("{LINE}\n{line}\n{LINE}\n").into_bytes();
    let long = "x".repeat(2 * MAX_PAYLOAD_BYTES);
    let cases: Vec<(&str, Vec<u8>, [&str; 2])> = vec![
        ("t.jsonl", after_one(&LINE.replace("search", "serch")), ["`google/serch`", "`google/search`"]),
        ("t.jsonl", after_one(&LINE.replace("payload", "paylod")), ["`paylod`", "`payload`"]),
        ("t.jsonl", after_one(&LINE.replace("}}", "}")), ["not valid JSON", "on line 3"]),
        ("t.jsonl", after_one(&LINE.replace("\"tea\"", "NaN")), ["not valid JSON", "NaN"]),
        ("t.jsonl", after_one(r#"{"payload":{},"priority":7}"#), ["`7`", "P0 to P3"]),
        ("t.jsonl", after_one(r#"{"payload":"tea"}"#), ["tea", "not a JSON object"]),
        ("t.jsonl", after_one(&LINE.replace("tea", &long)), ["limit", "1 MB"]),
        ("t.json", format!("\n[{LINE},").into(), ["never closed", "cut short"]),
        ("t.csv", b"q\ncaf\xe9".into(), ["caf", "UTF-8"]),
        ("t.csv", [utf16("q\ncaf"), vec![0x00, 0xd8, b'e', 0]].concat(), ["caf", "not valid text"]),
        ("t.csv", "q,gl\n\"green\" tea,us".into(), ["`\"green\" tea`", "stray quote"]),
        ("t.csv", "q,gl\n\"tea,us\ncoffee,us".into(), ["`\"tea,us`", "not closed"]),
        ("t.csv", "q,gl\ntea, green,us".into(), ["`us`", "no heading"]),
        ("t.csv", "q,gl\nTotal: 1".into(), ["`Total: 1`", "1 of the header's 2"]),
        ("t.csv", "q,gl\n#N/A,us".into(), ["`#N/A`", "error"]),
        ("t.csv", "q,page\ntea,\"1,200\"".into(), ["`1,200`", "number"]),
        ("t.csv", "q;page\ntea;1.200".into(), ["`1.200`", "number"]),
        ("t.csv", "\nq,Priorty\ntea,0".into(), ["`Priorty`", "`priority`"]),
        ("t.csv", "\nq,Q\ntea,tea".into(), ["`Q`", "twice"]),
        ("t.csv", "\nq,Search volume\ntea,9".into(), ["`Search volume`", "tag.NAME"]),
        ("t.csv", "\ncoffee,us\ntea,us".into(), ["`coffee,us`", "not a header"]),
        ("t.csv", "\ncoffee,us\nq,gl\ntea,us".into(), ["`coffee,us`", "above the header"]),
        ("t.txt", "\nKeyword\ntea".into(), ["`Keyword`", "heading"]),
        ("t.txt", "coffee\ntea\t900".into(), ["tea", "columns"]),
        ("t.txt", format!("tea\n{long}").into(), ["limit", "1 MB"]),
    ];
    for (name, bytes, words) in cases {
        let error = open(name, bytes, SEARCH).unwrap_err();
        assert!(
            error.contains(&format!("{name}: line 2: ")) && words.iter().all(|w| error.contains(w)),
            "{error}"
        );
    }
    for (name, text) in [("t.jsonl", ""), ("t.json", "[]"), ("t.csv", "q,gl\n"), ("t.txt", " \n")] {
        assert!(open(name, text, SEARCH).unwrap_err().ends_with("holds no tasks"));
    }
    assert!(open("t.txt", "tea", None).unwrap_err().contains("--endpoint"));
}

#[test]
fn keywords_are_sent_as_typed() {
    let sent =
        payloads(open("k.txt", "[exact match]\r\n\r\n tea, green \r\n\"a phrase\"\r\nendpoint", SEARCH));
    assert_eq!(
        sent,
        [
            r#"{"q":"[exact match]"}"#,
            r#"{"q":"tea, green"}"#,
            r#"{"q":"\"a phrase\""}"#,
            r#"{"q":"endpoint"}"#
        ]
    );
}

#[test]
fn a_row_whose_values_are_column_names_is_still_a_row() {
    assert_eq!(payloads(open("t.csv", "q,gl,hl\nurl,id,id", SEARCH)), [r#"{"q":"url","gl":"id","hl":"id"}"#]);
}

#[test]
fn camel_case_fields_keep_their_capitals_and_types() {
    let table = b"URL,onlyMainContent,WaitFor,formats\nhttps://example.com,TRUE,500.0,\"[\"\"html\"\"]\"";
    let sent = payloads(open_for("firecrawl", "t.csv", table, Some("scrape")));
    assert_eq!(
        sent,
        [r#"{"url":"https://example.com","onlyMainContent":true,"waitFor":500,"formats":["html"]}"#]
    );
}

#[test]
fn repeated_ids_are_dropped_and_generated_ids_collide_with_none() {
    let text = r#"{"payload":{}} {"id":7,"payload":{}} {"id":"7","payload":{}} {"id":"task-1","payload":{}}"#
        .replace("{}", r#"{"q":"tea"}"#);
    let file = open("t.jsonl", text, SEARCH).unwrap();
    assert_eq!((file.len(), file.duplicates()), (3, 1));
    assert_eq!(all(&file).iter().map(|task| &task.id).collect::<Vec<_>>(), ["task2-1", "7", "task-1"]);
}

#[test]
fn the_digest_is_that_of_the_tasks_with_their_ids() {
    for (text, first_id) in [
        (LINE.to_owned(), "task-1"),
        (format!("{LINE}\n{}", LINE.replacen('{', r#"{"id":"task-9","#, 1)), "task2-1"),
    ] {
        let file = open("t.jsonl", text, None).unwrap();
        let fields = |task: &Task| format!("{}\0{}\0P1\0{}\0\0", task.id, task.endpoint, task.payload);
        let hashed: String = all(&file).iter().map(fields).collect();
        assert_eq!(
            (all(&file)[0].id.as_str(), file.digest()),
            (first_id, format!("{:x}", Sha256::digest(hashed)))
        );
    }
}

#[test]
fn a_written_task_reads_back_byte_for_byte() {
    let task = Task {
        id: "a \"b\" \u{fffd}".into(),
        endpoint: "google/news".into(),
        priority: Priority::P3,
        payload: r#"{ "n": 123456789012345678901234567890.10, "q": "\u00e9 } \\" }"#.into(),
        tags: Some(r#"{"client": "Acme"}"#.into()),
        row: Row { order: "7.2".parse().ok(), kept: Some(r#"{"Note":"x"}"#.into()) },
        ..Task::default()
    };
    let mut line = Vec::new();
    write_task(&mut line, &task).unwrap();
    assert_eq!(all(&open("t.jsonl", line, None).unwrap()), [task]);
}

#[test]
fn an_edit_after_the_check_is_not_sent() {
    let (folder, source) = source(&[("c.yaml", b""), ("k.txt", b"tea")]);
    let file = TaskFile::read(&folder.path().join("k.txt"), &source.load().unwrap(), &at(SEARCH));
    fs::write(folder.path().join("k.txt"), "coffee\ncocoa").unwrap();
    assert_eq!(payloads(Ok(file.unwrap())), [r#"{"q":"tea"}"#]);
}

fn at(endpoint: Option<&str>) -> Reading {
    Reading { endpoint: endpoint.map(Into::into), ..Reading::default() }
}
