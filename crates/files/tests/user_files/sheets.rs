//! Kept columns, results that are given back as tasks, and which sheet of a workbook is read.

use std::path::Path;

use creditfleet_config::{Config, FileFormat, Reading, Template, Writing};
use creditfleet_files::export::ResultWriter;
use creditfleet_files::tasks::TaskFile;
use creditfleet_model::result::Lineage;
use rust_xlsxwriter::Workbook;

use crate::export::result;
use crate::setup::source;

fn searching(map: &[&str]) -> Reading {
    let map = map.iter().map(|text| Reading::parse_map(text).unwrap()).collect();
    Reading { endpoint: Some("google/search".into()), map, keep: true, ..Reading::default() }
}

/// Each task's payload, and then its kept cells.
fn read(name: &str, bytes: impl AsRef<[u8]>, reading: &Reading) -> Result<Vec<String>, String> {
    let (_folder, source) = source(&[("c.yaml", b"")]);
    let file = TaskFile::read_from(bytes.as_ref(), Path::new(name), &source.load().unwrap(), reading);
    let tasks = file.map_err(|error| error.to_string())?.tasks().map(Result::unwrap);
    Ok(tasks.map(|stored| stored.payload + &stored.row.kept.unwrap_or_default()).collect())
}

#[test]
fn every_unsent_column_is_kept_under_a_heading_of_its_own() {
    let sheet = ",Keyword,Note,Note,Job,tag.client,Change,Zip,Sum\n0,tea,#N/A,,cook,acme,-5,00501,74.000\n";
    assert_eq!(
        read("a.csv", sheet, &searching(&["Keyword=q"])).unwrap(),
        [
            r##"{"q":"tea"}{"column 1":0,"Note":"#N/A","Note (column 4)":"","Job":"cook","Change":-5,"Zip":"00501","Sum":"74.000"}"##
        ]
    );
    assert_eq!(
        read("a.csv", "q;gl;My volume\ntea;de;1.200\n", &searching(&[])).unwrap(),
        [r#"{"q":"tea","gl":"de"}{"My volume":"1.200"}"#]
    );
    let filled = Reading { template: Some(Template::Text(r#"{"q":"{Town} tea"}"#.into())), ..searching(&[]) };
    assert_eq!(read("a.csv", "Town\nBath\n", &filled).unwrap(), [r#"{"q":"Bath tea"}{"Town":"Bath"}"#]);
    let long = format!("q,Note\ntea,{}\n", "x".repeat(300_000));
    assert!(read("a.csv", long, &searching(&[])).unwrap_err().contains("line 2: the kept cells"));
}

#[test]
fn any_whole_sheet_of_results_reads_back_as_its_tasks() {
    let mut stored = result(r#"{"q":"-tea","page":1}"#, br#"{"organic":[{"gl":"x","id":7}]}"#);
    (stored.endpoint, stored.job, stored.tags) = ("google/search".into(), "j".into(), None);
    stored.lineage = Lineage { page: Some(1), stopped: Some("end".into()), ..Lineage::default() };
    stored.row.kept = Some(r#"{"status":"new","position":4}"#.into());
    for (format, name) in
        [(FileFormat::Csv, "a.csv"), (FileFormat::Tsv, "a.tsv"), (FileFormat::Xlsx, "a.xlsx")]
    {
        for (rows, ranks) in [(None, false), (Some("/organic"), false), (None, true)] {
            let (mut out, writing) =
                (Vec::new(), Writing { format, rows: rows.map(Into::into), ranks, columns: vec![] });
            let mut writer = ResultWriter::new(&mut out, &writing, &Config::parse("").unwrap()).unwrap();
            writer.write(&stored).unwrap();
            assert!(writer.finish().unwrap().warnings.concat().contains("the result's is `result.status`"));
            let sent = read(name, &out, &Reading { keep: false, ..searching(&[]) });
            // A rank is that of all its pages.
            let payload = if ranks { r#"{"q":"-tea"}"# } else { r#"{"q":"-tea","page":1}"# };
            assert_eq!(sent.unwrap(), [payload], "{writing:?}");
            assert!(
                read(name, &out, &searching(&["q=q"])).unwrap()[0]
                    .contains(r#"{"status":"new","position":4"#)
            );
        }
    }
    assert_eq!(
        read("a.txt", "q\n'+tea\n'tis\n", &searching(&[])).unwrap(),
        [r#"{"q":"+tea"}"#, r#"{"q":"'tis"}"#]
    );
}

#[test]
fn an_endpoint_that_no_row_would_use_is_refused() {
    let sheet = "endpoint,q\ngoogle/news,tea\n";
    assert!(read("a.csv", sheet, &searching(&[])).unwrap_err().contains("none would go to `google/search`"));
    for last in [",mate\n", "google/search,mate\n"] {
        assert_eq!(read("a.csv", [sheet, last].concat(), &searching(&[])).unwrap().len(), 2);
    }
}

#[test]
fn search_consoles_workbook_is_read_from_the_sheet_that_has_the_columns() {
    let mut book = Workbook::new();
    for (name, heading, cell) in [
        ("Chart", "Date", "2030-04-01"),
        ("Queries", "Top queries", "tea"),
        ("Pages", "Top pages", "https://a.test/"),
    ] {
        let sheet = book.add_worksheet().set_name(name).unwrap();
        sheet
            .write_row(0, 0, [heading, "Clicks"])
            .unwrap()
            .write(1, 0, cell)
            .unwrap()
            .write(1, 1, 9)
            .unwrap();
    }
    let book = book.save_to_buffer().unwrap();
    let with = |map: &[&str]| read("a.xlsx", &book, &searching(map));
    assert_eq!(with(&["Top queries=q"]).unwrap(), [r#"{"q":"tea"}{"Clicks":9}"#]);
    assert_eq!(with(&["Clicks=tag.n", "top pages=q"]).unwrap(), [r#"{"q":"https://a.test/"}"#]);
    for (map, sheet, advice) in [
        (&[][..], "Queries", "--map 'Top queries=q'"),
        (&["Keyword=q"], "Queries", "did you mean `Top queries`?"),
        (&["Top page=q"], "Pages", "did you mean `Top pages`?"),
    ] {
        let refusal = with(map).unwrap_err();
        assert!(refusal.contains(&format!("sheet `{sheet}`")) && refusal.contains(advice), "{refusal}");
    }
    let named = Reading { sheet: Some("Chart".into()), ..searching(&["Top queries=q"]) };
    assert!(read("a.xlsx", &book, &named).unwrap_err().contains("`Queries` has them"));
}
