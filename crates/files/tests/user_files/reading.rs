//! Exports as they are downloaded, and the options that read them.

use std::io::{Cursor, Write};
use std::path::Path;

use creditfleet_config::{Reading, Template};
use creditfleet_files::tasks::TaskFile;
use rust_xlsxwriter::Workbook;

use crate::setup::{source, utf16};

fn reading(options: &[(&str, &str)]) -> Reading {
    let mut reading = Reading { endpoint: Some("google/search".into()), ..Reading::default() };
    for &(flag, text) in options {
        match flag {
            "map" => reading.map.push(Reading::parse_map(text).unwrap()),
            "set" => reading.set.push(Reading::parse_set(text).unwrap()),
            "vary" => reading.vary.push(Reading::parse_vary(text).unwrap()),
            "until" => reading.asked.until = Some(text.parse().unwrap()),
            "pages" => reading.asked.pages = text.parse().ok(),
            "endpoint" => reading.endpoint = Some(text.into()),
            "sheet" => reading.sheet = Some(text.into()),
            _ => reading.template = Some(Template::Text(text.into())),
        }
    }
    reading
}

fn read(name: &str, bytes: impl AsRef<[u8]>, options: &[(&str, &str)]) -> Result<TaskFile, String> {
    let (_folder, source) = source(&[("c.yaml", b"")]);
    TaskFile::read_from(bytes.as_ref(), Path::new(name), &source.load().unwrap(), &reading(options))
        .map_err(|error| error.to_string())
}

/// Each task's payload, and then its tags.
fn sent(file: &TaskFile) -> Vec<String> {
    file.tasks().map(Result::unwrap).map(|task| task.payload + &task.tags.unwrap_or_default()).collect()
}

#[test]
fn five_tools_exports_run_with_map_and_never_without() {
    let planner = "Keyword Stats 2030-04-01\n\"March 1, 2029 - February 28, 2030\"\n\
                   Keyword\tCurrency\tSegmentation\tAvg. monthly searches\n\t\tAll\t18000\ncafé, thé\tEUR\t\t90\n";
    let console = "Top queries,Clicks,Impressions,CTR,Position\n\"café, thé\",90,1200,7.5%,3.2\n";
    let semrush =
        "Keyword;Intent;Volume;Keyword Difficulty;CPC (USD)\r\ncafé, thé;Commercial;90;#N/A;0,40\r\n";
    let ahrefs = "\"#\"\t\"Keyword\"\t\"Country\"\t\"Volume\"\t\"Parent Keyword\"\n\"1\"\t\"café, thé\"\t\"fr\"\t\"90\"\t\"\"\n";
    let frog = "\u{feff}\"Internal - HTML\"\n\"Address\",\"Status Code\",\"Title 1\",\"Word Count\"\n\
                \"https://example.com/\",\"200\",\"café, thé\",\"90\"\n";
    for (bytes, keyword, figure) in [
        (utf16(planner), "keyword=q", "Avg. monthly searches=tag.n"),
        (console.into(), "Top queries=q", "clicks=tag.n"),
        (semrush.into(), "Keyword=q", "Volume=tag.n"),
        (utf16(ahrefs), "Keyword=q", "Volume=tag.n"),
        (frog.into(), "Title 1=q", "Word Count=tag.n"),
    ] {
        for name in ["export.csv", "export.txt", "standard input"] {
            let file = read(name, &bytes, &[("map", keyword), ("map", figure)]).unwrap();
            assert_eq!(sent(&file), [r#"{"q":"café, thé"}{"n":"90"}"#], "{keyword} in {name}");
            let refusal = read(name, &bytes, &[]).unwrap_err();
            assert!(refusal.contains("--map"), "{refusal}");
        }
    }
    assert!(
        read("e.csv", planner, &[("map", "Keyword=q")]).unwrap().notes()[0].starts_with("Left out 1 row")
    );
    let typo = read("e.csv", planner, &[("map", "Keywords=q")]).unwrap_err();
    assert!(typo.contains("line 3") && typo.contains("did you mean `Keyword`"), "{typo}");
}

#[test]
fn keywords_with_commas_are_no_table() {
    for list in [
        "plumber, leeds\ndentist, york",
        "loan 10,000\nloan 20,000\nloan 30,000",
        "paris,france\nleeds,uk",
        "q\na,1\nb,2",
    ] {
        assert_eq!(
            read("k.txt", list, &[]).unwrap().len(),
            list.trim_start_matches("q\n").lines().count() as u64
        );
    }
    assert!(read("k.txt", "tea,10\ncoffee,20", &[]).unwrap_err().contains("--map"));
}

#[test]
fn a_total_is_refused_and_a_strange_column_draws_a_warning() {
    assert!(read("t.csv", "q,gl\ntea,us\n,2", &[]).unwrap_err().contains("line 3: the task has no `q`"));
    assert!(read("t.csv", "q,gl,page\ntea,us,2", &[]).unwrap().notes().is_empty());
    let file = read("t.csv", "q,notes,pages\ntea,ask,3", &[]).unwrap();
    assert_eq!(sent(&file), [r#"{"q":"tea","notes":"ask","pages":"3"}"#]);
    assert!(["`notes`, `pages`", "--map", "--pages"].iter().all(|words| file.notes()[0].contains(words)));
    let wide: String = (0..20_000).map(|number| format!(",c{number}")).collect();
    assert!(read("t.csv", format!("q{wide}\ntea{wide}"), &[]).unwrap_err().contains("64 KB"));
}

#[test]
fn a_last_row_named_total_is_left_out_and_any_other_is_a_keyword() {
    let map = [("map", "Keyword=q")];
    let file = read("t.csv", "Keyword,Volume\ntotal,5\ntea,10\nTotal:,15\n,\n", &map).unwrap();
    assert_eq!(sent(&file), [r#"{"q":"total"}"#, r#"{"q":"tea"}"#]);
    assert!(file.notes()[0].contains("`Total:,15` on line 4 as the table's total"));
    assert_eq!(sent(&read("t.csv", "q,gl\ntotal,fr", &[]).unwrap()), [r#"{"q":"total","gl":"fr"}"#]);
    assert_eq!(sent(&read("t.csv", "q\ntotal", &[]).unwrap()), [r#"{"q":"total"}"#]);
}

#[test]
fn set_fills_gaps_and_vary_multiplies() {
    let options = [("set", "hl=en"), ("set", "tag.c=acme"), ("vary", r#"gl=us,"a,b""#), ("vary", "page=1,2")];
    let file = read("t.csv", "id,q,hl\na,tea,\nb,thé,fr", &options).unwrap();
    assert_eq!(sent(&file)[0], r#"{"q":"tea","hl":"en","gl":"us","page":1}{"c":"acme"}"#);
    assert_eq!(sent(&file)[7], r#"{"q":"thé","hl":"fr","gl":"a,b","page":2}{"c":"acme"}"#);
    assert_eq!((file.len(), file.tasks().next().unwrap().unwrap().id), (8, "a:us:1".into()));
}

#[test]
fn a_tasks_own_pages_win_and_faults_name_the_line() {
    let tasks =
        "{\"payload\":{\"q\":\"a\"},\"pages\":2,\"tags\":{\"d\":\"a.com\"}}\n{\"payload\":{\"q\":\"b\"}}";
    let file = read("t.jsonl", tasks, &[("pages", "5")]).unwrap();
    let pages: Vec<_> = file.tasks().map(|task| task.unwrap().chain.unwrap().pages).collect();
    assert_eq!(pages, [2, 5]);
    assert!(
        read("t.jsonl", tasks, &[("until", "/link host {tag.d}")])
            .unwrap_err()
            .contains("t.jsonl: line 2: until needs")
    );
    assert!(
        read("t.txt", "a", &[("pages", "2"), ("endpoint", "amazon/product")])
            .unwrap_err()
            .contains("does not page")
    );
}

#[test]
fn a_whole_number_is_sent_as_one_however_it_was_formatted() {
    let cases = [
        ("2.0", "2"),
        ("2E+00", "2"),
        ("2.00E+01", "20"),
        ("-1.25e1", "-12.5"),
        ("1e-7", "1e-7"),
        ("1E+400", "1E+400"),
        ("9007199254740993", "9007199254740993"),
    ];
    for (cell, json) in cases {
        let file = read("t.csv", format!("q,page\ntea,{cell}"), &[]).unwrap();
        assert_eq!(sent(&file), [format!(r#"{{"q":"tea","page":{json}}}"#)]);
    }
}

#[test]
fn a_template_is_filled_in_as_text() {
    let template = r#"{"q": "Rate {Review} as {\"n\": 1} in {{Tone}}", "more": ["{zip}"], "n": 1.50}"#;
    let file =
        read("t.csv", "Review,ZIP,Notes\n\"a \"\"b\"\" {zip}\",00501,x\n,,total", &[("template", template)])
            .unwrap();
    assert_eq!(
        sent(&file),
        [r#"{"q":"Rate a \"b\" {zip} as {\"n\": 1} in {Tone}","more":["00501"],"n":1.50}"#]
    );
    assert!(read("t.csv", "Reviews,zip\na,1", &[("template", template)]).unwrap_err().contains("`Reviews`"));
    assert!(
        read("t.csv", "q\na", &[("template", r#"{"q":"{{q}}"}"#)]).unwrap_err().contains("names no column")
    );
}

#[test]
fn a_workbooks_sheet_is_a_table() {
    let mut book = Workbook::new();
    book.add_worksheet().set_name("Cover").unwrap().write(0, 0, "Ranks").unwrap();
    let sheet = book.add_worksheet().set_name("Keywords").unwrap();
    sheet.write_row(2, 0, ["q", "page", "gl"]).unwrap().write(3, 0, "00501").unwrap().write(3, 1, 2).unwrap();
    sheet.write(40, 0, 0.1 + 0.2).unwrap();
    let bytes = book.save_to_buffer().unwrap();
    let file = read("standard input", &bytes, &[("sheet", "keywords")]).unwrap();
    assert_eq!(sent(&file), [r#"{"q":"00501","page":2}"#, r#"{"q":"0.3"}"#]);
    assert_eq!(sent(&read("t.xlsx", &bytes, &[]).unwrap()), sent(&file));
    assert!(read("t.xlsx", &bytes, &[("sheet", "Cover")]).unwrap_err().contains("sheet `Cover`, row 1"));
    assert!(read("t.xlsx", &bytes, &[("sheet", "Keyword")]).unwrap_err().contains("`Keywords`"));
    assert!(read("t.xlsx", "q\ntea", &[]).unwrap_err().contains("cannot be read as a workbook"));
}

#[test]
fn a_workbooks_rows_may_be_longer_than_its_header() {
    let (mut book, long) = (Workbook::new(), "x".repeat(30_000));
    let sheet = book.add_worksheet().write_row(0, 0, ["q", "gl", "hl"]).unwrap();
    sheet.write_row(1, 0, [&long; 3]).unwrap().write(2, 0, "tea").unwrap();
    let tasks = sent(&read("t.xlsx", book.save_to_buffer().unwrap(), &[]).unwrap());
    assert_eq!((tasks.len(), tasks[0].len() > 90_000, &tasks[1][..]), (2, true, r#"{"q":"tea"}"#));
}

#[test]
fn a_workbook_that_unpacks_past_the_limit_is_refused() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("[Content_Types].xml", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"<Types/>").unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    let stated_size = bytes.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap() + 24;
    bytes[stated_size..stated_size + 4].copy_from_slice(&(300_u32 << 20).to_le_bytes());
    assert!(read("t.xlsx", bytes, &[]).unwrap_err().contains("256 MB"));
}

#[test]
fn any_one_of_the_fields_that_an_endpoint_takes_for_another_will_do() {
    let config = creditfleet_config::Config::parse("provider: dataforseo").unwrap();
    let endpoint = Some("serp/google/organic/live/advanced".into());
    let reading = creditfleet_config::Reading { endpoint, ..Default::default() };
    let read = |text: &str| {
        creditfleet_files::tasks::TaskFile::read_from(text.as_bytes(), "a.csv".as_ref(), &config, &reading)
    };
    assert_eq!(read("keyword,location_code\ntea,2840\n").unwrap().len(), 1);
    assert_eq!(read("keyword,location_name\ntea,Peru\n").unwrap().len(), 1);
    let error = read("keyword,language_code\ntea,en\n").unwrap_err().to_string();
    assert!(error.contains("no column is sent as `location_code` or `location_name`"), "{error}");
}
